"""A user's saved memory as objects. These calls block.

    memory/HEAD, memory/refs/heads/main/COMMIT.bundle     the whole bundle, in git-remote-s3's layout and under its lock
    memory/changes/NUMBER-BASE-COMMIT.bundle              what each later save added, as a bundle that needs BASE

A new whole bundle is stored before what it replaces is deleted, so a crash leaves too much and never too little.
"""

import contextlib
import io
import re
import time
from typing import IO, NamedTuple

from roost_server.store.objects import Objects
from roost_vm.errors import NotFoundError, UnavailableError

MAIN = "refs/heads/main"
BRANCH = f"memory/{MAIN}/"
CHANGES = "memory/changes/"
LOCK = f"{BRANCH}LOCK#.lock"
LOCK_SECONDS = 60
"""git-remote-s3 takes over a lock of this age, and so does roost."""
_WHOLE = re.compile(rf"{BRANCH}([0-9a-f]{{40}})\.bundle")
_CHANGE = re.compile(rf"{CHANGES}(\d{{6}})-([0-9a-f]{{40}})-([0-9a-f]{{40}})\.bundle")


class Change(NamedTuple):
    number: int
    base: str
    head: str

    @property
    def key(self) -> str:
        return f"{CHANGES}{self.number:06}-{self.base}-{self.head}.bundle"


class Saved(NamedTuple):
    whole: str
    """The head of the whole bundle."""
    changes: tuple[Change, ...] = ()

    @property
    def head(self) -> str:
        return self.changes[-1].head if self.changes else self.whole

    @property
    def is_chain(self) -> bool:
        """It is not after a crash, or after another program has replaced the whole bundle."""
        return [self.whole, *(each.head for each in self.changes)][:-1] == [each.base for each in self.changes]


def whole_key(head: str) -> str:
    return f"{BRANCH}{head}.bundle"


def read(objects: Objects) -> tuple[list[str], tuple[Change, ...]]:
    """The heads of the whole bundles, newest first, and the changes in order."""
    keys = [entry.key for entry in sorted(objects.entries("memory/"), key=lambda entry: -entry.modified)]
    changes = (Change(int(found[1]), found[2], found[3]) for found in map(_CHANGE.fullmatch, keys) if found)
    return [found[1] for found in map(_WHOLE.fullmatch, keys) if found], tuple(sorted(changes))


def replace(objects: Objects, server_id: bytes, earlier: Saved | None, head: str, bundle: IO[bytes]) -> None:
    """Make `bundle`, which contains all that was saved `earlier`, the only one."""
    _take_lock(objects, server_id)
    try:
        heads, changes = read(objects)
        if heads != ([earlier.whole] if earlier else []):
            raise UnavailableError("Another push was saved meanwhile. Run `memory sync`.")
        if changes and not earlier:  # The operator deleted their bundle, to be rid of the history.
            objects.clear(CHANGES)
        objects.put("memory/HEAD", io.BytesIO(MAIN.encode()), replace=False)
        objects.put(whole_key(head), bundle)
        if earlier and earlier.whole != head:
            objects.delete(whole_key(earlier.whole))
        if earlier and changes:
            objects.clear(CHANGES)
    finally:
        objects.delete(LOCK)


def _take_lock(objects: Objects, server_id: bytes) -> None:
    if objects.put(LOCK, io.BytesIO(server_id), replace=False):
        return
    holder = io.BytesIO()
    with contextlib.suppress(NotFoundError):
        objects.get(LOCK, holder)
    taken_at = next((entry.modified for entry in objects.entries(BRANCH) if entry.key == LOCK), 0)
    # This server pushes one at a time, so a lock of its own was left by a crash.
    if holder.getvalue() == server_id or time.time() - taken_at > LOCK_SECONDS:
        objects.delete(LOCK)
    if not objects.put(LOCK, io.BytesIO(server_id), replace=False):
        raise UnavailableError("Another program is pushing to the saved memory. The push will be tried again.")
