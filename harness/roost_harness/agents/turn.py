"""One turn of an agent that the user brings. It goes on while the host is away, and sends its prompt once."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from acp import schema

from roost_harness import launcher, prompts
from roost_harness.agents.backlog import Backlog
from roost_harness.agents.permits import Permits
from roost_harness.agents.process import AgentError
from roost_harness.agents.reports import Reports
from roost_harness.agents.session import Session, SignInError
from roost_harness.delivery import delivery_of
from roost_harness.history import History, recap_of, wording_of
from roost_harness.text import clip, count
from roost_harness.toolbox.tool import CallContext
from roost_harness.workspace.local import LocalWorkspace
from roost_vm.errors import RoostError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import AttendTurn
from roost_vm.link.messages.agent_workspace import Brief
from roost_vm.tasks import Tasks, first_of

TICK_SECONDS = 1
START_SECONDS = 180
STRAY_SECONDS = 20
"""How long an agent may be silent after it has printed something that is no message."""
CALL_PATIENCE = 6
"""How many times longer it may be silent during a tool call."""
CANCEL_SECONDS = 5
MAX_DETAIL_CHARS = 3_500
MAX_SESSION_ID_CHARS = 1000
_COMMAND = re.compile(r"/[\w:.-]+(\s|\Z)")
"""A slash command has to start its prompt. The agent may not have listed its own yet, so any name counts."""
_ENDINGS = {
    "end_turn": events.TurnEnded("done"),
    "max_tokens": events.TurnEnded("limit", "The agent reached its limit of tokens. Send a message to go on."),
    "max_turn_requests": events.TurnEnded("limit", "The agent reached its limit of steps. Send a message to go on."),
    "refusal": events.TurnEnded("refused", "The agent declined to answer. Rephrase it, or start a new conversation."),
    "cancelled": events.TurnEnded("stopped", "The agent gave the turn up. Send a message to go on.", cause="gave_up"),
}


class UnknownModelError(AgentError):
    code = "unknown_model"


class Turn:
    def __init__(self, request: AttendTurn, backlog: Backlog, session: Session, workspace: LocalWorkspace) -> None:
        self.sound = False
        """The agent is fit for another turn."""
        self._request = request
        self._backlog = backlog
        self._session = session
        self._workspace = workspace
        self._history = History()
        model = request.assignment.model or request.program.title
        self._reports = Reports(backlog.write, request.turn_seq, model, request.program.title_is_command)
        self._permits = Permits(request, backlog, self._reports, workspace)
        self._stopped = asyncio.Event()
        self._asking = 0
        self._logged: dict[type, events.HarnessEvent] = {}

    def stop(self) -> None:
        """The host has ended the turn, so nothing more is logged."""
        self._stopped.set()

    async def run(self, history: History) -> None:
        """`history` is a new one, or the one that the conversation's last turn used."""
        self._history = history
        async with Tasks() as tasks:
            work = tasks.spawn(self._finish())
            stopped = tasks.spawn(self._stopped.wait())
            await asyncio.wait((work, stopped), return_when="FIRST_COMPLETED")
            if not work.done() and self._session.listener:
                tasks.spawn(self._session.cancel())
                await asyncio.wait((work,), timeout=CANCEL_SECONDS)

    async def _finish(self) -> None:
        ending = events.TurnEnded("failed", "roost failed while it ran the agent. Send a message to go on.")
        try:
            await self._prepare()
            async with Tasks() as tasks:
                talk = tasks.spawn(self._talk())
                await first_of(asyncio.wait((talk,)), self._watch())
            ending = talk.result()
        except RoostError as error:
            ending = _failed(error)
        finally:
            if self._logged:
                self._log_offers()
            self._reports.flush("end_turn")
            self._backlog.write(ending)

    async def _prepare(self) -> None:
        while True:
            while entries := await self._backlog.read(self._history.seq):
                for entry in entries:
                    self._history.apply(entry)
            key = f"launch-{self._history.turn_seq}-{self._history.prepared_seq}"
            context = CallContext(self._request.assignment, self._workspace, self._backlog, key, "")
            if not (prepared := await launcher.prepare(self._history, context)):
                return
            self._backlog.write(prepared)

    async def _talk(self) -> events.TurnEnded:
        try:
            await self._open()
            await self._apply_choices()
            reason = await self._session.prompt(await self._deliver(), self)
            while self._permits.reasons and reason in ("end_turn", "cancelled") and not self._stopped.is_set():
                said, self._permits.reasons = "\n\n".join(self._permits.reasons), []
                self._reports.flush()
                reason = await self._session.prompt([_text(prompts.tagged(said))], self)
        except RoostError as error:
            # An error that the agent itself answered with leaves it usable, unless it has to read a new sign-in.
            self.sound = bool(self._logged) and error.code != SignInError.code and not self._session.broken
            return _failed(error)
        self.sound = True
        return _ENDINGS[reason]

    async def _open(self) -> None:
        session, earlier_id = self._session, self._request.session_id
        if not session.id:
            await session.open(self._workspace.path(self._request.assignment.directory), earlier_id)
        if not (session.id and len(session.id) <= MAX_SESSION_ID_CHARS):
            raise session.failure("gave its session an id that cannot be kept")
        if session.is_new:
            session.is_new, self._history.briefed = False, None
            self._backlog.write(events.SessionOpened(session.id))
            if earlier_id:
                self._note("could not load its earlier session. It is told the last of what was said, and no more.")

    async def _apply_choices(self) -> None:
        request, offers = self._request, self._session.offers
        wanted = dict(request.choices)
        if mode := offers.of_category("mode"):
            wanted.setdefault(mode.id, request.program.asking_mode or self._session.first_mode)
        elif request.program.asking_mode:
            self._note(f"has no mode {request.program.asking_mode}, so it may act without asking.")
        name, model = request.assignment.model, offers.of_category("model")
        models = [model.value, *(choice.value for choice in model.choices)] if model else []
        if model and name in models:
            wanted = {model.id: name} | wanted  # The model goes first, since the other options may depend on it.
        for option_id, value in wanted.items():
            option = next((each for each in offers.options if each.id == option_id), None)
            if option and option.value != value:
                if any(choice.value == value for choice in option.choices):
                    await self._session.choose(option, value)
                else:
                    self._note(f"does not offer {value} as its {option.name}, which stays {option.value}.")
        self._log_offers()
        if name and not model:
            self._note(f"lets no model be chosen, so it does not use {name}.")
        elif name and name not in models:
            known = ", ".join(dict.fromkeys(models))
            raise UnknownModelError(f"{request.program.title} has no model {name}. Choose another: {known}.")

    async def _deliver(self) -> list[Any]:
        """The prompt, once the log says that it was sent: so it may be lost with the machine, but never repeated."""
        assignment, history = self._request.assignment, self._history
        messages = list(history.queued.values())
        delivered = await delivery_of(messages, assignment, self._workspace)
        blocks: list[Any] = [_text(wording_of(message)) for message in messages]
        if self._session.takes_images:
            blocks += (
                schema.ImageContentBlock(type="image", data=each.data, mime_type=each.media_type)
                for each in delivered.images
            )
        briefed = None
        if not (len(messages) == 1 and _COMMAND.match(wording_of(messages[0]))):
            notes = [history.prepared.output if history.prepared and history.prepared_seq > history.turn_seq else ""]
            if not history.briefed:
                briefing = await self._workspace.brief(Brief(assignment.directory))
                briefed = events.Briefed(prompts.introduction(assignment, briefing, recap_of(history.messages)), [])
                notes.insert(0, briefed.system)
            blocks.insert(0, _text(prompts.tagged("\n\n".join(filter(None, [*notes, delivered.note])))))
        await self._backlog.append(delivered)
        if briefed:
            self._backlog.write(briefed)
        return blocks

    async def _watch(self) -> None:
        """Counts ticks and reads no clock, since a sleep of the machine is no silence of the agent's."""
        session, silent, heard = self._session, 0, 0
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if not (process := session.process):
                continue
            if self._backlog.holds_up:
                silent = 0
                continue
            silent, heard = 0 if process.messages > heard else silent + TICK_SECONDS, process.messages
            if process.gone and silent:  # A program that it left running may hold its output open.
                raise session.failure(await process.fate())
            if session.listener:
                self._reports.tick()
                self._log_offers()
            if self._asking:
                silent = 0
            elif silent >= self._patience(bool(process.stray)):
                silence = f"said nothing for {count(silent, 'second')}, and was ended"
                raise session.failure(f"{process.garbage}, then {silence}" if process.stray else silence)

    def _patience(self, after_garbage: bool) -> float:
        seconds = self._request.silent_seconds
        if self._reports.in_a_call:
            return seconds * CALL_PATIENCE
        return min(seconds, STRAY_SECONDS if after_garbage else seconds if self._session.id else START_SECONDS)

    def _log_offers(self) -> None:
        history, offers = self._history, self._session.offers
        for event in (offers.event, offers.context):
            if event and self._logged.get(type(event), history.offered) != event:
                self._backlog.write(event)
            if event:
                self._logged[type(event)] = event

    def _note(self, what: str) -> None:
        self._reports.add(events.Noted(clip(f"{self._request.program.title} {what}", MAX_DETAIL_CHARS)))

    # The session calls these three.

    def hear(self, update: object) -> None:
        if not self._stopped.is_set():
            self._reports.hear(update)

    async def permit(self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str | None:
        self._asking += 1
        try:
            async with Tasks() as tasks:
                deciding = tasks.spawn(self._permits.decide(call, options))
                await first_of(asyncio.wait((deciding,)), self._stopped.wait())
        finally:
            self._asking -= 1
        return None if self._stopped.is_set() else deciding.result()

    async def until_room(self) -> None:
        if self._backlog.full:
            await first_of(self._backlog.until_room(), self._stopped.wait())


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def _failed(error: RoostError) -> events.TurnEnded:
    return events.TurnEnded("failed", clip(str(error), MAX_DETAIL_CHARS), cause=error.code)
