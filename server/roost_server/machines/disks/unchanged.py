"""Finds the files of a folder that are as an earlier copy has them, and links that copy's into a new one.

    disk/    the copy, which `cp --update` then completes. It shares no file with the folder itself
    index    a digest of the path, inode and ctime that each file had in the folder

A program can set a file's size and mtime back, but not its ctime. Losing the index costs space and nothing else.
This is a program, since a container's files are not the server's to read.

Linking takes longest, so `ahead` links every file while the folder is still in use, and notes what it did in `ahead`.
`sift` then takes out those that have changed. Nothing may write to the folder during that.

Usage: python unchanged.py ahead PLACE EARLIER_PLACE | sift FOLDER PLACE [EARLIER_PLACE]
"""

import contextlib
import marshal
import os
import sys
from collections.abc import Iterator

from xxhash import xxh3_128_digest

DIGEST_BYTES = 16


def _files(folder: bytes) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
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
                    yield path, entry


def _known() -> set[bytes]:
    with contextlib.suppress(OSError), open("index", "rb") as index:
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
    _prune(os.path.dirname(new))
    return False


def _prune(folder: bytes) -> None:
    """Remove it and those above it while they are empty, which a place never is."""
    with contextlib.suppress(OSError):
        os.removedirs(folder)


def _link_all(place: bytes, earlier: bytes) -> tuple[set[bytes], set[bytes]]:
    """The earlier copy's digests and paths. They are of one copy, even if another takes its name meanwhile."""
    try:
        os.chdir(earlier)
    except OSError:
        return set(), set()
    return _known(), {path for path, _ in _files(b"disk") if _link(b"disk" + path, place + b"/disk" + path)}


def ahead(place: bytes, earlier: bytes) -> None:
    with open(place + b"/ahead", "xb") as note:
        note.write(marshal.dumps(_link_all(place, earlier)))


def _linked(place: bytes, earlier: bytes) -> tuple[set[bytes], set[bytes]]:
    if not os.path.exists(place + b"/ahead"):
        return _link_all(place, earlier) if earlier else (set(), set())
    with open(place + b"/ahead", "rb") as note:
        known, paths = marshal.loads(note.read())
    os.unlink(note.name)
    return known, paths


def sift(folder: bytes, place: bytes, earlier: bytes = b"") -> None:
    """Prints the bytes that the files take, and those of the shared ones."""
    with open(place + b"/index", "wb") as index:
        (known, stale), total, shared = _linked(place, earlier), 0, 0
        for path, entry in _files(folder):
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            digest = xxh3_128_digest(b"%d %d %s" % (found.st_ino, found.st_ctime_ns, path))
            if found.st_ctime_ns % 10**9:  # A file system that keeps whole seconds can hide a change.
                index.write(digest)
            total += (size := found.st_blocks * 512 // found.st_nlink)
            if digest in known and path in stale:
                stale.remove(path)
                shared += size
    for path in stale:
        os.unlink(file := place + b"/disk" + path)
        _prune(os.path.dirname(file))
    print(total, shared)


if __name__ == "__main__":
    sys.setrecursionlimit(4096)  # For `makedirs`. No path is deeper.
    try:
        globals()[sys.argv[1]](*(os.fsencode(os.path.abspath(path)) for path in sys.argv[2:]))
    except OSError as error:
        sys.exit(error.strerror)
