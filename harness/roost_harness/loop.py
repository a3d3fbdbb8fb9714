"""The agent loop: it reads a conversation's log, does the next thing, and writes that down.

It keeps nothing that the log does not hold. So it may be cancelled or killed at any point, and another run, in the
machine or on the host, carries on from there.
"""

import asyncio
import itertools
import random

from msgspec.structs import replace

from roost_harness import compaction, failures, launcher, prompts
from roost_harness.contract import Model, ModelError, Prompt, Show, Transcript, Workspace
from roost_harness.delivery import delivery_of
from roost_harness.history import UNKNOWN_OUTCOME, Call, History
from roost_harness.text import clip, count
from roost_harness.toolbox import catalog
from roost_harness.toolbox.tool import CallContext, MustWaitError, Result
from roost_vm.errors import RoostError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import Assignment, Permit
from roost_vm.link.messages.agent_workspace import Brief

MAX_RESULT_CHARS = 60_000
MAX_DETAIL_CHARS = 3_500
_ENDINGS = {
    "end_turn": events.TurnEnded("done"),
    "stop_sequence": events.TurnEnded("done"),
    "tool_use": events.TurnEnded("done"),
    "refusal": events.TurnEnded(
        "refused",
        "The model declined to answer, and will not see that message again. Rephrase it, or start a new conversation.",
    ),
    "schema_enforcement_failed": events.TurnEnded("failed", "The model's answer was malformed. Ask it to try again."),
}
_NO_ANSWER = events.TurnEnded(
    "failed", "The model stopped without an answer. Send a message to go on.", cause=ModelError.code
)


class Loop:
    def __init__(
        self, assignment: Assignment, model: Model, transcript: Transcript, workspace: Workspace, history: History
    ) -> None:
        """`history` is a new one, or the one that an earlier run on this conversation used."""
        self._assignment = assignment
        self._model = model
        self._transcript = transcript
        self._workspace = workspace
        self._history = history

    async def run(self) -> None:
        """Work on the open turn until it ends, or until it has to wait for the user or a task agent."""
        await self._catch_up()
        try:
            while self._history.turn_open:
                if ending := await self._advance():
                    await self._write(ending)
                    return
                await self._catch_up()
        except MustWaitError:
            return
        except RoostError as error:
            await self._write(events.TurnEnded("failed", clip(str(error), MAX_DETAIL_CHARS), cause=error.code))

    async def _advance(self) -> events.TurnEnded | None:
        history, assignment = self._history, self._assignment
        if prepared := await launcher.prepare(
            history, self._context(f"launch-{history.turn_seq}-{history.prepared_seq}")
        ):
            await self._write(prepared)
        elif not history.briefed:
            briefing = await self._workspace.brief(Brief(assignment.directory))
            await self._write(events.Briefed(prompts.system_prompt(assignment, briefing), catalog.offer(assignment)))
        elif history.calls:
            await self._use_tool(history.calls[0])
        elif history.stop_reason in _ENDINGS:
            ending = _ENDINGS[history.stop_reason]
            return _NO_ANSWER if ending.outcome == "done" and history.said_nothing else ending
        elif limit := self._limit_reached():
            return events.TurnEnded("limit", f"The turn reached its limit of {limit}. Send a message to go on.")
        elif history.stop_reason == "model_context_window_exceeded":
            await self._compact(sendable=False)
        elif history.context_tokens >= assignment.compact_tokens:
            await self._compact(sendable=True)
        elif history.stop_reason == "max_tokens":
            await self._write(events.Delivered([], note=prompts.CONTINUE))
        elif history.stop_reason not in (None, "pause_turn"):
            return events.TurnEnded("failed", f"The model stopped for a reason new to roost: {history.stop_reason}.")
        elif history.queued and history.stop_reason is None:
            await self._write(await delivery_of(list(history.queued.values()), assignment, self._workspace))
        else:
            await self._ask_model()
        return None

    def _limit_reached(self) -> str | None:
        if self._history.steps >= self._assignment.max_steps:
            return count(self._assignment.max_steps, "step")
        if self._history.spent_tokens >= self._assignment.max_tokens:
            return count(self._assignment.max_tokens, "token")
        return None

    async def _ask_model(self) -> None:
        try:
            reply = await self._request(self._prompt(), self._transcript.show)
        except ModelError as error:
            if error.remedy != "compact":
                raise
            await self._compact(sendable=False)
            reply = await self._request(self._prompt(), self._transcript.show)
        await self._write(replace(reply, content=self._history.with_distinct_ids(reply.content)))

    async def _compact(self, sendable: bool) -> None:
        summary = await compaction.compact(self._prompt(), lambda prompt: self._request(prompt, _hide), sendable)
        await self._write(summary)

    def _prompt(self) -> Prompt:
        briefed, assignment = self._history.briefed, self._assignment
        assert briefed
        messages = self._history.messages
        return Prompt(
            assignment.model, briefed.system, briefed.tools, messages, assignment.reply_tokens, assignment.thinking
        )

    async def _request(self, prompt: Prompt, show: Show) -> events.Reply:
        attempts = itertools.count(1)
        while True:
            try:
                return await self._model.reply(prompt, show)
            except ModelError as error:
                attempt = next(attempts)
                pause = failures.pause_before(attempt, error, self._assignment.retry_seconds, random.random())
                await self._write(events.Retrying(str(error), attempt + 1, failures.ATTEMPTS, round(pause, 2)))
                await asyncio.sleep(pause)

    async def _use_tool(self, call: Call) -> None:
        try:
            result = await self._result_of(call)
        except RoostError as error:
            result = Result(str(error), "error")
        output = clip(result.output, MAX_RESULT_CHARS)
        await self._write(events.ToolFinished(call.id, result.outcome, output, result.images))

    async def _result_of(self, call: Call) -> Result:
        tool = catalog.parse(call.name, call.arguments, self._assignment)
        context = self._context(call.key, call.id)
        if call.started:
            return await tool.resume(context) or Result(UNKNOWN_OUTCOME, "unknown")
        if tool.effect:
            permit = Permit(call.key, call.id, call.name, tool.effect, call.arguments, can_preview=True)
            if (ruling := await context.consult(permit)).state == "preview":
                ruling = await context.consult(replace(permit, change=await tool.preview(context)))
            if ruling.state == "refused":
                return Result(ruling.text, "denied")
        await self._write(events.ToolStarted(call.id, call.name))
        return await tool.run(context)

    def _context(self, key: str, call_id: str = "") -> CallContext:
        return CallContext(self._assignment, self._workspace, self._transcript, key, call_id)

    async def _write(self, event: events.HarnessEvent) -> None:
        entry = await self._transcript.append(event)
        if entry.seq == self._history.seq + 1:
            self._history.apply(entry)
        else:
            await self._catch_up()

    async def _catch_up(self) -> None:
        while entries := await self._transcript.read(self._history.seq):
            for entry in entries:
                self._history.apply(entry)


async def _hide(delta: events.Delta) -> None:
    """A summary is not part of the answer, so the user does not see it arrive."""
