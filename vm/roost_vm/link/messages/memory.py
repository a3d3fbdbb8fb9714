"""Saving memory on the host, and getting it back. It travels as git bundles of `main`."""

from typing import Annotated

import msgspec

from roost_vm.link.services import Request

MAX_ERROR_CHARS = 500
CommitId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]


class AskHead(Request, tag="memory.head"):
    """The reply is the saved commit's id, or null if nothing is saved."""


class FetchBundle(Request, tag="memory.fetch"):
    """The stream carries the saved bundle, whose history includes every head that the host has named."""


class PushBundle(Request, tag="memory.push"):
    """Write a bundle of `size` bytes. The reply, true, means that it is stored for good."""

    head: CommitId
    size: Annotated[int, msgspec.Meta(gt=0)]
    base: CommitId | None = None
    """The saved head, if the bundle has only what follows it."""


def bundle_header(head: str, base: str | None) -> bytes:
    """What comes before the pack."""
    needed = f"-{base}\n" if base else ""
    return f"# v2 git bundle\n{needed}{head} refs/heads/main\n\n".encode()


class AskSpace(Request, tag="memory.space"):
    """The reply is the limit of a bundle in MiB, and how many bytes of that the saved one leaves free."""


class ReportSaving(Request, tag="memory.report"):
    error: Annotated[str, msgspec.Meta(max_length=MAX_ERROR_CHARS)] | None
    """What is not saved and why, or None if everything is."""


# The host asks the rest by running `memory serve`, with one `Query` as its input and the answer as its output.

MAX_NOTE_BYTES = 512 * 1024
MAX_SUMMARY_INPUT_CHARS = 200_000
Level = Annotated[str, msgspec.Meta(pattern=r"^(hourly|daily|weekly|monthly)\Z")]
Period = Annotated[str, msgspec.Meta(pattern=r"^[0-9TW-]{7,13}\Z")]


class NoteEntry(msgspec.Struct):
    path: str
    title: str


class NoteListing(msgspec.Struct):
    folders: dict[str, int]
    """Each folder directly below, and how many notes it holds in all."""
    notes: list[NoteEntry]


class NoteView(msgspec.Struct):
    path: str
    title: str
    text: str
    body: str
    """The text without its front matter."""
    version: str
    """Changes whenever the file does."""
    links: dict[str, str | None]
    """Each id that it links to, and the path where that leads."""
    backlinks: list[NoteEntry]


class Hit(msgspec.Struct):
    path: str
    title: str
    line: int
    excerpt: str


class MemoryCommit(msgspec.Struct):
    commit: str
    at: float
    author: str
    message: str


class SummaryJob(msgspec.Struct):
    level: Level
    period: Period
    sources: list[str]
    text: Annotated[str, msgspec.Meta(max_length=MAX_SUMMARY_INPUT_CHARS)]


class ListFolder(msgspec.Struct, tag="list"):
    """Answered with a `NoteListing`."""

    folder: str


class ReadNote(msgspec.Struct, tag="read"):
    """Answered with a `NoteView`."""

    path: str


class SaveNote(msgspec.Struct, tag="save"):
    path: str
    text: str | None
    """None deletes the note."""
    version: str | None
    """The version that was edited, or None for a new note."""
    author: str


class Search(msgspec.Struct, tag="search"):
    """Answered with a list of `Hit`."""

    words: str


class ListChanges(msgspec.Struct, tag="history"):
    """Answered with a list of `MemoryCommit`, newest first."""

    path: str | None
    skip: int


class ShowChange(msgspec.Struct, tag="show"):
    """Answered with the text of a patch."""

    commit: CommitId


class Revert(msgspec.Struct, tag="revert"):
    """Undo a commit or, given a path, put that note back as it was in the commit."""

    commit: CommitId
    path: str | None
    author: str


class Mail(msgspec.Struct, tag="mail"):
    thread_id: str
    message_id: str
    subject: str
    at: float
    text: str


class AskSummaryJob(msgspec.Struct, tag="due"):
    """Answered with a `SummaryJob`, or null when the timeline is up to date."""

    now: float
    time_zone: str


class Summary(msgspec.Struct, tag="summary"):
    level: Level
    period: Period
    sources: list[str]
    text: str


class Deleted(msgspec.Struct):
    id: str
    created_at: float
    deleted_at: float


class Forget(msgspec.Struct, tag="forget"):
    """Answered with the id of a commit that has none of them."""

    conversations: list[Deleted]


Query = (
    ListFolder
    | ReadNote
    | SaveNote
    | Search
    | ListChanges
    | ShowChange
    | Revert
    | Mail
    | AskSummaryJob
    | Summary
    | Forget
)


REFUSED = 3


class Refusal(msgspec.Struct):
    """The output of a `memory serve` that exits with `REFUSED`."""

    code: str
    message: str
