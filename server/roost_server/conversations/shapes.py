"""The bodies and answers of the chat API."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link.messages.agent_chat import ClientId
from roost_vm.link.messages.agent_events import OWN_AGENT, Delta, Entry, Label, Mode, Name, Repository, Sentence

Placement: TypeAlias = Literal["guest", "host"]
MachinePath: TypeAlias = Annotated[str, Meta(min_length=1, max_length=4096)]


class Body(Struct, forbid_unknown_fields=True, frozen=True):
    pass


class NewConversation(Body, frozen=True):
    id: ClientId | None = None
    title: Annotated[str, Meta(max_length=200)] = ""
    mode: Mode | None = None
    model: Name | None = None
    directory: MachinePath = "~"
    repository: Repository | None = None
    agent: Name | None = None


class ConversationChange(Body, frozen=True):
    title: Name | None = None
    agent: Name | None = None
    choices: dict[Name, Name] = {}
    """Values for some of the agent's options, by their ids. They hold from the next turn."""
    mode: Mode | None = None
    model: Name | None = None


class NewMessage(Body, frozen=True):
    text: str
    id: ClientId | None = None
    attachments: Annotated[list[MachinePath], Meta(max_length=20)] = []
    mode: Mode | None = None
    """The one that the sender saw. If it is stricter than the conversation's, it becomes the conversation's."""
    nudge: bool = False


class Page(Struct, frozen=True):
    entries: list[Entry]
    more: bool
    live: list[Delta]


class Answer(Body, frozen=True):
    allow: bool
    always: bool = False
    answer: Sentence = ""


class NewRule(Body, frozen=True):
    kind: Literal["tool", "host", "action"]
    subject: Name
    pattern: Sentence = "*"


class Rule(Struct, frozen=True):
    id: str
    kind: str
    subject: str
    pattern: str
    created_at: float


class Agent(Struct, frozen=True):
    """One that can answer in a conversation."""

    name: str
    title: str
    command: list[str]
    """Empty for roost's own, and for one that roost installed."""
    added: bool
    """The user added it, and can remove it."""
    default: bool


class NewAgent(Body, frozen=True):
    name: Name
    command: Annotated[list[str], Meta(min_length=1)]
    asking_mode: Label = ""
    """The agent's own mode in which it asks before it acts, if it does not start in that."""


class AgentPreferences(Struct, frozen=True):
    placement: Placement
    mode: Mode
    model: str
    max_steps: int
    max_tokens: int
    models: list[str]
    agent: str = OWN_AGENT
    """The one that new conversations get."""
    version: str = ""


class PreferencesChange(Body, frozen=True):
    placement: Placement | None = None
    mode: Mode | None = None
    model: Name | None = None
    max_steps: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=1_000_000_000)] | None = None
    agent: Name | None = None
    version: str | None = None


class Failures(Struct, frozen=True):
    """How often one thing went wrong for one user."""

    user_id: str
    user_name: str
    cause: str
    description: str
    count: int
    last_at: float
