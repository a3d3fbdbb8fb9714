"""Keeps a VM's count of its writes from when it went to sleep, so that a checkpoint need not wake it to ask."""

import asyncio
import contextlib
from pathlib import Path

import msgspec

from roost_vm.drivers.microvm.snapshot import Stamp
from roost_vm.link import Link
from roost_vm.link.messages.disk import MAX_WRITES_BYTES, CountWrites, Writes

FILE = "last-count.json"
"""Beside the disk. Losing it costs time and nothing else."""
TICK_SECONDS = 0.02
"""Longer than the steps in which a file's mtime moves."""


class LastCount(msgspec.Struct):
    writes: Writes
    disk: Stamp


async def take(link: Link, disk: Path) -> None:
    """For a guest that is synced and about to be stopped. If it writes after its count, the image's mtime tells."""
    if not (disk.is_file() and any(disk.parent.glob("checkpoints/*/pieces")) and (stamp := Stamp.of(disk))):
        return
    await asyncio.sleep(TICK_SECONDS)
    writes = await link.call(CountWrites(), Writes, MAX_WRITES_BYTES)
    if writes.settled and stamp.modified_ns % 10**9:  # A file system that keeps whole seconds can hide a write.
        disk.with_name(FILE).write_bytes(msgspec.json.encode(LastCount(writes, stamp)))


def of(disk: Path) -> Writes | None:
    """Unless the disk has been written or replaced since."""
    with contextlib.suppress(OSError, ValueError):
        last = msgspec.json.decode(disk.with_name(FILE).read_bytes(), type=LastCount)
        if last.disk == Stamp.of(disk):
            return last.writes
    return None
