"""Keeping memory saved and a user's machines level: answering pushes and fetches, retrying, showing how it stands."""

import asyncio
import contextlib
import hashlib
import time
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator

from sqlalchemy.orm import Session

from roost_server.http.feed import Feed, FeedEvent
from roost_server.http.notices import Notice, Notifier
from roost_server.machines.commands.running import run
from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_server.memory.bundles import Bundles, check_size
from roost_server.memory.commands import run_memory
from roost_server.memory.rebundling import Rebundling
from roost_server.memory.tables import MemoryRow
from roost_server.store.database import Database
from roost_vm.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    RoostError,
    UnavailableError,
    UnsavedError,
)
from roost_vm.link import Link, LinkLostError, Stream
from roost_vm.link.messages.core import Exec
from roost_vm.link.messages.memory import AskHead, AskSpace, FetchBundle, PushBundle, ReportSaving
from roost_vm.tasks import first_of

RETRY_SECONDS = (2, 10, 30, 120, 600)
CATCH_UP_SECONDS = 20
CHUNK_BYTES = 256 * 1024
_IS_LEVEL = 'read -r own < /memory/.git/refs/heads/main && [ "${1:-$own}" = "$own" ]'
"""Spares the usual boot a start of Python."""
_IS_LEVEL_OR_IN_USE = f"cd /memory/.git; ! grep -q heads/main HEAD || [ -e MERGE_HEAD ] || {{ {_IS_LEVEL}; }}"
"""A branch, a rebase or a merge is left to whoever is working on it."""
_LIST_FILES = (
    *("find", "/memory/", "-path", "/memory/.git/objects", "-prune"),
    *("-o", "-type", "d", "-printf", r"%P %m %U\0", "-o", "-printf", r"%P %i %s %C@\0"),
)
"""Its output changes with any note, ref or setting. A folder's own time is left out, since git's locks change it."""
SHARE_SECONDS = 1
"""Saves that come closer together than this reach the other machines as one."""


class MemoryChanged(FeedEvent, tag="memory.changed"):
    """Memory was saved, or could not be."""


class Saving:
    def __init__(
        self, db: Database, feed: Feed, notifier: Notifier, bundles: Bundles, rebundling: Rebundling, limit_mib: int
    ) -> None:
        self._db = db
        self._feed = feed
        self._notifier = notifier
        self._bundles = bundles
        self._rebundling = rebundling
        self._limit_mib = limit_mib
        self._transfers: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._behind: weakref.WeakSet[Link] = weakref.WeakSet()
        self._failed: dict[str, asyncio.Event] = {}
        self._news: dict[Link, tuple[Machine, asyncio.Event]] = {}
        """Set when another of the user's machines has saved."""
        self._level: defaultdict[str, set[str]] = defaultdict(set)
        """By user, the machines that have had all that is saved."""
        self._errors: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By user and machine, so that one machine's success does not hide another's failure."""
        self._saved_at_rest: set[str] = set()
        """The machines that saved everything as they stopped, and have not been woken since."""
        self._settled: dict[str, bytes] = {}
        """By machine, the fingerprint that its memory had just before the last sleep's save, if that went well."""

    async def status(self, user_id: str) -> MemoryRow:
        return await self._db.run(lambda session: session.get(MemoryRow, user_id)) or MemoryRow(user_id=user_id)

    async def head(self, machine: Machine, _: AskHead) -> str | None:
        async with self._transfer(machine):
            return await self._bundles.head(machine.user_id)

    async def space(self, machine: Machine, _: AskSpace) -> tuple[int, int]:
        _require_hosted(machine)
        return self._limit_mib, (self._limit_mib << 20) - (await self.status(machine.user_id)).size_bytes

    async def report(self, machine: Machine, request: ReportSaving) -> None:
        _require_hosted(machine)
        await self._note(machine, request.error)

    async def fetch(self, machine: Machine, _: FetchBundle, stream: Stream) -> None:
        async with self._transfer(machine):
            with self._bundles.spool() as bundle:
                await self._bundles.download(machine.user_id, bundle)
                while data := bundle.read(CHUNK_BYTES):
                    await stream.write(data)

    async def push(self, machine: Machine, request: PushBundle, stream: Stream) -> None:
        async with self._transfer(machine):
            check_size(size := request.size, self._limit_mib)
            with self._bundles.spool() as bundle:
                while left := request.size - bundle.tell():
                    if not (data := await stream.read(left)):
                        raise LinkLostError("The push ended before its bundle did.")
                    bundle.write(data)
                if request.base:
                    size, changes = await self._bundles.add(
                        machine.user_id, request.base, request.head, bundle, self._limit_mib
                    )
                    self._rebundling.changed(machine.user_id, changes)
                else:
                    await self._bundles.save(machine.user_id, request.head, bundle)
            self._level[machine.user_id] = {machine.id}
        for other, news in self._news.values():
            if other.user_id == machine.user_id and other is not machine:
                news.set()
        await self._note_push(machine.user_id, request.head, size)
        await stream.send(True)

    @contextlib.asynccontextmanager
    async def _transfer(self, machine: Machine) -> AsyncIterator[None]:
        """One at a time for each user, which bounds the disk that a guest can take. Failures are shown and retried."""
        _require_hosted(machine)
        async with self._transfers.setdefault(machine.user_id, asyncio.Lock()):
            try:
                yield
            except (ConflictError, NotFoundError, LinkLostError):
                raise
            except RoostError as error:
                await self._note(machine, str(error))
                raise
            except OSError as error:
                await self._note(machine, message := f"The server's disk failed: {error.strerror}.")
                raise UnavailableError(message) from error

    async def catch_up(self, machine: Machine, link: Link, cold: bool) -> None:
        """Give a disk the saved memory before it runs anything, unless the store is slow.

        The disk may be new, reset or rolled back, or another machine may have saved while this one slept.
        """
        self._saved_at_rest.discard(machine.id)
        if not machine.abilities.agent:
            return
        try:
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self.take_in(machine, link, cold)
        except (TimeoutError, RoostError):
            self._behind.add(link)

    async def take_in(self, machine: Machine, link: Link, cold: bool = False) -> None:
        """Have the machine merge what is saved, if it may lack some of that."""
        level = self._level[machine.user_id]  # A push puts another set in its place.
        if machine.id in level and not cold:
            return
        head = await self._bundles.head(machine.user_id)
        check = Exec(["sh", "-c", _IS_LEVEL if cold else _IS_LEVEL_OR_IN_USE, "sh", head or ""], cwd="/")
        if not (await run(link, check)).status or await self.settle(machine, link) is None:
            level.add(machine.id)

    async def keep_saved(self, machine: Machine, link: Link) -> None:
        """For as long as the link lasts."""
        if not machine.abilities.agent:
            return
        failed = self._failed[machine.id] = asyncio.Event()
        self._news[link] = machine, (news := asyncio.Event())

        async def keep_level() -> None:
            while True:
                await asyncio.sleep(SHARE_SECONDS)
                news.clear()
                with contextlib.suppress(RoostError):  # Its next save merges too.
                    await self.take_in(machine, link)
                await news.wait()

        async def retry() -> None:
            if link in self._behind or (await self.status(machine.user_id)).error:
                await self.settle(machine, link)
            failures = 0
            while await failed.wait():
                await asyncio.sleep(RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)])
                failed.clear()
                await self.settle(machine, link)
                failures = failures + 1 if failed.is_set() else 0

        try:
            await first_of(retry(), keep_level(), link.closed())
        finally:
            del self._news[link]
            if self._failed.get(machine.id) is failed:
                del self._failed[machine.id]

    async def forget(self, machine: Machine) -> None:
        """It was removed, and what it could not save is no longer at stake."""
        self._saved_at_rest.discard(machine.id)
        self._settled.pop(machine.id, None)
        self._level[machine.user_id].discard(machine.id)
        if machine.id in self._errors[machine.user_id]:
            await self._note(machine, None)

    async def before_sleep(self, machine: Machine, link: Link) -> None:
        """A save starts Python and a dozen gits, so it is left out if it would find what the last one found."""
        if not machine.abilities.agent:
            return
        before, now = self._settled.pop(machine.id, None), await self._fingerprint(machine, link)
        is_unchanged = now and now == before and machine.id not in self._errors[machine.user_id]
        if is_unchanged or await self.settle(machine, link) is None:
            self._saved_at_rest.add(machine.id)
            if now:
                self._settled[machine.id] = now

    async def _fingerprint(self, machine: Machine, link: Link) -> bytes | None:
        """Of the saved head and the machine's files, if both can be had."""
        with contextlib.suppress(RoostError):
            head = await self._bundles.head(machine.user_id)
            listed = await run(link, Exec(list(_LIST_FILES), cwd="/"))
            if not listed.status:
                return hashlib.sha256(f"{head} ".encode() + listed.stdout).digest()
        return None

    async def before_erase(self, machine: Machine) -> None:
        """Raise unless the machine's disk holds no unsaved notes. It is woken if only it can tell."""
        has_run = machine.record.row.boot_id or machine.state is State.WAKING
        # As a machine turns off, its programs get a last word, after the save.
        is_saved = machine.state is State.ASLEEP and machine.id in self._saved_at_rest
        if not (machine.abilities.agent and has_run) or is_saved:
            return
        try:
            with machine.hold("saving its memory"):
                error = await self.settle(machine, await machine.wake("saving its memory"))
        except RoostError as failure:
            error = f"The machine could not be started to look for unsaved notes. {failure}"
        if error is not None:
            raise UnsavedError(f"Memory is not all saved, and the rest would be lost. {error}")

    async def settle(self, machine: Machine, link: Link) -> str | None:
        """Have the machine merge what is saved and save all that it has. Note and return what went wrong, if any."""
        error = None
        try:
            head = await self._bundles.head(machine.user_id)
            await run_memory(link, "settle", *([head] if head else []))
        except LinkLostError as lost:
            return str(lost)
        except RoostError as failure:
            error = str(failure)
        await self._note(machine, error)
        return error

    async def _note_push(self, user_id: str, head: str, size: int) -> None:
        """An error stays: a push that succeeds may have left something out."""

        def update(session: Session) -> None:
            row = _row(session, user_id)
            row.head, row.size_bytes, row.saved_at = head, size, time.time()

        await self._db.run(update)
        self._announce(user_id)

    async def _note(self, machine: Machine, own_error: str | None) -> None:
        user_id, errors = machine.user_id, self._errors[machine.user_id]
        errors.pop(machine.id, None)
        if own_error:
            errors[machine.id] = (
                own_error if machine.record.row.primary else f"On {machine.record.row.name}: {own_error}"
            )
        error = next(reversed(errors.values()), None)

        def update(session: Session) -> str | None:
            row = _row(session, user_id)
            before, row.error = row.error, error
            return before

        if user_id in self._bundles.removed:
            return
        before = await self._db.run(update)
        if own_error and machine.id in self._failed:
            self._failed[machine.id].set()
        if error and not before:
            self._notifier.notify(user_id, Notice("Memory is not saved", error, "/memory", tag="memory"))
        if error != before:
            self._announce(user_id)

    def _announce(self, user_id: str) -> None:
        self._feed.publish(user_id, MemoryChanged())
        self._feed.changed(user_id, "/api/v1/memory")


def _row(session: Session, user_id: str) -> MemoryRow:
    session.add(row := session.get(MemoryRow, user_id) or MemoryRow(user_id=user_id))
    return row


def _require_hosted(machine: Machine) -> None:
    if not machine.abilities.agent:
        raise ForbiddenError("Only a hosted machine has its user's memory.")
