"""Finds the files of a folder that are as an earlier copy has them, and links that copy's into a new one.

    disk/    the copy, which `cp --update` then completes. It shares no file with the folder itself
    index    a digest of the path, inode and ctime that each file had in the folder

A program can set a file's size and mtime back, but not its ctime. Losing the index costs space and nothing else.
Nothing may write to the folder meanwhile. This is a program, since a container's files are not the server's to read.

Usage: python unchanged.py FOLDER PLACE [EARLIER_PLACE]
"""

import contextlib
import os
import sys
from collections.abc import Iterator

from xxhash import xxh3_128_digest

DIGEST_BYTES = 16


def _files(folder: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
    """What is left out here, `cp` copies or complains of."""
    waiting = [b""]
    while waiting:
        inner = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(folder + inner) as entries:
            for entry in entries:
                path = inner + b"/" + entry.name
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(path)
                elif entry.is_file(follow_symlinks=False):
                    yield path, entry.stat(follow_symlinks=False)


def _known(place: bytes) -> set[bytes]:
    with contextlib.suppress(OSError), open(place + b"/index", "rb") as index:
        return set(iter(lambda: index.read(DIGEST_BYTES), b""))
    return set()


def _link(earlier: bytes, new: bytes) -> bool:
    with contextlib.suppress(OSError):
        try:
            os.link(earlier, new, follow_symlinks=False)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(new))
            os.link(earlier, new, follow_symlinks=False)
        return True
    return False


def main(folder: bytes, place: bytes, earlier: bytes = b"") -> None:
    """Prints the bytes that the files take, and those of the shared ones."""
    known, total, shared = _known(earlier) if earlier else set(), 0, 0
    with open(place + b"/index", "wb") as index:
        for path, found in _files(folder):
            digest = xxh3_128_digest(b"%d %d %s" % (found.st_ino, found.st_ctime_ns, path))
            if found.st_ctime_ns % 10**9:  # A file system that keeps whole seconds can hide a change.
                index.write(digest)
            total += (size := found.st_blocks * 512 // found.st_nlink)
            if digest in known and _link(earlier + b"/disk" + path, place + b"/disk" + path):
                shared += size
    print(total, shared)


if __name__ == "__main__":
    sys.setrecursionlimit(4096)  # For `makedirs`. No path is deeper.
    try:
        main(*map(os.fsencode, sys.argv[1:]))
    except OSError as error:
        sys.exit(error.strerror)
