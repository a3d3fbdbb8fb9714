"""Saves a disk in a folder, its place, sharing what has not changed with an earlier copy, and gets it back.

    the disk is                   its place has
    an image, with reflinks       `disk`, a clone
    an image, without them        `pieces/` and `index`: see pieces.py
    a folder                      `disk/` and `index`: see unchanged.py

Each copy is whole by itself, so any of them can be deleted. A disk in use is only ever read, and is no part of any.
"""

import contextlib
import fcntl
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from roost_server.machines import storage
from roost_server.machines.disks import pieces, unchanged
from roost_vm.errors import RoostError

PIECES = (sys.executable, "-I", pieces.__file__)
UNCHANGED = (sys.executable, "-I", unchanged.__file__)


class Size(NamedTuple):
    total_bytes: int
    shared_bytes: int
    """The part that took no new space."""


def closest(places: Iterable[Path]) -> Path | None:
    """The copy that its disk was last equal to, among those that can be shared."""
    matched = {}
    for place in places:
        with contextlib.suppress(FileNotFoundError):
            matched[place] = (place / "index").stat().st_mtime_ns
    return max(matched, key=matched.__getitem__, default=None)


async def save(disk: Path, place: Path, earlier: Path | None) -> Size:
    """Fill the empty folder `place` from a disk at rest. `storage.flush` then makes it durable."""
    paths = [disk, place, *filter(None, [earlier])]
    if disk.is_dir():
        await storage.flush(place)  # Only after this does each write through a mapping change a file's ctime.
        counts = await storage.check("copied", disk, *UNCHANGED, *paths)
        await storage.check("copied", disk, *storage.CP, "--update", "--remove-destination", "--", disk, place / "disk")
    elif await storage.clone(disk, place / "disk"):
        return Size(size := await storage.allocated_bytes(disk), size)
    else:
        counts = await storage.check("copied", None, *PIECES, "split", *paths)
    return Size(*map(int, counts.split()))


async def load(place: Path, disk: Path) -> None:
    """Make `disk` what was saved. After a crash it is the old disk or the new one, whole."""
    if not (place / "pieces").exists():
        await storage.replace(disk, place / "disk")
        return
    async with storage.replacing(disk) as draft:
        await storage.check("copied", None, *PIECES, "join", place, draft)


async def note_equal(disk: Path, place: Path) -> None:
    """After a `load`, which gave every file a new inode, let the next copy of `disk` share with `place`."""
    with contextlib.suppress(RoostError, OSError):  # Or the next copy is larger.
        if disk.is_dir():
            await storage.check("read", disk, *UNCHANGED, disk, place)
        elif (place / "pieces").exists():
            (place / "index").touch()


@contextlib.contextmanager
def _claimed(place: Path) -> Iterator[None]:
    descriptor = os.open(place, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextlib.asynccontextmanager
async def scratch_place(folder: Path) -> AsyncIterator[Path]:
    """An empty one, which goes at the end unless it was renamed."""
    folder.mkdir(exist_ok=True)
    with _claimed(place := Path(tempfile.mkdtemp(".new", dir=folder))):
        try:
            yield place
        finally:
            await storage.remove(place)


async def clear_away(place: Path) -> None:
    """Remove what a crash left, but no scratch place that is in use."""
    with contextlib.suppress(BlockingIOError, FileNotFoundError), _claimed(place):
        await storage.remove(place)


@contextlib.asynccontextmanager
async def head_start(disk: Path, folder: Path) -> AsyncIterator[Path | None]:
    """A copy of an image that is in use. It is no disk, but a real copy can share most of it and so pause less.

    A folder gets none: its programs could put a link in the way of `cp`, and lead it to the host's files.
    """
    if not disk.is_file():
        yield None
        return
    async with scratch_place(folder) as place:
        with contextlib.suppress(RoostError):  # The real copy says what is wrong.
            await save(disk, place, None)
            await storage.flush(place)
        yield closest([place])
