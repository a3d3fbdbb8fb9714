"""Scheduled messages: keeping them, and sending each when its time comes."""

import asyncio
import contextlib
import logging
import time
from zoneinfo import ZoneInfo

import msgspec
from sqlalchemy import func, select

from roost_harness import repositories
from roost_harness.text import headline
from roost_server.accounts.tables import User
from roost_server.agent import phrases
from roost_server.agent.schedule_results import last_result
from roost_server.agent.shapes import NewSchedule, Schedule, ScheduleChange
from roost_server.conversations import modes, preferences, roster, turns
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.shapes import NewConversation
from roost_server.conversations.tables import ConversationRow, ScheduleRow
from roost_server.conversations.updates import repository_of
from roost_server.http.notices import Notice, Notifier
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, LimitError, RoostError, UnavailableError
from roost_vm.link.messages.agent_chat import Receipt
from roost_vm.link.messages.agent_events import Message, Mode, Repository, TurnStarted

log = logging.getLogger(__name__)

PATH = "/api/v1/schedules"
MAX_SCHEDULES = 100
SHOWN_TIMES = 3
RECHECK_SECONDS = 60
"""The longest wait, so that a change of the clock or of a user's time zone is noticed."""


class Schedules:
    def __init__(self, log: ConversationLog, conversations: Conversations, notifier: Notifier) -> None:
        self._log = log
        self._conversations = conversations
        self._notifier = notifier
        self._changed = asyncio.Event()

    async def all(self, user_id: str) -> list[Schedule]:
        def read(change: Change) -> list[Schedule]:
            _follow_time_zones(change, time.time())
            query = select(ScheduleRow).filter_by(user_id=user_id).order_by(ScheduleRow.set_at)
            return [_view(change, row) for row in change.session.scalars(query).all()]

        self._changed.set()
        return await self._log.run(read)

    async def add(
        self, user_id: str, new: NewSchedule, made_in: str | None = None, machine_id: str | None = None
    ) -> Schedule:
        """One that the agent of the conversation `made_in` makes asks for no less than that conversation does.

        `machine_id` is where a conversation of its own works, and is that of `new.machine` if that is given.
        """

        if new.repository and new.conversation_id:
            raise RoostError("A schedule with a repository has a conversation of its own. Leave out one of the two.")

        def store(change: Change) -> Schedule:
            count = change.session.scalar(select(func.count(ScheduleRow.id)).filter_by(user_id=user_id)) or 0
            if count >= MAX_SCHEDULES:
                raise LimitError(f"The limit of {MAX_SCHEDULES} schedules is reached. Delete one.")
            target = change.conversation(user_id, new.conversation_id) if new.conversation_id else None
            if target and new.machine and target.machine_id != machine_id:
                raise RoostError("That conversation works in another machine. Leave out one of the two.")
            mode = new.mode or (target.mode if target else preferences.default_mode(change.session, user_id))
            if maker := made_in and change.find(user_id, made_in):
                mode = modes.stricter(mode, maker.mode)
            row = ScheduleRow(
                user_id=user_id,
                phrase=new.when,
                text=_checked(new.text),
                conversation_id=target.id if target else None,
                time_zone="",
                set_at=time.time(),
                next_at=None,
                repository=_stored(new.repository),
                machine_id=target.machine_id if target else machine_id,
            )
            row.next_at = _first_time(change, row)
            change.session.add(row)
            _choose_mode(change, row, mode)
            like = target or maker or preferences.agent_row(change.session, user_id)
            self._choose_agent(change, row, new.agent or like.agent)
            if row.machine_id:  # Now, so that it moves with the machine's other conversations if that is merged.
                self._conversation(change, row)
            change.stale.add((user_id, PATH))
            return _view(change, row)

        added = await self._log.run(store)
        self._changed.set()
        return added

    async def update(
        self, user_id: str, schedule_id: str, wanted: ScheduleChange, made_in: str | None = None
    ) -> Schedule:
        """As in `add`, a text from the agent of `made_in` asks for no less than that conversation does."""

        def apply(change: Change) -> Schedule:
            row = change.own(ScheduleRow, user_id, schedule_id, "schedule")
            paused = row.next_at is None if wanted.paused is None else wanted.paused
            if wanted.text is not None:
                row.text = _checked(wanted.text)
                if maker := made_in and change.find(user_id, made_in):
                    row.mode = modes.stricter(row.mode, maker.mode)
            if wanted.repository is not msgspec.UNSET and (repository := _stored(wanted.repository)) != row.repository:
                row.repository, row.conversation_id = repository, None
            if wanted.mode:
                _choose_mode(change, row, wanted.mode)
            if wanted.agent:
                self._choose_agent(change, row, wanted.agent)
            change.stale.add((user_id, PATH))
            if wanted.when not in (None, row.phrase):
                row.phrase, row.set_at = wanted.when or "", time.time()
                row.next_at = _first_time(change, row)
            row.next_at = None if paused else row.next_at or _first_time(change, row)
            return _view(change, row)

        changed = await self._log.run(apply)
        self._changed.set()
        return changed

    async def run_now(self, user_id: str, schedule_id: str) -> Receipt:
        def send(change: Change) -> Receipt:
            row = change.own(ScheduleRow, user_id, schedule_id, "schedule")
            row.last_at, row.refusal = time.time(), ""
            if (last := last_result(change, row)) and last.state in ("working", "waiting"):
                raise ConflictError("Its last run has not ended. Wait for it, or stop its conversation.")
            change.stale.add((user_id, PATH))
            return self._post(change, row, new_id())

        return await self._log.run(send)

    def _choose_agent(self, change: Change, row: ScheduleRow, agent: str) -> None:
        roster.program_of(change.session, row.user_id, agent)
        row.agent = agent
        if row.conversation_id and (conversation := change.find(row.user_id, row.conversation_id)):
            self._conversations.hand_over(change, conversation, agent)

    async def remove(self, user_id: str, schedule_id: str) -> None:
        def delete(change: Change) -> None:
            change.session.delete(change.own(ScheduleRow, user_id, schedule_id, "schedule"))
            change.stale.add((user_id, PATH))

        await self._log.run(delete)

    async def run(self) -> None:
        while True:
            self._changed.clear()
            try:
                next_at = await self.send_due(time.time())
            except UnavailableError as error:
                log.warning("Scheduled messages are delayed: %s", error)
                next_at = time.time() + RECHECK_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(next_at and min(next_at - time.time(), RECHECK_SECONDS)):
                    await self._changed.wait()

    async def send_due(self, now: float) -> float | None:
        """Return when the next one is due. However many times were missed, a schedule sends one message."""
        await self._log.run(lambda change: _follow_time_zones(change, now))
        while row := await self._log.run(_earliest):
            if row.next_at and row.next_at > now:
                return row.next_at
            if refusal := await self._log.run(lambda change: self._send(change, now)):
                self._notifier.notify(row.user_id, Notice("A scheduled message was not sent", refusal, "/chat"))
        return None

    def _send(self, change: Change, now: float) -> str | None:
        """The message is stored in the transaction that moves the schedule on, so it is sent exactly once."""
        if not (row := _earliest(change)) or (due_at := row.next_at or now) > now:
            return None
        user = change.session.get_one(User, row.user_id)
        row.next_at, row.last_at = phrases.parse(row.phrase, user.zone, row.set_at).next_after(now), now
        change.stale.add((user.id, PATH))
        if user.suspended:
            row.refusal = "The account was suspended."
            return None  # One that was to run once stays, paused.
        if row.next_at is None:
            change.session.delete(row)
        try:
            self._post(change, row, f"{due_at:.0f}")
            row.refusal = ""
        except RoostError as error:
            row.refusal = str(error)
        return row.refusal

    def _conversation(self, change: Change, row: ScheduleRow) -> ConversationRow:
        title, repository = headline(row.text, turns.TITLE_CHARS), repository_of(row)
        wanted = NewConversation(row.conversation_id, title, row.mode, repository=repository, agent=row.agent)
        conversation = self._conversations.open(change, row.user_id, wanted, row.machine_id)
        row.conversation_id, row.machine_id = conversation.id, conversation.machine_id
        return conversation

    def _post(self, change: Change, row: ScheduleRow, occasion: str) -> Receipt:
        """A message of its that still waits is tried again, in place of a new one."""
        conversation = self._conversation(change, row)
        modes.tighten(change, conversation, row.mode)
        if not (waiting := next((each for each in conversation.queued if each.startswith(row.id)), None)):
            message = Message(f"{row.id}-{occasion}", row.text, source="schedule", pull=bool(row.repository))
            return turns.post(change, conversation, message)
        if conversation.turn_seq is None:
            change.append(conversation, TurnStarted())
        return Receipt(conversation.id, waiting, conversation.last_seq)


def _choose_mode(change: Change, row: ScheduleRow, mode: Mode) -> None:
    row.mode = mode
    if row.conversation_id and (conversation := change.find(row.user_id, row.conversation_id)):
        if modes.stricter(conversation.mode, mode) != mode and _holds_for_others(change, conversation, row):
            raise ConflictError(
                f"The conversation {conversation.title!r} asks for more, and an approval waits there or other "
                "messages go to it. Change its mode in the conversation itself, or use a new one."
            )
        modes.choose(change, conversation, mode)


def _holds_for_others(change: Change, conversation: ConversationRow, row: ScheduleRow) -> bool:
    others = select(ScheduleRow.id).filter_by(user_id=row.user_id, conversation_id=conversation.id)
    waiting = conversation.pending_approvals or conversation.task_approvals
    is_webhooks = conversation.id == modes.WEBHOOK_CONVERSATION
    return bool(waiting or is_webhooks or change.session.scalar(others.where(ScheduleRow.id != row.id)))


def _earliest(change: Change) -> ScheduleRow | None:
    active = select(ScheduleRow).where(ScheduleRow.next_at.is_not(None))
    return change.session.scalar(active.order_by(ScheduleRow.next_at).limit(1))


def _first_time(change: Change, row: ScheduleRow) -> float:
    zone = change.session.get_one(User, row.user_id).zone
    row.time_zone = zone.key
    if (moment := phrases.parse(row.phrase, zone, row.set_at).next_after(max(row.set_at, time.time()))) is None:
        raise RoostError(f"{row.phrase!r} has already passed in {zone.key}.")
    return moment


def _follow_time_zones(change: Change, now: float) -> None:
    moved = select(ScheduleRow, User).join(User).where(ScheduleRow.time_zone != func.coalesce(User.time_zone, "UTC"))
    for row, user in change.session.execute(moved).all():
        row.time_zone = user.zone.key
        if row.next_at and row.next_at > now:
            row.next_at = phrases.parse(row.phrase, user.zone, row.set_at).next_after(now) or now


def _checked(text: str) -> str:
    turns.check_text(text := text.replace("\0", ""))
    return text


def _stored(repository: Repository | None) -> bytes | None:
    return msgspec.json.encode(repositories.normalize(repository)) if repository else None


def _view(change: Change, row: ScheduleRow) -> Schedule:
    plan = phrases.parse(row.phrase, ZoneInfo(row.time_zone), row.set_at)
    upcoming = [row.next_at] if row.next_at else []
    while 0 < len(upcoming) < SHOWN_TIMES and (later := plan.next_after(upcoming[-1])):
        upcoming.append(later)
    conversation = change.find(row.user_id, row.conversation_id) if row.conversation_id else None
    return Schedule(
        id=row.id,
        when=row.phrase,
        text=row.text,
        conversation_id=row.conversation_id,
        paused=row.next_at is None,
        time_zone=row.time_zone,
        next_at=row.next_at,
        last_at=row.last_at,
        mode=row.mode,
        upcoming=upcoming,
        agent=row.agent,
        repository=repository_of(row),
        last_result=last_result(change, row),
        machine_id=conversation.machine_id if conversation else row.machine_id,
    )
