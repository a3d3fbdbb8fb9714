"""The call log. It is also what keeps a call from running twice: a call is stored before it starts."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

import msgspec
from sqlalchemy import and_, delete, or_, select, update
from sqlalchemy.orm import Session

from roost_server.http.feed import Feed
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.tools.tables import OPEN, CallRow, CallState
from roost_vm.errors import UnavailableError
from roost_vm.link.messages.tools import Exit

PATH = "/api/v1/tools/calls"
MAX_ENTRIES = 5000
KEPT_RESULTS = 100
"""For each user: this many of calls that ran unattended, and as many of the others."""
PAGE_ENTRIES = 50
REJOIN_SECONDS = 600
PRUNE_SECONDS = 3600

_UNATTENDED = or_(CallRow.background, CallRow.approval.is_not(None))


class CallLogEntry(msgspec.Struct):
    id: str
    action: str
    arguments: str
    role: str
    conversation_id: str | None
    state: CallState
    error: str | None
    approval: str | None
    started_at: float
    ended_at: float | None


class CallLog:
    def __init__(self, db: Database, cipher: Cipher, feed: Feed, days: float) -> None:
        self._db = db
        self._cipher = cipher
        self._feed = feed
        self._seconds = days * 86400

    async def add(self, row: CallRow) -> None:
        def store(session: Session) -> None:
            session.add(row)
            own = (CallRow.user_id == row.user_id, CallRow.state.not_in(OPEN))
            newest = select(CallRow.id).where(*own).order_by(CallRow.started_at.desc())
            session.execute(delete(CallRow).where(*own, CallRow.id.in_(newest.offset(MAX_ENTRIES))))
            for group in (_UNATTENDED, ~_UNATTENDED):
                old = newest.where(group, CallRow.result.is_not(None)).offset(KEPT_RESULTS)
                session.execute(update(CallRow).where(*own, CallRow.id.in_(old)).values(result=None))

        await self._db.run(store)
        self._feed.changed(row.user_id, PATH)

    async def change(self, row: CallRow, **values: object) -> None:
        query = update(CallRow).filter_by(user_id=row.user_id, id=row.id).values(**values)
        await self._db.run(lambda session: session.execute(query))
        for name, value in values.items():
            setattr(row, name, value)
        self._feed.changed(row.user_id, PATH)

    async def end(self, row: CallRow, state: CallState, error: str | None, end: Exit) -> None:
        result = self._cipher.encrypt(msgspec.json.encode(end), _context(row))
        await self.change(row, state=state, error=error, result=result, ended_at=time.time())

    async def result(self, row: CallRow) -> Exit | None:
        query = select(CallRow.result).filter_by(user_id=row.user_id, id=row.id)
        sealed = await self._db.run(lambda session: session.scalar(query))
        return msgspec.json.decode(self._cipher.decrypt(sealed, _context(row)), type=Exit) if sealed else None

    async def find(self, user_id: str, call_id: str) -> CallRow | None:
        return await self._db.run(lambda session: session.get(CallRow, (user_id, call_id)))

    async def uncollected(self, user_id: str, digest: str) -> Sequence[CallRow]:
        """The same request, made earlier, which asked for an approval and whose result no command has had."""
        recent = or_(CallRow.ended_at.is_(None), CallRow.ended_at > time.time() - REJOIN_SECONDS)
        asked = and_(CallRow.approval != "rule", CallRow.state.in_((*OPEN, "done", "interrupted")))
        query = select(CallRow).filter_by(user_id=user_id, digest=digest, collected=False, background=False)
        return await self._db.run(lambda session: session.scalars(query.where(recent, asked)).all())

    async def page(self, user_id: str, before: str | None = None, unattended: bool = False) -> list[CallLogEntry]:
        """Newest first. `before` is a call's id."""
        query = select(CallRow).filter_by(user_id=user_id).order_by(CallRow.started_at.desc()).limit(PAGE_ENTRIES)
        if before:
            start = select(CallRow.started_at).filter_by(user_id=user_id, id=before).correlate(None)
            query = query.where(CallRow.started_at < start.scalar_subquery())
        if unattended:
            query = query.where(or_(CallRow.background, CallRow.approval != "rule", CallRow.state.in_(OPEN)))
        rows = await self._db.run(lambda session: session.scalars(query).all())
        return [msgspec.convert(row, CallLogEntry, from_attributes=True) for row in rows]

    async def recover(self) -> None:
        """At a start: what was running may or may not have happened. What was waiting has not, and can go on."""
        running = update(CallRow).filter_by(state="running").values(state="interrupted", ended_at=time.time())
        await self._db.run(lambda session: session.execute(running))

    async def prune(self, now: float) -> None:
        old = delete(CallRow).where(CallRow.started_at < now - self._seconds, CallRow.state != "running")
        await self._db.run(lambda session: session.execute(old))

    async def keep_pruning(self) -> None:
        while True:
            with contextlib.suppress(UnavailableError):
                await self.prune(time.time())
            await asyncio.sleep(PRUNE_SECONDS)


def _context(row: CallRow) -> str:
    return f"tools result.1 {row.user_id} {row.id}"
