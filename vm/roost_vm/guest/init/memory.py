"""Making a snapshot small. It leaves out pages of zeros, and a freed page keeps its old content."""

import contextlib
import mmap
import os
from pathlib import Path

from roost_vm import linux
from roost_vm.guest.init import limits
from roost_vm.guest.init.limits import MIB

KEPT_CACHE_BYTES = 48 * MIB
"""Of the files that the user's programs have cached but not mapped."""
SPARE_BYTES = 24 * MIB
STEP_BYTES = 16 * MIB
LEFT_BYTES = 16 * MIB
"""If less was freed, zeroing would change more pages than it spares the snapshot."""
REPORTED_ORDER = 9
"""The balloon device tells the host of free blocks this large, some seconds after they are freed."""


class SnapshotShrinker:
    def __init__(self) -> None:
        # The kernel keeps a peak for each descriptor, since the last write to it.
        self._peak = os.open(f"{limits.USER}/memory.peak", os.O_RDWR)
        self._has_zeroed = False

    def shrink(self) -> None:
        """Drop most cached files, then zero the free pages that may have been used since the last time."""
        held = linux.read_counts(f"{limits.USER}/memory.stat")
        if (surplus := held["file"] - held["file_mapped"] - held["shmem"] - KEPT_CACHE_BYTES) > 0:
            with contextlib.suppress(BlockingIOError):  # It reclaimed less than that.
                linux.write(f"{limits.USER}/memory.reclaim", str(surplus))
        freed = int(os.pread(self._peak, 32, 0)) - int(Path(limits.USER, "memory.current").read_text())
        if freed >= LEFT_BYTES or not self._has_zeroed:
            os.write(self._peak, b"reset")
            _zero_free_pages(freed + _fragments() + SPARE_BYTES)
            self._has_zeroed = True


def _fragments() -> int:
    """The free bytes in blocks too small to be reported."""
    with open("/proc/buddyinfo") as zones:
        counts = [line.split()[4:][:REPORTED_ORDER] for line in zones]
    return sum(int(count) * mmap.PAGESIZE << order for zone in counts for order, count in enumerate(zone))


def _zero_free_pages(size: int) -> None:
    """The kernel zeroes what it hands out, and hands out fragments and recently freed blocks first."""
    with contextlib.ExitStack() as taken:
        for _ in range(0, size, STEP_BYTES):
            if linux.read_counts("/proc/meminfo")["MemFree"] * 1024 < STEP_BYTES + SPARE_BYTES:
                break
            taken.enter_context(mmap.mmap(-1, STEP_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE))
