"""Each user's egress log: where their traffic went, with no bodies, headers or queries."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator

import msgspec
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from roost_server.egress.batches import Batches
from roost_server.egress.names import HTTPS_PORT
from roost_server.egress.shapes import LogEntry, Outcome
from roost_server.egress.tables import EgressLogRow
from roost_server.egress.verdicts import Destination
from roost_server.http.feed import Feed
from roost_server.store.database import Database
from roost_vm.errors import ForbiddenError, UnavailableError

log = logging.getLogger(__name__)

HOST_SOURCE = "host"
MAX_ENTRIES = 20_000
"""For each user. The oldest go first."""
MAX_TEXT_CHARACTERS = 400
PRUNE_SECONDS = 3600
NEWS_SECONDS = 2
"""How often the counts of open entries are stored, and pages are told of new ones."""
_IDS_PER_STATEMENT = 500


def destination_of(entry: LogEntry) -> Destination:
    return Destination(entry.host, entry.port, by_tool=entry.source == HOST_SOURCE)


class _Open(msgspec.Struct):
    user_id: str
    entry: LogEntry
    stored_bytes: int = 0


class EgressLog:
    def __init__(self, db: Database, feed: Feed, keep_days: float) -> None:
        self._db = db
        self._feed = feed
        self._keep_seconds = keep_days * 86400
        self._last_id = 0
        self._added: dict[str, int] = {}
        self._open: dict[int, _Open] = {}
        self._with_news: set[str] = set()
        self._busy = asyncio.Event()
        self.batches = Batches(db, self._write)

    @contextlib.contextmanager
    def entry(
        self, user_id: str, host: str, source: str, outcome: Outcome, port: int = HTTPS_PORT
    ) -> Iterator[LogEntry]:
        """The entry shows from its start, and follows what the caller fills in. It notes a refusal that ends it."""
        now = time.time()
        self._last_id = max(self._last_id + 1, int(now * 1e6))
        entry = LogEntry(now, host, source, outcome, id=self._last_id, port=port)
        self._open[entry.id] = _Open(user_id, entry)
        self._note(user_id, entry)
        try:
            yield entry
        except ForbiddenError as error:
            entry.reason = str(error)
            raise
        finally:
            del self._open[entry.id]
            entry.reason = entry.reason[:MAX_TEXT_CHARACTERS]
            self._note(user_id, entry)

    async def read(self, user_id: str, before: int | None, limit: int) -> list[LogEntry]:
        were_open = dict(self._open)  # One that ends meanwhile is newer than its row.
        await self.batches.flush()
        query = select(EgressLogRow).where(
            EgressLogRow.user_id == user_id, EgressLogRow.at >= time.time() - self._keep_seconds
        )
        if before is not None:
            query = query.where(EgressLogRow.id < before)
        query = query.order_by(EgressLogRow.id.desc()).limit(limit)
        stored = await self._db.run(
            lambda session: [msgspec.convert(row, LogEntry, from_attributes=True) for row in session.scalars(query)]
        )
        live = were_open | self._open
        return [live[each.id].entry if each.id in live else each for each in stored]

    async def keep_current(self) -> None:
        while await self._busy.wait():
            await asyncio.sleep(NEWS_SECONDS)
            for each in self._open.values():
                if (carried := each.entry.sent_bytes + each.entry.received_bytes) != each.stored_bytes:
                    each.stored_bytes = carried
                    self._note(each.user_id, each.entry)
            while self._with_news:
                self._feed.changed(self._with_news.pop(), "/api/v1/egress/log")
            if not self._open:
                self._busy.clear()

    async def prune(self) -> None:
        old = delete(EgressLogRow).where(EgressLogRow.at < time.time() - self._keep_seconds)
        await self._db.run(lambda session: session.execute(old))

    async def keep_pruning(self) -> None:
        while True:
            try:
                await self.prune()
            except UnavailableError as error:
                log.warning("The egress log was not pruned, and will be tried again: %s", error)
            await asyncio.sleep(PRUNE_SECONDS)

    def _note(self, user_id: str, entry: LogEntry) -> None:
        self.batches.add(user_id, entry)
        self._with_news.add(user_id)
        self._busy.set()

    def _write(self, session: Session, user_id: str, entries: list[LogEntry]) -> None:
        latest = {entry.id: entry for entry in entries}
        own, ids = EgressLogRow.user_id == user_id, list(latest)
        for start in range(0, len(ids), _IDS_PER_STATEMENT):
            session.execute(
                delete(EgressLogRow).where(own, EgressLogRow.id.in_(ids[start : start + _IDS_PER_STATEMENT]))
            )
        session.execute(
            insert(EgressLogRow), [msgspec.structs.asdict(each) | {"user_id": user_id} for each in latest.values()]
        )
        # Finding the cut walks the user's whole log, so it is done once for each twentieth that was added.
        self._added[user_id] = self._added.get(user_id, MAX_ENTRIES) + len(latest)
        if self._added[user_id] >= MAX_ENTRIES // 20:
            self._added[user_id] = 0
            cut = session.scalar(
                select(EgressLogRow.id).where(own).order_by(EgressLogRow.id.desc()).offset(MAX_ENTRIES).limit(1)
            )
            if cut is not None:
                session.execute(delete(EgressLogRow).where(own, EgressLogRow.id <= cut))
