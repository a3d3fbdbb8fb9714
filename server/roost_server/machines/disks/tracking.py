"""Saves a VM's image by reading only where its guest has written since an earlier copy.

Such a copy's place also has `writes.json`, the guest's count of its writes when the copy was made.
The guest counts in its memory, so a cold boot begins another tally. Without two counts of one tally, all is read.
A guest that lies spoils only its own machine's copy.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from roost_server.machines import storage
from roost_server.machines.disks import copies
from roost_server.machines.lifecycle import last_count
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.link.messages.core import Sync
from roost_vm.link.messages.disk import MAX_WRITES_BYTES, CountWrites, Freeze, Writes

log = logging.getLogger(__name__)

COUNTED = "writes.json"
ANSWER_SECONDS = 120
TRUST_SECONDS = 7 * 24 * 3600
"""Only reading a shared piece shows that it has rotted, so after this long a copy reads them all."""


class _NoHelpError(Exception):
    pass


class Counted(msgspec.Struct):
    writes: Writes
    all_read_at: float


async def save_running(link: Link, disk: Path, place: Path, earlier: Path | None) -> copies.Size | None:
    """Like `copies.save`, for an image in use. Its writers wait only while what they wrote meanwhile is copied.

    None if the guest does not play its part, as when it is of an older roost or goes to sleep. `place` is then empty.
    """
    try:
        counted = await _sync_and_count(link)
        changed, all_read_at = _since(earlier, counted)
        size = await copies.save(disk, place, earlier, changed)
        if changed is None and (place / "pieces").exists():  # Catch up, or the wait would grow with the disk.
            before, counted = counted, await _sync_and_count(link)
            size = await copies.update(disk, place, size, _meanwhile(before, counted))
        async with _frozen(link) as frozen:
            size = await copies.update(disk, place, size, _meanwhile(counted, frozen))
    except _NoHelpError as error:
        log.info("The guest of %s must stop to be copied: %s", disk, error)
        for part in place.iterdir():
            await storage.remove(part)
        return None
    (place / COUNTED).write_bytes(msgspec.json.encode(Counted(frozen, all_read_at)))
    return size


@contextlib.asynccontextmanager
async def _asking() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            yield
    except (RoostError, TimeoutError) as error:
        raise _NoHelpError(repr(error)) from None


async def _sync_and_count(link: Link) -> Writes:
    async with _asking():
        await link.call(Sync())
        return await link.call(CountWrites(), Writes, MAX_WRITES_BYTES)


def _meanwhile(before: Writes, after: Writes) -> copies.Ranges:
    if (changed := between(before, after)) is None:
        raise _NoHelpError("It lost count of its writes.")
    return changed


@contextlib.asynccontextmanager
async def _frozen(link: Link) -> AsyncIterator[Writes]:
    """Only discards of blocks that are free already can reach the disk during the block, or else this raises."""
    with contextlib.ExitStack() as thaw:
        async with _asking():
            stream = thaw.enter_context(link.open(Freeze()))
            if not (writes := await stream.receive(Writes, MAX_WRITES_BYTES)):
                raise _NoHelpError("It did not freeze.")
        yield writes
        async with _asking():
            await stream.send(None)
            if not await stream.receive(bool, MAX_WRITES_BYTES):
                raise _NoHelpError("It did not stay frozen.")


async def save_at_rest(disk: Path, place: Path, earlier: Path | None) -> copies.Size:
    """Like `copies.save`, and quicker for an image that has not been written since its guest went to sleep."""
    if not (counted := last_count.of(disk)):
        return await copies.save(disk, place, earlier)
    changed, all_read_at = _since(earlier, counted)
    size = await copies.save(disk, place, earlier, changed)
    (place / COUNTED).write_bytes(msgspec.json.encode(Counted(counted, all_read_at)))
    return size


def between(one: Writes, other: Writes) -> copies.Ranges | None:
    """Where the disk may differ between two counts. None for anywhere."""
    if one.tally != other.tally:
        return None
    return sorted({(region.start_mib, region.end_mib) for region in one.regions ^ other.regions})


def _since(earlier: Path | None, now: Writes) -> tuple[copies.Ranges | None, float]:
    """What must be read, and when all was last read once that is done."""
    if earlier:
        with contextlib.suppress(OSError, ValueError):
            then = msgspec.json.decode((earlier / COUNTED).read_bytes(), type=Counted)
            changed = between(then.writes, now)
            if changed is not None and 0 <= time.time() - then.all_read_at < TRUST_SECONDS:
                return changed, then.all_read_at
    return None, time.time()
