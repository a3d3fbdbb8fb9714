"""Observations: the raw stream of conversation events, copied to the object store in batches.

A batch is `observations/DAY/CONVERSATION-FIRST.jsonl.gz`, named by its first event. One that is written again after a
crash therefore replaces itself, and no event is stored twice.
"""

import asyncio
import gzip
import io
import logging
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from roost_server.accounts.tables import User
from roost_server.conversations.tables import ConversationRow, EventRow
from roost_server.memory.bundles import user_objects
from roost_server.memory.tables import ObservedDayRow, ObservedRow
from roost_server.store.database import Database
from roost_server.store.objects import ObjectStore
from roost_vm.errors import RoostError

log = logging.getLogger(__name__)

BATCH_SECONDS = 300
BATCH_BYTES = 4 * 1024 * 1024
DAILY_BYTES = 64 * 1024 * 1024
"""For each user. The rest waits for the next day, so that filling and deleting conversations cannot fill the store."""
DAY_SECONDS = 24 * 3600


class Observation(msgspec.Struct):
    conversation: str
    seq: int
    at: float
    format: int
    """The version of `event`, as in the chat API."""
    event: msgspec.Raw


@dataclass(frozen=True)
class _Batch:
    user_id: str
    conversation_key: str
    lines: list[Observation]


class Observations:
    def __init__(self, db: Database, store: ObjectStore, days: int) -> None:
        self._db = db
        self._store = store
        self._days = days
        self._today = ""
        self._bytes_today: Counter[str] = Counter()
        self.writing = asyncio.Lock()
        """Held around each batch, so that removing a user or a conversation cannot cross one."""

    async def keep_copying(self) -> None:
        while True:
            await asyncio.sleep(BATCH_SECONDS)
            try:
                await self.expire(time.time())
                await self.copy()
            except RoostError as error:
                log.warning("Observations were not stored, and will be tried again: %s", error)

    async def copy(self) -> None:
        """Store the events that are not stored yet. One user's failure is raised after the others' turns."""
        if self._today != (today := _day(time.time())):
            self._today, self._bytes_today = today, Counter()
        behind = (
            select(ConversationRow.user_id, ConversationRow.key)
            .outerjoin(ObservedRow)
            .where(ConversationRow.last_seq > func.coalesce(ObservedRow.seq, 0))
        )
        failed: dict[str, RoostError] = {}
        for user_id, key in await self._db.run(lambda session: session.execute(behind).all()) if self._days else ():
            try:
                while (
                    user_id not in failed and self._bytes_today[user_id] < DAILY_BYTES and await self._copy_batch(key)
                ):
                    pass
            except RoostError as error:
                failed[user_id] = error
        if failed:
            raise next(iter(failed.values()))

    async def _copy_batch(self, conversation_key: str) -> bool:
        async with self.writing:
            batch = await self._db.run(lambda session: _next_batch(session, conversation_key))
            if batch is None:
                return False
            day = _day(batch.lines[0].at)
            await self._db.run(lambda session: session.merge(ObservedDayRow(day=day, user_id=batch.user_id)))
            self._bytes_today[batch.user_id] += await asyncio.to_thread(self._write, batch, day)
            await self._db.run(lambda session: _advance(session, batch))
        return True

    def _write(self, batch: _Batch, day: str) -> int:
        key = f"observations/{day}/{batch.conversation_key}-{batch.lines[0].seq:08d}.jsonl.gz"
        data = gzip.compress(msgspec.json.Encoder().encode_lines(batch.lines))
        user_objects(self._store, batch.user_id).put(key, io.BytesIO(data))
        return len(data)

    async def forget(self, user_id: str, conversation_key: str, since: float) -> None:
        """Delete the batches of a conversation that is gone, and that was made at `since`."""
        query = select(ObservedDayRow.day).filter_by(user_id=user_id).where(ObservedDayRow.day >= _day(since))
        objects = user_objects(self._store, user_id)
        async with self.writing:
            for day in await self._db.run(lambda session: list(session.scalars(query))):
                for entry in await asyncio.to_thread(objects.entries, f"observations/{day}/"):
                    if entry.key.startswith(f"observations/{day}/{conversation_key}-"):
                        await asyncio.to_thread(objects.delete, entry.key)

    async def expire(self, now: float) -> None:
        """Delete the days that have passed the retention."""
        oldest_kept = _day(now - self._days * DAY_SECONDS) if self._days else "9999"
        query = select(ObservedDayRow).where(ObservedDayRow.day < oldest_kept)
        for row in await self._db.run(lambda session: list(session.scalars(query))):
            await self._expire_day(row)

    async def _expire_day(self, row: ObservedDayRow) -> None:
        await asyncio.to_thread(user_objects(self._store, row.user_id).clear, f"observations/{row.day}/")
        forget = delete(ObservedDayRow).filter_by(day=row.day, user_id=row.user_id)
        await self._db.run(lambda session: session.execute(forget))


def _next_batch(session: Session, conversation_key: str) -> _Batch | None:
    conversation = session.get(ConversationRow, conversation_key)
    if conversation is None or session.get_one(User, conversation.user_id).suspended:
        return None
    observed = session.get(ObservedRow, conversation_key)
    query = select(EventRow).filter_by(conversation_key=conversation_key).order_by(EventRow.seq)
    lines, size = list[Observation](), 0
    with session.scalars(query.where(EventRow.seq > (observed.seq if observed else 0)).limit(1000)).yield_per(
        1
    ) as rows:
        for row in rows:
            if size > BATCH_BYTES or (lines and _day(row.at) != _day(lines[0].at)):
                break
            lines.append(Observation(conversation.id, row.seq, row.at, row.format, msgspec.Raw(row.body)))
            size += len(row.body)
    return _Batch(conversation.user_id, conversation_key, lines) if lines else None


def _advance(session: Session, batch: _Batch) -> None:
    if session.get(ConversationRow, batch.conversation_key):
        session.merge(ObservedRow(conversation_key=batch.conversation_key, seq=batch.lines[-1].seq))


def _day(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}"
