"""Cuts a disk image into files of 1 MiB, so that two copies can share the equal ones by hard links, and joins them.

    pieces/OFFSET-DIGEST    the image's bytes from that offset. Where there is none, it has zeros
    index                   the image's size, and then the name of each piece

A piece is never changed, and the file system frees it with its last link. This is a program, which imports nothing of
roost's so as to start at once.

Usage: python pieces.py split IMAGE PLACE [EARLIER_PLACE] | join PLACE IMAGE
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

from xxhash import xxh3_128_hexdigest

PIECE_BYTES = 1 << 20
HOLE = bytes(1 << 14)
"""The shortest run of zeros that takes no space."""


def _name(offset: int, data: bytes) -> str:
    """The digest is quick, and can be forged. With the offset, a forgery keeps only itself out of the copy."""
    return f"{offset:015}-{xxh3_128_hexdigest(data)}"


def _read(image: int) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while True:
        try:
            offset = os.lseek(image, offset, os.SEEK_DATA) // PIECE_BYTES * PIECE_BYTES
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        yield offset, os.pread(image, PIECE_BYTES, offset)
        offset += PIECE_BYTES


def _runs(data: bytes) -> Iterator[tuple[int, memoryview]]:
    """What lies between the holes."""
    start = 0
    for end in (*(at for at in range(0, len(data), len(HOLE)) if data.startswith(HOLE, at)), len(data)):
        if end > start:
            yield start, memoryview(data)[start:end]
        start = end + len(HOLE)


def _linked(earlier: str, piece: str) -> bool:
    with contextlib.suppress(OSError):
        os.link(earlier, piece)
        return True
    return False


def split(image: str, place: str, earlier: str | None = None) -> None:
    """Prints the bytes that the pieces take, and those of the shared ones."""
    total = shared = 0
    os.mkdir(f"{place}/pieces")
    with open(image, "rb", buffering=0) as source:
        index = [str(os.fstat(source.fileno()).st_size)]
        for offset, data in _read(source.fileno()):
            name = _name(offset, data)
            path = f"{place}/pieces/{name}"
            if not (linked := earlier and _linked(f"{earlier}/pieces/{name}", path)):
                if not (runs := list(_runs(data))):
                    continue
                with open(path, "xb") as piece:
                    for start, run in runs:
                        piece.seek(start)
                        piece.write(run)
                    piece.truncate(len(data))
            index.append(name)
            size = os.stat(path).st_blocks * 512
            total, shared = total + size, shared + (size if linked else 0)
    with open(f"{place}/index", "x") as file:
        file.write("\n".join([*index, "end"]))
    print(total, shared)


def join(place: str, image: str) -> None:
    with open(f"{place}/index") as index:
        size, *names, end = index.read().split()
    if end != "end":
        raise ValueError(end)
    with open(image, "xb") as target:
        target.truncate(int(size))
        for name in names:
            offset = int(name.partition("-")[0])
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
        (split if sys.argv[1] == "split" else join)(*sys.argv[2:])
    except OSError as error:
        sys.exit(error.strerror)
    except ValueError:
        sys.exit("the checkpoint is damaged")
