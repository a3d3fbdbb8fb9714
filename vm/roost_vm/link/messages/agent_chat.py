"""Conversations as their clients see them, and the services through which the `agent` command is one."""

import hashlib
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link import Request
from roost_vm.link.messages.agent_events import OWN_AGENT, Delta, Entry, Mode, Repository, Sentence, TurnOutcome
from roost_vm.link.messages.agent_workspace import FileChange

State: TypeAlias = Literal["idle", "working", "waiting"]
ApprovalKind: TypeAlias = Literal["tool", "question", "host", "action"]
ApprovalState: TypeAlias = Literal["pending", "allowed", "denied", "withdrawn"]
ClientId: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]


class Conversation(Struct, frozen=True):
    id: str
    title: str
    state: State
    mode: Mode
    model: str
    machine_id: str | None
    parent_id: str | None
    directory: str
    repository: Repository | None
    outcome: TurnOutcome | None
    last_seq: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    created_at: float
    updated_at: float
    agent: str = OWN_AGENT
    context_tokens: int = 0
    context_limit: int = 0
    """How many tokens the context holds at most, or 0 if that is not known."""


class Receipt(Struct, frozen=True):
    conversation_id: str
    message_id: str
    seq: int


class Approval(Struct, frozen=True):
    id: str
    kind: ApprovalKind
    subject: str
    title: str
    arguments: dict[str, Any]
    options: list[str]
    rule: str | None
    conversation_id: str | None
    call_id: str | None
    state: ApprovalState
    answer: str
    created_at: float
    decided_at: float | None
    reason: str = ""
    """What settled it, if that was not an answer to it."""
    change: FileChange | None = None


class NewEntry(Struct, tag="chat.entry", frozen=True):
    conversation_id: str
    entry: Entry


class NewDelta(Struct, tag="chat.delta", frozen=True):
    conversation_id: str
    delta: Delta


Update: TypeAlias = NewEntry | NewDelta


class ListConversations(Request, tag="agent.chat.list"):
    """Answered with a list of `Conversation`, last active first."""


class Say(Request, tag="agent.chat.say"):
    """The text follows as one record. Answered with `Receipt`. A new conversation starts in `directory`."""

    conversation_id: ClientId
    message_id: ClientId
    directory: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    sender: ClientId | None = None
    """The conversation whose agent runs the command. The message asks for no less approval than that does."""


class Follow(Request, tag="agent.chat.follow"):
    """A stream of `Update`."""

    conversation_id: ClientId
    after: Annotated[int, Meta(ge=0, le=1 << 62)]


class Stop(Request, tag="agent.chat.stop"):
    conversation_id: ClientId


class Decide(Request, tag="agent.chat.decide"):
    """Only for questions and tool calls, and only from the client whose message began the turn.

    What guards the world outside the machine is never decided inside it.
    """

    approval_id: ClientId
    allow: bool
    answer: Sentence = ""
    client_key: ClientId | None = None
    """What the client made its messages' ids with. It shows it to nobody else."""


def signed_id(client_key: str, nonce: str) -> str:
    """An id for a message, which only the holder of the key can later show to be its own."""
    return f"{nonce}-{hashlib.sha256(f'{nonce}-{client_key}'.encode()).hexdigest()[:32]}"


class ShowApproval(Request, tag="agent.chat.approval"):
    """Answered with `Approval`."""

    approval_id: ClientId
