"""Scheduled messages: keeping them, and sending each when its time comes."""

import asyncio
import contextlib
import logging
import time

from sqlalchemy import func, select

from roost_harness.text import headline
from roost_server.accounts.tables import User
from roost_server.gateway.notices import Notice, Notifier
from roost_server.inbox import phrases, turns
from roost_server.inbox.conversations import Conversations
from roost_server.inbox.log import Change, Log
from roost_server.inbox.tables import ScheduleRow
from roost_server.inbox.views import NewConversation, NewSchedule, Schedule, ScheduleChange
from roost_vm.errors import LimitError, RoostError, UnavailableError
from roost_vm.link.messages.agent_events import Message, TurnStarted

log = logging.getLogger(__name__)

MAX_SCHEDULES = 100
RECHECK_SECONDS = 60
"""The longest wait, so that a change of the clock or of a user's time zone is noticed."""


class Schedules:
    def __init__(self, log: Log, conversations: Conversations, notifier: Notifier) -> None:
        self._log = log
        self._conversations = conversations
        self._notifier = notifier
        self._changed = asyncio.Event()

    async def all(self, user_id: str) -> list[Schedule]:
        def read(change: Change) -> list[Schedule]:
            _follow_time_zones(change, time.time())
            query = select(ScheduleRow).filter_by(user_id=user_id).order_by(ScheduleRow.set_at)
            return list(map(_view, change.session.scalars(query)))

        self._changed.set()
        return await self._log.run(read)

    async def add(self, user_id: str, new: NewSchedule) -> Schedule:
        def store(change: Change) -> ScheduleRow:
            count = change.session.scalar(select(func.count(ScheduleRow.id)).filter_by(user_id=user_id)) or 0
            if count >= MAX_SCHEDULES:
                raise LimitError(f"The limit of {MAX_SCHEDULES} schedules is reached. Delete one.")
            row = ScheduleRow(
                user_id=user_id,
                phrase=new.when,
                text=_checked(new.text),
                conversation_id=new.conversation_id and change.conversation(user_id, new.conversation_id).id,
                time_zone="",
                set_at=time.time(),
                next_at=None,
            )
            row.next_at = _first_time(change, row)
            change.session.add(row)
            return row

        row = await self._log.run(store)
        self._changed.set()
        return _view(row)

    async def update(self, user_id: str, schedule_id: str, wanted: ScheduleChange) -> Schedule:
        def apply(change: Change) -> ScheduleRow:
            row = change.own(ScheduleRow, user_id, schedule_id, "schedule")
            paused = row.next_at is None if wanted.paused is None else wanted.paused
            if wanted.text is not None:
                row.text = _checked(wanted.text)
            if wanted.when not in (None, row.phrase):
                row.phrase, row.set_at = wanted.when or "", time.time()
                row.next_at = _first_time(change, row)
            row.next_at = None if paused else row.next_at or _first_time(change, row)
            return row

        row = await self._log.run(apply)
        self._changed.set()
        return _view(row)

    async def remove(self, user_id: str, schedule_id: str) -> None:
        await self._log.run(
            lambda change: change.session.delete(change.own(ScheduleRow, user_id, schedule_id, "schedule"))
        )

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
        if row.next_at is None:
            change.session.delete(row)
        if user.suspended:
            return None
        try:
            wanted = NewConversation(row.conversation_id, headline(row.text, turns.TITLE_CHARS))
            conversation = self._conversations.open(change, user.id, wanted)
            row.conversation_id = conversation.id
            if not any(each.startswith(row.id) for each in conversation.queued):
                turns.post(change, conversation, Message(f"{row.id}-{due_at:.0f}", row.text, source="schedule"))
            elif conversation.turn_seq is None:
                change.append(conversation, TurnStarted())
        except RoostError as error:
            return str(error)
        return None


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


def _view(row: ScheduleRow) -> Schedule:
    paused = row.next_at is None
    return Schedule(row.id, row.phrase, row.text, row.conversation_id, paused, row.time_zone, row.next_at, row.last_at)
