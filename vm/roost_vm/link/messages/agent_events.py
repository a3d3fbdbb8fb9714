"""The events of a conversation's log, which is its only transcript, and the live deltas between them."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

EVENT_FORMAT = 1
OWN_AGENT = "roost"
"""The name of roost's own agent. Every other one speaks the Agent Client Protocol."""
MAX_LISTED = 500
MAX_OPTIONS = 16

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=200)]
Sentence: TypeAlias = Annotated[str, Meta(max_length=4000)]
Label: TypeAlias = Annotated[str, Meta(max_length=200)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=1_000_000_000)]
Block: TypeAlias = dict[str, Any]
"""A content block of the Messages API. It stays untyped because it must be replayed exactly as it came."""

Mode: TypeAlias = Literal["ask", "edits", "auto"]
Source: TypeAlias = Literal["user", "schedule", "webhook", "agent"]
TurnOutcome: TypeAlias = Literal["done", "stopped", "failed", "limit", "refused"]
ImageType: TypeAlias = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
ToolOutcome: TypeAlias = Literal["ok", "error", "denied", "stopped", "unknown"]


class Usage(Struct, frozen=True):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0

    @property
    def context_tokens(self) -> int:
        """The size of the request and its reply together."""
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.output_tokens

    @property
    def spent_tokens(self) -> int:
        """What counts against a spend limit. A token read from the cache costs a tenth."""
        return self.input_tokens + self.cache_write_tokens + self.output_tokens + self.cache_read_tokens // 10


class Image(Struct, frozen=True):
    media_type: ImageType
    data: str
    """Base64."""


class Todo(Struct, frozen=True):
    text: Sentence
    status: Literal["pending", "active", "done"] = "pending"


class BaseEvent(Struct, tag_field="type", frozen=True):
    pass


class Message(BaseEvent, tag="message", frozen=True):
    """Something was said to the agent. It waits until a `Delivered` names it."""

    id: str
    text: str
    attachments: list[str] = []
    source: Source = "user"
    nudge: bool = False
    """The user tapped a button to go on, and the text is the client's words for that."""
    pull: bool = False
    """The conversation's clone is to be brought up to date first."""


class TurnStarted(BaseEvent, tag="turn_started", frozen=True):
    pass


class Briefed(BaseEvent, tag="briefed", frozen=True):
    """The system prompt and the tools, fixed from here on."""

    system: str
    tools: list[Block]


class Delivered(BaseEvent, tag="delivered", frozen=True):
    """These messages enter the model's history here, with the images attached to them and a note from roost."""

    message_ids: list[Name]
    images: list[Image] = []
    note: str = ""


class Reply(BaseEvent, tag="reply", frozen=True):
    """One complete answer of the model: text, thinking and tool calls."""

    content: list[Block]
    stop_reason: Name
    model: Name
    usage: Usage = Usage()


class ToolStarted(BaseEvent, tag="tool_started", frozen=True):
    """Committed before the call runs, so that no call ever runs twice."""

    call_id: Name
    name: Name


class ToolFinished(BaseEvent, tag="tool_finished", frozen=True):
    call_id: Name
    outcome: ToolOutcome
    output: str
    images: list[Image] = []


class TodosChanged(BaseEvent, tag="todos", frozen=True):
    items: list[Todo]


class Asked(BaseEvent, tag="asked", frozen=True):
    """An approval or a question was put to the user."""

    approval_id: str
    call_id: str | None
    title: str


class Answered(BaseEvent, tag="answered", frozen=True):
    approval_id: str
    state: Literal["allowed", "denied", "withdrawn"]
    answer: str = ""


class TaskStarted(BaseEvent, tag="task_started", frozen=True):
    """The agent started a task agent, which has a conversation of its own."""

    conversation_id: str
    title: str


class Retrying(BaseEvent, tag="retrying", frozen=True):
    """A request failed and is tried again after a pause. The live text so far is void."""

    reason: Sentence
    attempt: Count
    attempts: Count
    delay_seconds: float


class Compacted(BaseEvent, tag="compacted", frozen=True):
    """From here on the model sees this summary in place of everything before."""

    summary: str
    usage: Usage = Usage()


class Prepared(BaseEvent, tag="prepared", frozen=True):
    """The conversation's repository is cloned, or its set-up has ended."""

    directory: Sentence
    output: str
    setup: Literal["ok", "running", "failed"] = "ok"
    """After `running` comes another of these, unless the turn is stopped: that skips the set-up."""


class AgentChanged(BaseEvent, tag="agent_changed", frozen=True):
    """Another agent answers from here on. Of all before, it is told only the last of what was said."""

    agent: str


class SessionOpened(BaseEvent, tag="session_opened", frozen=True):
    """The agent began a session, and may be able to load it again by this id."""

    session_id: Annotated[str, Meta(min_length=1, max_length=1000)]


class SlashCommand(Struct, frozen=True):
    name: Name
    description: Label = ""
    hint: Label = ""
    """What may follow the name."""


class Choice(Struct, frozen=True):
    value: Name
    name: Label
    description: Label = ""


class AgentOption(Struct, frozen=True):
    id: Name
    name: Label
    category: Label
    """`mode`, `model`, `thought_level`, or anything else."""
    value: Label
    choices: Annotated[list[Choice], Meta(max_length=MAX_LISTED)]


class Offered(BaseEvent, tag="offered", frozen=True):
    """All that the agent lets its user choose now."""

    commands: Annotated[list[SlashCommand], Meta(max_length=MAX_LISTED)] = []
    options: Annotated[list[AgentOption], Meta(max_length=MAX_OPTIONS)] = []


class ContextUsed(BaseEvent, tag="context_used", frozen=True):
    tokens: Count
    limit: Count


class ToolChanged(BaseEvent, tag="tool_changed", frozen=True):
    """The agent has said more about a call. This replaces the name and the input in its `tool_use` block."""

    call_id: Name
    name: Name
    input: dict[str, Any]


class Pictured(BaseEvent, tag="pictured", frozen=True):
    """Images in the agent's answer."""

    images: list[Image]


class Noted(BaseEvent, tag="noted", frozen=True):
    """Something that the user should know about the agent."""

    text: Sentence


class Rewound(BaseEvent, tag="rewound", frozen=True):
    """The conversation goes on from the entry `kept_seq`. Those in between stay in the log, set aside."""

    kept_seq: int
    quoted: str
    """The start of the message that it went back to just before."""
    files: int
    """How many files went back."""
    undo: bool = False
    """It went back to just before an earlier rewind."""


class Forked(BaseEvent, tag="forked", frozen=True):
    """All before this is a copy from another conversation."""

    conversation_id: str
    title: str


class TurnEnded(BaseEvent, tag="turn_ended", frozen=True):
    outcome: TurnOutcome
    detail: Sentence = ""
    """Why, as a sentence, unless the outcome is `done`."""
    partial_text: str = ""
    """What the model had said of a reply that was cut short."""
    more: bool = False
    """Another turn starts at once, for the messages that came too late for this one."""
    cause: Annotated[str, Meta(max_length=100)] = ""
    """The code of the error that made it fail."""


HarnessEvent: TypeAlias = (
    Briefed
    | Delivered
    | Reply
    | ToolStarted
    | ToolFinished
    | TodosChanged
    | Retrying
    | Compacted
    | Prepared
    | SessionOpened
    | Offered
    | ContextUsed
    | ToolChanged
    | Pictured
    | Noted
    | TurnEnded
)
"""What the agent loop may write. Only the host writes the others."""

Event: TypeAlias = (
    HarnessEvent | Message | TurnStarted | Asked | Answered | TaskStarted | AgentChanged | Rewound | Forked
)

COMPLETING = (Reply, ToolFinished, Retrying, Prepared, Compacted, TurnEnded)
"""The events that replace the live text."""


class Entry(Struct, frozen=True):
    """An event at its place in the log. `seq` counts from 1 without gaps; `at` is in epoch seconds."""

    seq: int
    at: float
    event: Event


class Delta(Struct, frozen=True):
    """Text that is still arriving. It is never stored: the event that completes it replaces it."""

    kind: Literal["text", "thinking", "output"]
    text: str
    offset: int = 0
    """How many UTF-16 code units of this kind came before. The host fills it in."""
    call_id: Name | None = None
    """The tool call that an `output` belongs to."""


class Worktree(Struct, frozen=True):
    """A task agent's own checkout of a repository."""

    name: Name
    source: Sentence
    """The folder that it stands in for."""
    root: Sentence
    directory: Sentence
    """Where the task works: what `source` is to its repository, this is to `root`."""


class Repository(Struct, frozen=True, forbid_unknown_fields=True):
    url: Annotated[str, Meta(min_length=1, max_length=1000)]
    """An HTTPS or SSH address, or `owner/name` on GitHub."""
    branch: Annotated[str, Meta(max_length=200)] = ""
    """Checked out if it exists and created if not. Empty means the default branch."""
    setup: Sentence = ""
    """A shell command to run after cloning. Empty means the repository's `.roost/setup`, if it has one."""
