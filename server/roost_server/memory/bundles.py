"""Each user's saved memory: a whole bundle, and the changes since. Nothing is stored that git has not checked."""

import asyncio
import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from roost_server.memory import layout
from roost_server.memory.layout import CHANGES, Change, Saved, whole_key
from roost_server.memory.verify import LACKING, Verifier
from roost_server.store.objects import Objects, ObjectStore
from roost_vm.errors import ConflictError, ForbiddenError, NotFoundError, RoostError, TooLargeError, UnavailableError

MAX_CHANGES = 200
"""With this many, a save waits for the whole bundle to be made. That is usually done long before."""
MAX_HISTORIES = 128


def user_objects(store: ObjectStore, user_id: str) -> Objects:
    return store.under(f"users/{user_id}")


def check_size(size: int, limit_mib: int) -> None:
    if size > limit_mib << 20:
        raise TooLargeError(
            f"The memory, with its history, is over the limit of {limit_mib} MiB. "
            "Ask the server's operator to raise `memory_vault_mib`."
        )


@dataclass
class _History:
    """git's objects of what is stored, kept between saves so that only a change has to be checked."""

    file: IO[bytes]
    saved: Saved | None = None
    stored_bytes: int = 0


class Bundles:
    def __init__(self, store: ObjectStore, scratch: Path, server_id: str) -> None:
        self._store = store
        self._scratch = scratch
        self._server_id = server_id.encode()
        self._verifier = Verifier()
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._histories: dict[str, _History] = {}
        """Of the users who saved last, and whose turn it is not."""
        self.removed: set[str] = set()
        """Users whose machine may still be running, and pushing, after their objects are gone."""

    def close(self) -> None:
        while self._histories:
            self._histories.popitem()[1].file.close()

    def spool(self) -> IO[bytes]:
        """A file with no name, on the state folder's disk."""
        return tempfile.TemporaryFile(dir=self._scratch, buffering=0)

    async def head(self, user_id: str) -> str | None:
        async with self._turn(user_id) as (_, _, saved):
            return saved.head if saved else None

    async def download(self, user_id: str, into: IO[bytes]) -> None:
        """Write one whole bundle of all that is saved."""
        async with self._turn(user_id) as (objects, history, saved):
            if saved is None:
                raise NotFoundError("No memory is saved yet.")
            if saved.changes:
                with self.spool() as bundle:
                    await self._load(objects, history, saved)
                    await self._verifier.join(history.file, [saved.head], bundle)
                    await _finished(shutil.copyfileobj, bundle, into)
            else:
                await asyncio.to_thread(objects.get, whole_key(saved.whole), into)
        into.seek(0)

    async def save(self, user_id: str, head: str, bundle: IO[bytes]) -> None:
        """Return once the whole bundle has replaced what is saved, all of whose history it must contain."""
        async with self._turn(user_id) as (objects, history, saved):
            await self._replace(objects, history, saved, head, bundle)

    async def add(self, user_id: str, base: str, head: str, bundle: IO[bytes], limit_mib: int) -> tuple[int, int]:
        """Store a bundle of what follows `base`, the saved head. Return the bytes and the changes that are stored."""
        async with self._turn(user_id) as (objects, history, saved):
            if saved is None or saved.head not in (base, head):
                raise ConflictError(LACKING)
            await self._load(objects, history, saved)
            if saved.head == head:  # A `git push` races with the push that each commit starts.
                return history.stored_bytes, len(saved.changes)
            size, limit = _size(bundle), limit_mib << 20
            is_full = history.stored_bytes + size > limit or _size(history.file) > 2 * limit
            if saved.changes and (is_full or len(saved.changes) >= MAX_CHANGES):
                saved = await self._rebundle(objects, history, saved)
            check_size(history.stored_bytes + size, limit_mib)
            change, known = Change(len(saved.changes), base, head), _size(history.file)
            try:
                await self._verifier.verify(bundle, head, [base], history.file, base)
                await _finished(objects.put, change.key, bundle)
            except BaseException:
                history.file.truncate(known)
                raise
            history.saved = Saved(saved.whole, (*saved.changes, change))
            history.stored_bytes += size
            return history.stored_bytes, len(history.saved.changes)

    async def rebundle(self, user_id: str) -> tuple[str, int] | None:
        """If there are changes, make one whole bundle of everything, and return its head and size."""
        async with self._turn(user_id) as (objects, history, saved):
            if not (saved and saved.changes):
                return None
            return (await self._rebundle(objects, history, saved)).head, history.stored_bytes

    async def remove(self, user_id: str) -> None:
        """Delete everything of the user's in the store, observations included, and take nothing more."""
        self.removed.add(user_id)
        async with self._turns.setdefault(user_id, asyncio.Lock()):
            if history := self._histories.pop(user_id, None):
                history.file.close()
            await asyncio.to_thread(user_objects(self._store, user_id).clear)

    @contextlib.asynccontextmanager
    async def _turn(self, user_id: str) -> AsyncIterator[tuple[Objects, _History, Saved | None]]:
        async with self._turns.setdefault(user_id, asyncio.Lock()):
            if user_id in self.removed:
                raise ForbiddenError("This user was removed, and has no memory any more.")
            objects = user_objects(self._store, user_id)
            history = self._histories.pop(user_id, None) or _History(self.spool())
            try:
                saved = await self._settled(objects, history)
                if history.saved != saved:
                    history.saved = None
                yield objects, history, saved
            finally:
                if history.saved:
                    self._histories[user_id] = history
                else:
                    history.file.close()
                if len(self._histories) > MAX_HISTORIES:
                    self._histories.pop(next(iter(self._histories))).file.close()

    async def _settled(self, objects: Objects, history: _History) -> Saved | None:
        heads, changes = await asyncio.to_thread(layout.read, objects)
        if not heads:
            return None
        saved = Saved(await self._only_whole(objects, heads), changes)
        return saved if saved.is_chain else await self._rebundle(objects, history, saved)

    async def _only_whole(self, objects: Objects, heads: list[str]) -> str:
        """Of several whole bundles, keep the one that contains the others."""
        if len(heads) == 1:
            return heads[0]
        for head in heads:
            others = [other for other in heads if other != head]
            with self.spool() as bundle, self.spool() as unused:
                await asyncio.to_thread(objects.get, whole_key(head), bundle)
                try:
                    await self._verifier.verify(bundle, head, others, unused)
                except UnavailableError:
                    raise
                except RoostError:
                    continue
            for other in others:
                await asyncio.to_thread(objects.delete, whole_key(other))
            return head
        raise UnavailableError(
            f"The store has bundles with different histories in {layout.BRANCH}. Delete all but one."
        )

    async def _load(self, objects: Objects, history: _History, saved: Saved) -> None:
        if history.saved == saved:
            return
        history.saved, history.stored_bytes = None, 0
        history.file.truncate(0)
        changes = [(each.key, each.head, each.base) for each in saved.changes]
        for key, head, base in [(whole_key(saved.whole), saved.whole, None), *changes]:
            with self.spool() as bundle:
                await asyncio.to_thread(objects.get, key, bundle)
                try:
                    await self._verifier.verify(bundle, head, [], history.file, base)
                except UnavailableError:
                    raise
                except RoostError:
                    raise UnavailableError(
                        f"The store's {key} is damaged, or does not follow the bundle before it. The server's operator "
                        f"should restore it, or delete {CHANGES if base else 'memory/'} to save from the machine anew."
                    ) from None
                history.stored_bytes += _size(bundle)
        history.saved = saved

    async def _rebundle(self, objects: Objects, history: _History, saved: Saved) -> Saved:
        await self._load(objects, history, saved)
        with self.spool() as bundle:
            head = await self._verifier.join(history.file, [saved.head, saved.whole], bundle)
            return await self._replace(objects, history, saved, head, bundle)

    async def _replace(
        self, objects: Objects, history: _History, saved: Saved | None, head: str, bundle: IO[bytes]
    ) -> Saved:
        checked = self.spool()
        try:
            await self._verifier.verify(bundle, head, [saved.head, saved.whole] if saved else [], checked)
            history.saved, size = None, _size(bundle)
            await _finished(layout.replace, objects, self._server_id, saved, head, bundle)
            history.file, checked = checked, history.file
            history.saved, history.stored_bytes = Saved(head), size
            return history.saved
        finally:
            checked.close()


async def _finished(work: Callable[..., object], *arguments: object) -> None:
    """A thread cannot be cancelled, so the user's turn is kept until it has ended."""
    working = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        await asyncio.shield(working)
    finally:
        await asyncio.gather(working, return_exceptions=True)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
