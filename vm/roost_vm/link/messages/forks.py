"""What `roost_harness.forks` prints about a conversation's fork. Paths are below the home folder."""

from typing import Literal

from msgspec import Struct

MAX_LISTED = 200


class ForkChange(Struct, frozen=True):
    path: str
    """A folder that came or went whole is one change, and ends with a slash."""
    kind: Literal["added", "changed", "deleted"]


class ForkWork(Struct, frozen=True):
    changes: list[ForkChange]
    change_count: int
    """It may be more than are listed."""
    commits: int
    left_out: list[str]
    """What has changed too, and a merge does not bring: hidden files at the top, and what git ignores."""
    version: str


class ForkMerge(Struct, frozen=True):
    merged: bool
    """If not, there were conflicts, and nothing was changed."""
    conflicts: list[str]
    notes: list[str]
    """Where the commits went."""


def summary(work: ForkWork) -> str:
    """Empty if nothing was done."""
    names = [*(change.path for change in work.changes), *work.left_out]
    more = work.change_count + len(work.left_out) - 3
    files = f"changes to {', '.join(names[:3])}{f' and {more} more' if more > 0 else ''}" if names else ""
    commits = f"{work.commits} commit{'s' * (work.commits != 1)}" if work.commits else ""
    return " and ".join(filter(None, (commits, files)))
