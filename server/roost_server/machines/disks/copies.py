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
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from roost_server.machines import storage
from roost_server.machines.disks import pieces, unchanged
from roost_vm.errors import RoostError

PIECES = (sys.executable, "-I", pieces.__file__)
UNCHANGED = (sys.executable, "-I", unchanged.__file__)

Ranges = Sequence[tuple[int, int]]
"""Parts of an image, each from one MiB up to another, in order. They may overlap, and reach beyond its end."""
EVERYWHERE: Ranges = [(0, sys.maxsize)]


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


async def head_start(folder: Path, place: Path, earlier: Path) -> None:
    """Do the part of `save` for which a folder need not be at rest.

    That reads none of it: its programs could put a link in the way of `cp`, and lead it to the host's files.
    """
    await storage.check("copied", folder, *UNCHANGED, "ahead", place, earlier)
    await storage.flush(place)


async def save(disk: Path, place: Path, earlier: Path | None, changed: Ranges | None = None) -> Size:
    """Fill the empty folder `place` from a disk at rest. `storage.flush` then makes it durable.

    An image is taken to equal `earlier` outside `changed`. It may be in use, if `update` follows.
    """
    if disk.is_dir():
        paths = [disk, place, *filter(None, [earlier])]
        await storage.flush(place)  # Only after this does each write through a mapping change a file's ctime.
        counts = await storage.check("copied", disk, *UNCHANGED, "sift", *paths)
        await storage.check("copied", disk, *storage.CP, "--update", "--remove-destination", "--", disk, place / "disk")
        if await storage.clone(place / "index", trial := place / "trial"):  # Then `cp` cloned the changed files too.
            trial.unlink()
            return Size(size := int(counts.split()[0]), size)
    elif await storage.clone(disk, place / "disk"):
        return Size(size := await storage.allocated_bytes(disk), size)
    else:
        ranges = _arguments(EVERYWHERE if changed is None else changed)
        counts = await storage.check("copied", None, *PIECES, "split", disk, place, earlier or "", *ranges)
    return Size(*map(int, counts.split()))


async def update(image: Path, place: Path, size: Size, changed: Ranges) -> Size:
    """Make what `save` took of an image in use a true copy, given where it has `changed` since. It is now at rest."""
    if not (place / "pieces").exists():
        (place / "disk").unlink()
        return await save(image, place, None)
    counts = await storage.check("copied", None, *PIECES, "update", image, place, *_arguments(changed))
    total, shared = map(int, counts.split())
    return Size(size.total_bytes + total, size.shared_bytes + shared)


def _arguments(ranges: Ranges) -> list[str]:
    return [f"{start}-{end}" for start, end in ranges]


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
            await storage.check("read", disk, *UNCHANGED, "sift", disk, place)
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
