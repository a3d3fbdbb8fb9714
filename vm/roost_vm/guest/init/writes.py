"""Counts the writes to each region of the user's disk, in a histogram of the kernel's that is begun on first use.

A request is counted when it completes. So one that is under way while the host reads the disk shows in the next count.
"""

import os
import re
import threading

from roost_vm import linux
from roost_vm.image import layout
from roost_vm.link.messages.disk import MAX_REGIONS, Region, Writes

TRACING = "/sys/kernel/tracing"
EVENT = f"{TRACING}/events/block/block_rq_complete"
DEVICE = f"/sys/block/{os.path.basename(layout.USER_DISK)}"
MIB = 2048
"""In sectors."""
HISTOGRAM = f"hist:keys=sector.buckets={4 * MIB},nr_sector.buckets={MIB}:vals=nr_sector:size={MAX_REGIONS}"
ROW = re.compile(r"\{ sector: ~ (\d+)-(\d+), nr_sector: ~ \d+-(\d+) \} hitcount: +(\d+) +nr_sector: +(\d+)")


class WriteCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tally = ""
        self._sectors_before = 0

    def count(self) -> Writes:
        """This blocks."""
        with self._lock:
            if self._tally and (writes := self._read()):
                return writes
            self._begin()
            return Writes(self._tally, frozenset(), _is_settled())

    def _begin(self) -> None:
        self._tally = ""
        if not os.path.exists(EVENT):
            linux.mount("tracefs", TRACING, "tracefs")
        device = os.stat(layout.USER_DISK).st_rdev
        ours = f"dev == {os.major(device) << 20 | os.minor(device)}"
        with open(f"{EVENT}/trigger", "w") as trigger:  # Truncating it removes the last histogram.
            trigger.write(f'{HISTOGRAM} if {ours} && nr_sector > 0 && !(rwbs ~ "R*")')
        self._tally, self._sectors_before = os.urandom(16).hex(), _sectors_changed()

    def _read(self) -> Writes | None:
        """None if the histogram is full, or has seen less than the disk's own statistics, which are kept after it."""
        settled = _is_settled()
        expected = _sectors_changed() - self._sectors_before
        with open(f"{EVENT}/hist") as file:
            text = file.read()
        rows = [tuple(map(int, row)) for row in ROW.findall(text)]
        if "Dropped: 0\n" not in text or sum(row[-1] for row in rows) < expected:
            return None
        regions = (Region(first // MIB, (last + longest) // MIB + 1, hits) for first, last, longest, hits, _ in rows)
        return Writes(self._tally, frozenset(regions), settled)


def _numbers(name: str) -> list[int]:
    with open(f"{DEVICE}/{name}") as file:
        return [int(each) for each in file.read().split()]


def _is_settled() -> bool:
    _reads, others = _numbers("inflight")
    return not others


def _sectors_changed() -> int:
    statistics = _numbers("stat")
    written, discarded = statistics[6], statistics[13]
    return written + discarded
