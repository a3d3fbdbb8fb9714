"""Cuts a disk image into files of 1 MiB, so that two copies can share the equal ones by hard links, and joins them.

    pieces/OFFSET-DIGEST    the image's bytes from that offset. Where there is none, it has zeros
    index                   the image's size, and then the name of each piece

A piece is changed only to mend it, and the file system frees it with its last link. This is a program, which imports
nothing of roost's so as to start at once.

Usage: python pieces.py split IMAGE PLACE EARLIER_PLACE [RANGE]... | update IMAGE PLACE [RANGE]... | join PLACE IMAGE

A range is START-END in MiB, and they come in order. Outside them, the image is known to be as the older copy has it.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Iterator

from xxhash import xxh3_128_hexdigest

PIECE_BYTES = 1 << 20
HOLE = bytes(1 << 14)
"""The shortest run of zeros that takes no space."""


def _name(offset: int, data: bytes) -> str:
    """The digest is quick, and can be forged. With the offset, a forgery keeps only itself out of the copy."""
    return f"{offset:015}-{xxh3_128_hexdigest(data)}"


def _offset(name: str) -> int:
    return int(name.partition("-")[0])


def _offsets(ranges: Iterable[str], size: int) -> set[int]:
    found, reached = set[int](), 0
    for each in ranges:
        start, end = (min(int(mib) * PIECE_BYTES, size) for mib in each.split("-"))
        found.update(range(max(start, reached), end, PIECE_BYTES))
        reached = max(reached, end)
    return found


def _read(image: int, offsets: Iterable[int]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each of those pieces that is no hole."""
    data_at = -1
    for offset in sorted(offsets):
        try:
            data_at = data_at if data_at >= offset else os.lseek(image, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        if data_at < offset + PIECE_BYTES:
            data = os.pread(image, PIECE_BYTES, offset)
            yield _name(offset, data), data


def _runs(data: bytes) -> Iterator[tuple[int, memoryview]]:
    """What lies between the holes."""
    start = 0
    for end in (*(at for at in range(0, len(data), len(HOLE)) if data.startswith(HOLE, at)), len(data)):
        if end > start:
            yield start, memoryview(data)[start:end]
        start = end + len(HOLE)


def _write(path: str, data: bytes, mode: str = "xb") -> bool:
    """Zeros alone make no piece."""
    if runs := list(_runs(data)):
        with open(path, mode) as piece:
            for start, run in runs:
                piece.seek(start)
                piece.write(run)
            piece.truncate(len(data))
    return bool(runs)


def _is_sound(path: str, name: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as piece:
        return _name(_offset(name), piece.read()) == name
    return False


def _share(earlier: str, place: str, name: str, data: bytes) -> bool:
    """Link the earlier copy's piece. A damaged one is first written anew, which mends every copy that has it."""
    theirs = f"{earlier}/pieces/{name}"
    with contextlib.suppress(OSError):
        if os.path.exists(theirs):
            if not _is_sound(theirs, name):
                _write(theirs, data, "wb")
            os.link(theirs, f"{place}/pieces/{name}")
            return True
    return False


def _load_index(place: str) -> tuple[int, list[str]]:
    with open(f"{place}/index") as index:
        size, *names, end = index.read().split()
    if end != "end":
        raise ValueError(end)
    return int(size), names


def _save_index(place: str, size: int, names: Iterable[str]) -> None:
    with open(f"{place}/index", "w") as index:
        index.write("\n".join([str(size), *sorted(names), "end"]))


def _carry_over(earlier: str, place: str, size: int, changed: set[int]) -> tuple[dict[str, int], Iterable[int]]:
    """Link pieces unread, unless they show a sign of damage. Returns the bytes that each takes, and what is to read."""
    carried, unread = {}, set(changed)
    try:
        earlier_size, names = _load_index(earlier)
        made_ns = os.stat(f"{earlier}/index").st_mtime_ns
        if (earlier_size, names) != (size, sorted(os.listdir(f"{earlier}/pieces"))):
            raise ValueError(earlier)
    except (OSError, ValueError):
        return {}, range(0, size, PIECE_BYTES)
    for name in names:
        if (offset := _offset(name)) not in changed:
            with contextlib.suppress(OSError):
                found = os.stat(theirs := f"{earlier}/pieces/{name}")
                if found.st_mtime_ns < made_ns and found.st_size == min(PIECE_BYTES, size - offset):
                    os.link(theirs, f"{place}/pieces/{name}")
                    carried[name] = found.st_blocks * 512
                    continue
            unread.add(offset)
    return carried, unread


def _bytes_taken(place: str, name: str) -> int:
    return os.stat(f"{place}/pieces/{name}").st_blocks * 512


def split(image: str, place: str, earlier: str, *ranges: str) -> None:
    """Prints the bytes that the pieces take, and those of the shared ones. `earlier` may be empty."""
    os.mkdir(f"{place}/pieces")
    with open(image, "rb", buffering=0) as source:
        size, own = os.fstat(source.fileno()).st_size, {}
        changed = _offsets(ranges, size)
        shared, unread = _carry_over(earlier, place, size, changed) if earlier else ({}, changed)
        for name, data in _read(source.fileno(), unread):
            if earlier and _share(earlier, place, name, data):
                shared[name] = _bytes_taken(place, name)
            elif _write(f"{place}/pieces/{name}", data):
                own[name] = _bytes_taken(place, name)
    _save_index(place, size, shared | own)
    print(sum((shared | own).values()), sum(shared.values()))


def update(image: str, place: str, *ranges: str) -> None:
    """Bring a copy that is not yet in use up to date. Prints by how much the numbers of `split` have changed."""
    (size, names), current, total, shared = _load_index(place), set(), 0, 0
    changed = _offsets(ranges, size)
    doubtful = {name for name in names if _offset(name) in changed}
    with open(image, "rb", buffering=0) as source:
        for name, data in _read(source.fileno(), changed):
            if name in doubtful:
                doubtful.remove(name)
            elif _write(f"{place}/pieces/{name}", data):
                current.add(name)
                total += _bytes_taken(place, name)
    for name in doubtful:
        found = os.stat(path := f"{place}/pieces/{name}")
        os.unlink(path)
        total -= found.st_blocks * 512
        shared -= found.st_blocks * 512 if found.st_nlink > 1 else 0
    _save_index(place, size, current.union(names) - doubtful)
    print(total, shared)


def join(place: str, image: str) -> None:
    size, names = _load_index(place)
    with open(image, "xb") as target:
        target.truncate(size)
        for name in names:
            offset = _offset(name)
            with open(f"{place}/pieces/{name}", "rb") as piece:
                data = piece.read()
            if _name(offset, data) != name:
                raise ValueError(name)
            for start, run in _runs(data):
                target.seek(offset + start)
                target.write(run)


if __name__ == "__main__":
    os.umask(0o077)
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        sys.exit(error.strerror)
    except ValueError:
        sys.exit("the checkpoint is damaged")
