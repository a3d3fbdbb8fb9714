"""Writing back the pages that a process has changed in its private mapping of a file.

The guest's memory is always the file, overlaid with those pages. Writing some or all of them back leaves that true, so
the guest may run on after a save that was cut short.
"""

import errno
import itertools
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

PAGE = mmap.PAGESIZE
ZEROS = bytes(PAGE)
ENTRY_BYTES = 8
PRESENT, SWAPPED, OF_THE_FILE = 0x80, 0x40, 0x20
"""In the last byte of a page's entry in /proc/PID/pagemap."""
IS_CHANGED = bytes(bool(flags & (PRESENT | SWAPPED)) and not flags & OF_THE_FILE for flags in range(256))
CHANGED_RUN = re.compile(b"\x01{1,256}")


def write_back(pid: int, path: Path) -> None:
    """The process must be at rest. Raises `PermissionError`, having written nothing, if the host hides its memory."""
    process = Path("/proc", str(pid))
    with (
        (process / "mem").open("rb", buffering=0) as memory,
        path.open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as holes,
    ):
        address = _address_of(process, path, len(holes))
        for start, size in _changed(process, address, len(holes)):
            pages = _read(memory.fileno(), address + start, size)
            for is_zero, first, end in _runs(pages):
                if is_zero:
                    holes.madvise(mmap.MADV_REMOVE, start + first, end - first)
                else:
                    file.seek(start + first)
                    file.write(pages[first:end])


def _address_of(process: Path, path: Path, size: int) -> int:
    ending = re.escape(os.fsencode("/".join(path.resolve().parts[-2:])))
    for start, end in re.findall(rb"(?m)^(\w+)-(\w+) rw-p 0+ .*/%b$" % ending, (process / "maps").read_bytes()):
        if int(end, 16) - int(start, 16) == size:
            return int(start, 16)
    raise OSError(f"it does not have {path} as its memory")


def _changed(process: Path, address: int, size: int) -> list[tuple[int, int]]:
    """The offset and size of each run of changed pages."""
    with (process / "pagemap").open("rb", buffering=0) as pagemap:
        entries = _read(pagemap.fileno(), address // PAGE * ENTRY_BYTES, size // PAGE * ENTRY_BYTES)
    changed = entries[ENTRY_BYTES - 1 :: ENTRY_BYTES].translate(IS_CHANGED)
    return [(run.start() * PAGE, len(run[0]) * PAGE) for run in CHANGED_RUN.finditer(changed)]


def _runs(pages: bytes) -> Iterator[tuple[bool, int, int]]:
    """Whether each run of pages is zeros, with its start and end."""
    for is_zero, run in itertools.groupby(range(0, len(pages), PAGE), lambda at: pages.startswith(ZEROS, at)):
        starts = list(run)
        yield is_zero, starts[0], starts[-1] + PAGE


def _read(descriptor: int, offset: int, size: int) -> bytes:
    if len(data := os.pread(descriptor, size, offset)) < size:
        raise OSError(errno.ESRCH, "its memory has gone")
    return data
