"""The bodies and answers of searching, rewinding and forking."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from roost_server.conversations.shapes import Body, MachinePath
from roost_vm.link.messages.agent_chat import ClientId, Conversation
from roost_vm.link.messages.agent_events import Message, Source
from roost_vm.link.messages.agent_marks import MAX_LISTED_FILES, FileStep

Seq: TypeAlias = Annotated[int, Meta(ge=1, le=1 << 53)]


class SearchHit(Struct, frozen=True):
    """A message or an answer that has what was searched for."""

    conversation_id: str
    title: str
    seq: int
    at: float
    speaker: Source
    before: str
    match: str
    after: str
    """These three are a short stretch of it, around the longest word of the search."""
    set_aside: bool
    """By a rewind."""


class SearchResults(Struct, frozen=True):
    titled: list[Conversation]
    """Those whose title has the words. Only the first page has them."""
    hits: list[SearchHit]
    more: int | None
    """Give it as `before` to get the next page."""


class NewFork(Body, frozen=True):
    before: Seq | None = None
    """The message to leave out, with all after it."""
    id: ClientId | None = None
    title: Annotated[str, Meta(max_length=200)] = ""


class Rewind(Body, frozen=True):
    to: Seq | None = None
    """The message to go back to just before, by default the last. Naming a rewind undoes that."""
    files: bool = True
    spare: Annotated[list[MachinePath], Meta(max_length=MAX_LISTED_FILES)] = []
    """Files and folders to leave as they are, from the conversation's folder."""
    version: str | None = None
    """Of the plan that the user saw."""


class RewindPlan(Struct, frozen=True):
    to: int
    message: Message | None
    """None for an undo."""
    messages_set_aside: int
    messages_brought_back: int
    directory: str
    files: list[FileStep]
    total_files: int
    """More than are listed, if very many change."""
    blocked: list[str]
    """These cannot come back, since something that a rewind does not cover is in their place."""
    files_problem: str
    """Why the files cannot go back."""
    version: str
