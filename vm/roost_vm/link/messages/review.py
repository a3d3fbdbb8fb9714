"""What the host asks of `python -m roost_harness.review`, about the repository that a conversation works in."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

REFUSED = 3
"""The exit status with which the answer is a `Refusal`."""
MAX_FILES = 500
MAX_REFUSAL_CHARS = 4000


class Refusal(Struct, frozen=True):
    code: str
    message: Annotated[str, Meta(max_length=MAX_REFUSAL_CHARS)]


class SeenFile(Struct, frozen=True, forbid_unknown_fields=True):
    path: str
    version: str | None = None
    """From the diff against `head`. If the file has changed since, the answer is 409."""


class CommitSummary(Struct, frozen=True):
    id: str
    subject: str
    body: str


class Branch(Struct, frozen=True):
    """Where the working tree stands, as far as the machine knows. Looking fetches nothing."""

    name: str
    """Empty when no branch is checked out."""
    head: str
    """The last commit's id. Empty before the first."""
    default: str
    """The remote's default branch, if it is known."""
    author: str
    """Who commits. Empty if git has no name or email."""
    remote: str
    """The address that a push goes to, without any login. Empty if there is none."""
    upstream: str
    """The address of the remote named `upstream`, which takes a fork's pull requests."""
    pushed: bool
    """The remote has this branch, with `head` in it."""
    unpushed: int
    """How many commits the remote has on none of its branches."""
    commits: list[CommitSummary]
    """The latest of those that the default branch lacks, newest first."""
    version: str
    """Of `name`, `head` and `remote` together."""


class Look(Struct, frozen=True, tag="look"):
    pass


class StartBranch(Struct, frozen=True, tag="branch"):
    name: str


class Discard(Struct, frozen=True, tag="discard"):
    files: list[SeenFile]


class Commit(Struct, frozen=True, tag="commit"):
    message: str
    files: list[SeenFile]
    branch: str | None


class Push(Struct, frozen=True, tag="push"):
    version: str | None


Step: TypeAlias = Look | StartBranch | Discard | Commit | Push
"""Each is answered with the `Branch` as it is afterwards."""
