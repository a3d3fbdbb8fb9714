"""Listing a folder in pages. These calls block, and run in the helper process."""

import contextlib
import os
import threading
from bisect import bisect_right
from typing import NamedTuple

import msgspec

from roost_vm.guest.files.disk import describe, explained, locate, shown
from roost_vm.link.messages.files import MAX_ENTRIES, FileListing, ListFolder

PAGE_BYTES = 200_000  # A listing of long names is cut here, to fit in one record of the link.
MAX_UNFINISHED = 8
MAX_READINGS = 4
"""A folder that changes between pages is read again, this many times in one listing. Later new names may be missed."""


class _Reading(NamedTuple):
    names: list[tuple[str, str]]
    """Each as it is shown and as it is on disk, in order."""
    stamp: tuple[int, int]
    number: int


class Lister:
    """Keeps a folder's names from one page to the next, so that all the pages together cost one reading."""

    def __init__(self) -> None:
        self._unfinished: list[tuple[tuple[str, str], _Reading]] = []
        self._lock = threading.Lock()

    def page(self, request: ListFolder) -> FileListing:
        with explained(path := locate(request.path)):
            reading = _current(path, self._take(path, request.after))
        listing = FileListing(shown(path), shown(locate("~")), [])
        room = PAGE_BYTES
        for index in range(bisect_right(reading.names, request.after, key=lambda name: name[0]), len(reading.names)):
            if room <= 0 or len(listing.entries) == MAX_ENTRIES:
                listing.next = listing.entries[-1].name
                with self._lock:
                    self._unfinished = [*self._unfinished, ((path, listing.next), reading)][-MAX_UNFINISHED:]
                break
            with explained(path), contextlib.suppress(FileNotFoundError):  # It may have gone since it was listed.
                listing.entries.append(describe(os.path.join(path, reading.names[index][1])).entry)
                room -= len(msgspec.json.encode(listing.entries[-1]))
        return listing

    def _take(self, path: str, after: str) -> _Reading | None:
        with self._lock:
            for index in reversed(range(len(self._unfinished))):
                if self._unfinished[index][0] == (path, after):
                    return self._unfinished.pop(index)[1]
        return None


def _current(path: str, earlier: _Reading | None) -> _Reading:
    status = os.stat(path)
    stamp = (status.st_ino, status.st_mtime_ns)
    if earlier and (earlier.stamp == stamp or earlier.number == MAX_READINGS):
        return earlier
    return _Reading(
        sorted((shown(name), name) for name in os.listdir(path)), stamp, earlier.number + 1 if earlier else 1
    )
