"""Writes to the database in batches, behind the traffic that causes them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from roost_server.store.database import Database
from roost_vm.errors import UnavailableError

log = logging.getLogger(__name__)
T = TypeVar("T")

BATCH_SECONDS = 0.25
MAX_WAITING = 5000
"""Items for each user. More than this, between two writes, are dropped."""


class Batches(Generic[T]):
    def __init__(self, db: Database, write: Callable[[Session, str, list[T]], None]) -> None:
        """`write` stores one user's items."""
        self._db = db
        self._write = write
        self._waiting: defaultdict[str, list[T]] = defaultdict(list)
        self._due = asyncio.Event()
        self._writing = asyncio.Lock()

    def add(self, user_id: str, item: T) -> None:
        if len(self._waiting[user_id]) < MAX_WAITING:
            self._waiting[user_id].append(item)
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(BATCH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Return once everything added so far is stored."""
        async with self._writing:
            self._due.clear()
            for user_id in list(self._waiting):
                await self._store(user_id, self._waiting.pop(user_id))

    async def _store(self, user_id: str, items: list[T]) -> None:
        try:
            await asyncio.shield(self._db.run(lambda session: self._write(session, user_id, items)))
        except IntegrityError:
            pass  # The user was removed meanwhile.
        except UnavailableError:
            log.exception("Cannot store egress records; trying again with the next ones")
            self._waiting[user_id] = (items + self._waiting[user_id])[:MAX_WAITING]
