"""Making whole bundles in the background, so that a save costs only what it changed."""

import asyncio
import contextlib
import logging
import time

from sqlalchemy import select, update

from roost_server.http.feed import Feed
from roost_server.memory.bundles import Bundles
from roost_server.memory.tables import MemoryRow
from roost_server.store.database import Database
from roost_vm.errors import RoostError

log = logging.getLogger(__name__)

AFTER_SECONDS = 900
AFTER_CHANGES = 100


class Rebundling:
    """One user at a time. Nothing depends on it but the programs that read the whole bundle in the store."""

    def __init__(self, db: Database, feed: Feed, bundles: Bundles) -> None:
        self._db = db
        self._feed = feed
        self._bundles = bundles
        self._due: dict[str, float] = {}
        self._planned = asyncio.Event()

    def changed(self, user_id: str, changes: int) -> None:
        """The user has that many changes that the whole bundle lacks."""
        self.within(user_id, 0 if changes >= AFTER_CHANGES else AFTER_SECONDS)

    def within(self, user_id: str, seconds: float) -> None:
        self._due[user_id] = min(time.monotonic() + seconds, self._due.get(user_id, float("inf")))
        self._planned.set()

    async def keep_rebundling(self) -> None:
        for user_id in await self._db.run(lambda session: session.scalars(select(MemoryRow.user_id)).all()):
            self.within(user_id, 0)  # The server may have stopped before it got to them.
        while True:
            self._planned.clear()
            for user_id in [each for each, at in self._due.items() if at <= time.monotonic()]:
                del self._due[user_id]
                await self._rebundle(user_id)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(self._due.values()) - time.monotonic() if self._due else None):
                    await self._planned.wait()

    async def _rebundle(self, user_id: str) -> None:
        try:
            if made := await self._bundles.rebundle(user_id):
                resize = update(MemoryRow).filter_by(user_id=user_id, head=made[0]).values(size_bytes=made[1])
                await self._db.run(lambda session: session.execute(resize))
                self._feed.changed(user_id, "/api/v1/memory")
        except (RoostError, OSError) as error:
            if user_id not in self._bundles.removed:
                log.warning("The whole bundle of user %s was not made, and will be tried again: %s", user_id, error)
                self.within(user_id, AFTER_SECONDS)
