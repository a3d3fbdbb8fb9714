"""What follows a turn: a notice to the user, and its text to the machine's record hook."""

import contextlib
import logging

from sqlalchemy import select

from roost_harness.text import clip, headline, subject_of, text_of
from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import Harnesses, perform
from roost_server.agent.remote_workspace import HOME, keep_briefing
from roost_server.conversations import preferences, turns
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.tables import ConversationRow
from roost_server.http.notices import Notice, Notifier
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_workspace import Briefing, Done, RecordTurn
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

NOTICE_CHARS = 200
MAX_RECORD_CHARS = 100_000
_SPEAKERS = {"user": "User", "schedule": "Schedule", "webhook": "Webhook", "agent": "Another agent"}


class TurnNotices:
    def __init__(self, log: ConversationLog, notifier: Notifier, tasks: Tasks) -> None:
        self._log = log
        self._notifier = notifier
        self._tasks = tasks

    def committed(self, change: Change) -> None:
        for approval in change.approvals:
            if approval.state == "pending":
                title = "The agent has a question" if approval.kind == "question" else "Approval needed"
                place = f"/chat/{approval.conversation_id}" if approval.conversation_id else "/approvals"
                body = headline(approval.title, NOTICE_CHARS)
                self._notifier.notify(approval.user_id, Notice(title, body, place, approval.id, ("/approvals",)))
        for row, entry in change.entries:
            finished = isinstance(entry.event, events.TurnEnded) and entry.event.outcome != "stopped"
            if finished and row.turn_seq is None and not row.parent_id:
                self._tasks.spawn(self._announce(row))

    async def _announce(self, row: ConversationRow) -> None:
        answer = await self._log.run(lambda change: turns.last_answer(change, row))
        title = row.title if row.outcome == "done" else f"Unfinished: {row.title}"
        notice = Notice(title, headline(answer, NOTICE_CHARS) or "Done.", f"/chat/{row.id}", f"chat-{row.key}")
        self._notifier.notify(row.user_id, notice)


class TurnRecorder:
    """Never wakes a machine: the turns that end while it sleeps wait in the log until it is next awake."""

    def __init__(
        self,
        log: ConversationLog,
        db: Database,
        machines: Machines,
        harnesses: Harnesses,
        settings: AgentSettings,
        tasks: Tasks,
    ) -> None:
        self._log = log
        self._db = db
        self._machines = machines
        self._harnesses = harnesses
        self._settings = settings
        self._tasks = tasks
        self._again: dict[str, bool] = {}
        """By machine, while its turns are being recorded: whether more have ended since."""

    def committed(self, change: Change) -> None:
        for row, entry in change.entries:
            if isinstance(entry.event, events.TurnEnded) and not row.parent_id:
                self._tasks.spawn(self._after_turn(row))

    async def _after_turn(self, row: ConversationRow) -> None:
        with contextlib.suppress(RoostError):
            await self.catch_up(await self._machines.of(row.user_id, row.machine_id))

    async def catch_up(self, machine: Machine) -> None:
        busy, self._again[machine.id] = machine.id in self._again, True
        if busy:
            return
        try:
            while self._again[machine.id] and machine.abilities.agent and (outer := machine.link):
                self._again[machine.id] = False
                await self._record_all(machine, outer)
        except RoostError as error:
            log.info("Recording turns waits for the next wake: %r", str(error))
        finally:
            del self._again[machine.id]

    async def _record_all(self, machine: Machine, outer: Link) -> None:
        while found := await self._log.run(lambda change: _unrecorded(change, machine)):
            key, turn = found
            if turn.text:
                with machine.hold("a turn is being recorded"):
                    link = self._harnesses.attached(machine) or await self._harnesses.connect(machine, outer)
                    await perform(link, turn, Done)
            await self._mark(key, turn.seq)
        chosen = await self._db.run(lambda session: preferences.read(session, machine.user_id, self._settings))
        if chosen.placement == "host" and not stored_id(machine):
            link = self._harnesses.attached(machine) or await self._harnesses.connect(machine, outer)
            await keep_briefing(self._db, machine.user_id, await perform(link, HOME, Briefing))

    async def _mark(self, key: str, seq: int) -> None:
        await self._db.run(
            lambda session: session.query(ConversationRow).filter_by(key=key).update({"recorded_seq": seq})
        )


def _unrecorded(change: Change, machine: Machine) -> tuple[str, RecordTurn] | None:
    query = select(ConversationRow).filter_by(user_id=machine.user_id, machine_id=stored_id(machine), parent_id=None)
    behind = query.where(ConversationRow.ended_seq > ConversationRow.recorded_seq)
    if not (row := change.session.scalar(behind.order_by(ConversationRow.updated_at).limit(1))):
        return None
    text, after = "", row.recorded_seq
    while True:
        for entry in change.read(row, after, kinds=("message", "answered", "reply", "turn_ended")):
            if isinstance(entry.event, events.TurnEnded):
                return row.key, RecordTurn(row.id, row.title, entry.seq, entry.at, text.strip())
            text, after = clip(text + _words(entry.event), MAX_RECORD_CHARS), entry.seq


def _words(event: events.Event) -> str:
    """What was said and which tools were called, without their output."""
    match event:
        case events.Message():
            return f"{_SPEAKERS[event.source]}: {event.text}\n\n"
        case events.Answered(answer=answer) if answer and event.state != "withdrawn":
            return f"User: {answer}\n\n"
        case events.Reply(content=content):
            calls = (block for block in content if block.get("type") == "tool_use")
            lines = [f"[{call.get('name')}: {headline(subject_of(call.get('input')), 200)}]" for call in calls]
            return "".join(f"Agent: {line}\n\n" for line in (text_of(content), *lines) if line)
    return ""
