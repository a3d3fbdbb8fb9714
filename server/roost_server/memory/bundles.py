"""A user's saved vault, in git-remote-s3's layout: `HEAD`, one `refs/heads/main/COMMIT.bundle`, and a lock."""

import asyncio
import contextlib
import io
import re
import tempfile
import time
import weakref
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from roost_server.memory.verify import Verifier
from roost_server.store.objects import Objects, ObjectStore
from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, UnavailableError

MAIN = "refs/heads/main"
BRANCH = f"memory/{MAIN}/"
LOCK = f"{BRANCH}LOCK#.lock"
LOCK_SECONDS = 60
"""git-remote-s3 takes over a lock of this age, and so does roost."""


def user_shelf(store: ObjectStore, user_id: str) -> Objects:
    return store.under(f"users/{user_id}")


class Bundles:
    """A new bundle is stored before the old one is deleted, so a crash leaves two and never none."""

    def __init__(self, store: ObjectStore, scratch: Path, server_id: str) -> None:
        self._store = store
        self._scratch = scratch
        self._server_id = server_id.encode()
        self._verifier = Verifier()
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.removed: set[str] = set()
        """Users whose machine may still be running, and pushing, after their objects are gone."""

    def spool(self) -> IO[bytes]:
        """A file with no name, on the state folder's disk."""
        return tempfile.TemporaryFile(dir=self._scratch, buffering=0)

    async def head(self, user_id: str) -> str | None:
        async with self._turn(user_id) as objects:
            return await self._settled_head(objects)

    async def download(self, user_id: str, into: IO[bytes]) -> None:
        async with self._turn(user_id) as objects:
            if (head := await self._settled_head(objects)) is None:
                raise NotFoundError("No memory is saved yet.")
            await asyncio.to_thread(objects.get, _key(head), into)
        into.seek(0)

    async def save(self, user_id: str, head: str, bundle: IO[bytes]) -> None:
        """Return once the bundle has replaced the saved one, whose whole history it must contain."""
        async with self._turn(user_id) as objects:
            earlier = await self._settled_head(objects)
            await self._verifier.verify(bundle, head, [earlier] if earlier else [])
            # The thread cannot be cancelled, so the turn is kept until it has ended.
            storing = asyncio.ensure_future(asyncio.to_thread(self._replace, objects, earlier, head, bundle))
            try:
                await asyncio.shield(storing)
            finally:
                await asyncio.gather(storing, return_exceptions=True)

    async def remove(self, user_id: str) -> None:
        """Delete everything of the user's in the store, observations included, and take nothing more."""
        self.removed.add(user_id)
        async with self._turns.setdefault(user_id, asyncio.Lock()):
            await asyncio.to_thread(user_shelf(self._store, user_id).clear)

    @contextlib.asynccontextmanager
    async def _turn(self, user_id: str) -> AsyncIterator[Objects]:
        async with self._turns.setdefault(user_id, asyncio.Lock()):
            if user_id in self.removed:
                raise ForbiddenError("This user was removed, and has no memory any more.")
            yield user_shelf(self._store, user_id)

    async def _settled_head(self, objects: Objects) -> str | None:
        """Of several bundles, keep the one that contains the others."""
        heads = await asyncio.to_thread(_heads, objects)
        if len(heads) < 2:
            return heads[0] if heads else None
        for head in heads:
            others = [other for other in heads if other != head]
            with self.spool() as bundle:
                await asyncio.to_thread(objects.get, _key(head), bundle)
                try:
                    await self._verifier.verify(bundle, head, others)
                except UnavailableError:
                    raise
                except RoostError:
                    continue
            for other in others:
                await asyncio.to_thread(objects.delete, _key(other))
            return head
        raise UnavailableError(f"The store has bundles with different histories in {BRANCH}. Delete all but one.")

    def _replace(self, objects: Objects, earlier: str | None, head: str, bundle: IO[bytes]) -> None:
        self._take_lock(objects)
        try:
            if _heads(objects) != ([earlier] if earlier else []):
                raise UnavailableError("Another push was saved meanwhile. Run `memory sync`.")
            objects.put("memory/HEAD", io.BytesIO(MAIN.encode()), replace=False)
            objects.put(_key(head), bundle)
            if earlier and earlier != head:
                objects.delete(_key(earlier))
        finally:
            objects.delete(LOCK)

    def _take_lock(self, objects: Objects) -> None:
        if objects.put(LOCK, io.BytesIO(self._server_id), replace=False):
            return
        holder = io.BytesIO()
        with contextlib.suppress(NotFoundError):
            objects.get(LOCK, holder)
        taken_at = next((entry.modified for entry in objects.entries(BRANCH) if entry.key == LOCK), 0)
        # This server pushes one at a time, so a lock of its own was left by a crash.
        if holder.getvalue() == self._server_id or time.time() - taken_at > LOCK_SECONDS:
            objects.delete(LOCK)
        if not objects.put(LOCK, io.BytesIO(self._server_id), replace=False):
            raise UnavailableError("Another program is pushing to the saved memory. The push will be tried again.")


def _key(head: str) -> str:
    return f"{BRANCH}{head}.bundle"


def _heads(objects: Objects) -> list[str]:
    """Newest first."""
    entries = sorted(objects.entries(BRANCH), key=lambda entry: -entry.modified)
    return [found[1] for entry in entries if (found := re.fullmatch(rf"{BRANCH}([0-9a-f]{{40}})\.bundle", entry.key))]
