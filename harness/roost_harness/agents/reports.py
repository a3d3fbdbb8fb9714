"""Turning what an agent reports about a prompt into the events of the conversation's log. Nothing here waits."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from acp import schema

from roost_harness.agents.calls import Call, images_of, words_of
from roost_harness.text import clip, subject_of
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_events import Block, Delta

MAX_REPLY_CHARS = 100_000
"""A longer answer is stored in pieces."""
MAX_TODOS = 200
_TODO_STATUS: dict[str, Literal["pending", "active", "done"]] = {"in_progress": "active", "completed": "done"}


@dataclass
class OpenCall:
    call: Call
    logged: tuple[str, dict[str, Any]] | None = None
    started: bool = False
    waiting: bool = False
    """For the user's decision."""
    printed: str = ""


class Reports:
    def __init__(
        self,
        write: Callable[[events.HarnessEvent | Delta], None],
        turn_seq: int,
        model: str,
        title_is_command: bool = False,
    ) -> None:
        self._title_is_command = title_is_command
        self._write = write
        self._model = model
        self._ids = (f"{turn_seq}-{number}" for number in itertools.count(1))
        self._blocks: list[Block] = []
        self._chars = 0
        self._open: dict[str, OpenCall] = {}
        self._finished: set[str] = set()

    @property
    def in_a_call(self) -> bool:
        return bool(self._open)

    def hear(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk():
                self._say("text", words_of(update.content))
                if images := images_of([update.content]):
                    self.add(events.Pictured(images))
            case schema.AgentThoughtChunk():
                self._say("thinking", words_of(update.content))
            case schema.ToolCallStart():
                self._advance(update)
            case schema.ToolCallProgress() if update.tool_call_id not in self._finished:
                self._advance(update)
            case schema.AgentPlanUpdate(entries=entries):
                todos = [events.Todo(each.content[:1000], _TODO_STATUS.get(each.status, "pending")) for each in entries]
                self._write(events.TodosChanged(todos[:MAX_TODOS]))
            case schema.SessionUpdateNotice():
                self.add(events.Noted(clip(f"{update.title}\n{update.description or ''}".strip(), 3000)))

    def add(self, event: events.HarnessEvent) -> None:
        """After what has been said so far."""
        self.flush()
        self._write(event)

    def flush(self, stop_reason: str = "pause_turn") -> None:
        if self._blocks:
            self._write(events.Reply(self._blocks, stop_reason, self._model))
            self._blocks, self._chars = [], 0

    def tick(self) -> None:
        """Some agents never say that a call has started. One that has not asked by now is taken to run."""
        for each in self._open.values():
            if not each.waiting and each.call.described:
                if not each.logged or subject_of(each.logged[1]) != subject_of(each.call.as_shown()[1]):
                    self._log(each)
                self._start(each)

    def asks(self, news: schema.ToolCallUpdate) -> OpenCall:
        each = self._note(news)
        each.waiting = True
        self._log(each)
        return each

    def allowed(self, each: OpenCall) -> None:
        each.waiting = each.started = False
        if each in self._open.values():
            self._start(each)

    def finish(self, agents_id: str, outcome: events.ToolOutcome, output: str | None = None) -> None:
        if each := self._open.pop(agents_id, None):
            self._finished.add(agents_id)
            self._log(each)
            call = each.call
            self.add(events.ToolFinished(call.id, outcome, call.output if output is None else output, call.images))

    def _say(self, kind: Literal["text", "thinking"], text: str) -> None:
        for start in range(0, len(text), MAX_REPLY_CHARS):
            piece = text[start : start + MAX_REPLY_CHARS]
            if not (self._blocks and self._blocks[-1]["type"] == kind):
                self._blocks.append({"type": kind, kind: ""})
            self._blocks[-1][kind] += piece
            self._chars += len(piece)
            self._write(Delta(kind, piece))
            if self._chars >= MAX_REPLY_CHARS:
                self.flush()

    def _note(self, news: schema.ToolCall | schema.ToolCallUpdate) -> OpenCall:
        if news.tool_call_id not in self._open:
            self._finished.discard(news.tool_call_id)
            self._open[news.tool_call_id] = OpenCall(Call(next(self._ids), self._title_is_command))
        each = self._open[news.tool_call_id]
        each.call.update(news)
        return each

    def _advance(self, news: schema.ToolCall | schema.ToolCallUpdate) -> None:
        each = self._note(news)
        if each.call.status in ("completed", "failed"):
            self.finish(news.tool_call_id, "ok" if each.call.status == "completed" else "error")
            return
        if each.call.described and not each.logged:
            self._log(each)
        if each.call.status == "in_progress" and not each.waiting:
            self._start(each)
            if each.call.output.startswith(each.printed) and (more := each.call.output[len(each.printed) :]):
                self._write(Delta("output", more, call_id=each.call.id))
            each.printed = each.call.output

    def _log(self, each: OpenCall) -> None:
        name, given = shown = each.call.as_shown()
        if not each.logged:
            self._blocks.append({"type": "tool_use", "id": each.call.id, "name": name, "input": given})
            self.flush("tool_use")
        elif each.logged != shown:
            self._write(events.ToolChanged(each.call.id, name, given))
        each.logged = shown

    def _start(self, each: OpenCall) -> None:
        if each.logged and not each.started:
            each.started = True
            self._write(events.ToolStarted(each.call.id, each.logged[0]))
