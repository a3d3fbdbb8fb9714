"""How the host and a machine's harness run a turn, and what the `agent` command asks of the host.

The harness's daemon opens `AttachHarness`, and that stream then carries a link of its own. On the inner link the
host opens one `RunTurn` or `AttendTurn` stream for each running turn, and one `UseWorkspace` stream for each operation.
"""

import hashlib
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from roost_vm.link import Request
from roost_vm.link.messages.agent_events import Delta, Entry, HarnessEvent, Name, Repository, Sentence, Worktree
from roost_vm.link.messages.agent_workspace import FileChange
from roost_vm.link.messages.providers import Api

MAX_MESSAGE_BYTES = 8 << 20
"""The largest message on the inner link, and so the largest event: room for one image of the largest size."""
NOT_ALLOWED = "The user did not allow this."
"""How the ruling on a denied call starts. The user's reason follows."""


class AttachHarness(Request, tag="agent.attach"):
    pass


class SetEnvironment(Request, tag="agent.environment"):
    """What init gives a new program now. Tokens and placeholders come and go while the daemon lives."""

    variables: dict[str, str]


class LoadModel(Request, tag="agent.load"):
    """Import the model's SDK now, since a turn is likely to come."""

    api: Api = "anthropic"


class UseWorkspace(Request, tag="agent.workspace"):
    """One `agent_workspace.Operation` follows on the stream, and then its answer."""


class Assignment(Struct, frozen=True):
    """Everything the loop needs to know about a conversation that is not in its log."""

    conversation_id: str
    key: str
    """Unlike the id, which a client chooses, this is never used again for another conversation."""
    role: Literal["main", "task"]
    model: str
    directory: str
    repository: Repository | None = None
    time_zone: str = "UTC"
    thinking: bool = True
    max_steps: int = 200
    max_tokens: int = 5_000_000
    reply_tokens: int = 32_000
    compact_tokens: int = 150_000
    retry_seconds: float = 1
    model_seq: int = 0
    """The replies up to here in the log came from another model."""
    worktree: Worktree | None = None


class RunTurn(Request, tag="agent.turn"):
    """A stream of `TranscriptRequest` from the harness, which ends it once the turn is over or has to wait.

    The stream is the only way to the conversation's log, and the host cancels the loop by closing it.
    """

    assignment: Assignment


class RunTurnAt(RunTurn, tag="agent.turn-at"):
    """The same, at a provider that is not the built-in one.

    It is a service of its own, since a harness that ignored these fields would send the conversation elsewhere.
    """

    provider: str
    api: Api


class AgentProgram(Struct, frozen=True):
    """How to start an agent that speaks the Agent Client Protocol on its standard input and output."""

    title: str
    command: list[str]
    environment: dict[str, str | None] = {}
    """Over what a terminal has. None takes a variable away."""
    asking_mode: str = ""
    """The agent's own mode in which it asks before it acts. Each turn starts in it, unless the user chose another."""
    title_is_command: bool = False
    """It gives a command whole as its call's title, and no input."""


class AttendTurn(Request, tag="agent.attend"):
    """As `RunTurn`, for an agent that the user brings. That is a live process, so its turn goes on without the stream.

    The next stream for the same `turn_seq` gets what it has reported meanwhile. `KillJobs` is what cancels it.
    """

    assignment: Assignment
    program: AgentProgram
    turn_seq: int
    prompted: bool
    """The turn's messages were delivered, so they must not be sent again."""
    session_id: str | None = None
    choices: dict[str, str] = {}
    """What the user chose, by the id of the agent's option."""
    silent_seconds: float = 600


class HasNews(Request, tag="agent.news"):
    """Asks the host to attend a turn that waits for the user, because its agent has reported more."""

    key: Name


class Consultation(Struct, frozen=True):
    """Something about a tool call that the host decides. The same `key` always gets the same decision."""

    key: Name
    call_id: Name


class Permit(Consultation, tag="permit", frozen=True):
    tool: Name
    effect: Literal["edit", "run"]
    arguments: dict[str, Any]
    can_preview: bool = False
    """The loop knows the ruling `preview`."""
    change: FileChange | None = None
    title: Sentence = ""
    """For the card, where the tool's name and input do not make one."""
    must_ask: bool = False
    """Neither a mode nor a rule may allow it."""


class Question(Consultation, tag="question", frozen=True):
    question: Sentence
    options: Annotated[list[Name], Meta(max_length=10)]


class StartTask(Consultation, tag="start_task", frozen=True):
    title: Name
    prompt: str
    worktree: Worktree | None = None


class MessageTask(Consultation, tag="message_task", frozen=True):
    task_id: Name
    text: str


class CollectTask(Consultation, tag="collect_task", frozen=True):
    task_id: Name


AnyConsultation: TypeAlias = Permit | Question | StartTask | MessageTask | CollectTask


class Ruling(Struct, frozen=True):
    state: Literal["granted", "refused", "pending", "preview"]
    """`preview` wants the same `Permit` again with its `change`, which is worked out only when it matters."""
    text: str = ""
    worktree: Worktree | None = None
    """Of a task that has ended and is being collected."""


def derived_id(conversation_key: str, call_key: str) -> str:
    """The same for each try of one call, so that a repeat finds what the first try made."""
    return hashlib.sha256(f"{conversation_key}/{call_key}".encode()).hexdigest()[:12]


class ReadLog(Struct, tag="read", frozen=True):
    """Answered with `LogPage`."""

    after: Annotated[int, Meta(ge=0, le=1 << 62)]


class LogPage(Struct, frozen=True):
    entries: list[Entry]


class Append(Struct, tag="append", frozen=True):
    """Answered with `Appended`, once the event is committed."""

    event: HarnessEvent


class Appended(Struct, frozen=True):
    seq: int
    at: float


class Show(Struct, tag="show", frozen=True):
    """Not answered."""

    delta: Delta


TranscriptRequest: TypeAlias = ReadLog | Append | Show | AnyConsultation
"""A consultation is answered with a `Ruling`."""
