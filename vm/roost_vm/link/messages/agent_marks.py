"""The operations on marks. A mark is a copy, kept in the machine, of the files in a conversation's folder."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link.messages.agent_events import Count

MAX_LISTED_FILES = 1000
MarkId: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]


class MarkFiles(Struct, frozen=True, tag="marks.take"):
    """Answered with `Marked`."""

    directory: str


class Marked(Struct, frozen=True):
    mark: MarkId


class CompareFiles(Struct, frozen=True, tag="marks.compare"):
    """Work out what going back to a mark would do, and change nothing. Answered with `Comparison`."""

    directory: str
    mark: MarkId
    spare: list[str] = []
    """Files and folders to leave as they are, from `directory`."""
    keep: bool = False
    """Keep the files as they are now, as the mark `Comparison.now`."""


class FileStep(Struct, frozen=True):
    """What a rewind does to one file."""

    path: str
    action: Literal["change", "recreate", "delete"]
    added: Count
    removed: Count
    patch: str
    """A unified diff from the file as it is. Long ones are cut short."""


class Comparison(Struct, frozen=True):
    now: MarkId
    version: Annotated[str, Meta(max_length=64)]
    """Of all that differs from the mark, spared or not."""
    steps: Annotated[list[FileStep], Meta(max_length=MAX_LISTED_FILES)]
    total: Count
    blocked: Annotated[list[str], Meta(max_length=MAX_LISTED_FILES)]
    """These cannot come back, since something that no mark covers is in their place."""


class RestoreFiles(Struct, frozen=True, tag="marks.restore"):
    """Answered with `Done`, or with `ConflictError` if the `Comparison` would now have another version."""

    directory: str
    mark: MarkId
    version: str
    spare: list[str] = []


MarkOperation: TypeAlias = MarkFiles | CompareFiles | RestoreFiles
