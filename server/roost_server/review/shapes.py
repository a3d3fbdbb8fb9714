"""What the routes of commits, pushes and pull requests take and return."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link.messages.review import MAX_FILES, SeenFile

MAX_TEXT_CHARS = 65_000
BranchName: TypeAlias = Annotated[str, Meta(min_length=1, max_length=250)]
SeenFiles: TypeAlias = Annotated[list[SeenFile], Meta(min_length=1, max_length=MAX_FILES)]
CheckState: TypeAlias = Literal["failed", "running", "passed", "skipped"]


class NewBranch(Struct, frozen=True, forbid_unknown_fields=True):
    name: BranchName


class FilesToDiscard(Struct, frozen=True, forbid_unknown_fields=True):
    files: SeenFiles


class NewCommit(Struct, frozen=True, forbid_unknown_fields=True):
    message: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]
    files: SeenFiles
    branch: str | None = None
    """The one that the sender saw. If another is checked out, the answer is 409."""


class NewPush(Struct, frozen=True, forbid_unknown_fields=True):
    version: str | None = None
    """The branch's. If it has another commit, name or remote since, the answer is 409."""


class NewPullRequest(Struct, frozen=True, forbid_unknown_fields=True):
    remote: Annotated[str, Meta(max_length=2000)]
    """The address of the repository that has the branch."""
    branch: BranchName
    title: Annotated[str, Meta(max_length=250)]
    body: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] = ""
    upstream: Annotated[str, Meta(max_length=2000)] = ""
    """The address of the repository that takes it, if `remote` is a fork of that."""
    base: BranchName | None = None
    """By default, that repository's default branch."""
    draft: bool = False
    commit: str | None = None
    """The last commit that the sender saw. If the forge's branch ends in another, the answer is 409."""


class Check(Struct, frozen=True):
    name: str
    state: CheckState
    detail: str
    url: str


class PullRequest(Struct, frozen=True):
    number: int
    title: str
    url: str
    state: Literal["open", "draft", "merged", "closed"]
    base: str
    commit: str
    """The one that the checks are of."""


class ForgeView(Struct, frozen=True):
    """What the forge has for one branch."""

    repository: str
    """The one that takes its pull requests, as `host/owner/name`."""
    default_branch: str
    pull_request: PullRequest | None
    """The open one, or else the latest."""
    checks: list[Check] = []
    """Failed ones first."""
    checks_problem: str = ""
    """Why some may be missing."""
