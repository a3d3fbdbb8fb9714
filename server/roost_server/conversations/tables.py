"""Conversations, their events, approvals, rules, schedules and each user's choices."""

import time

from sqlalchemy import JSON, ForeignKey, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.accounts.grants import granting_device
from roost_server.conversations.shapes import Placement
from roost_server.store.base import Base, new_id
from roost_vm.link.messages.agent_chat import ApprovalKind, ApprovalState
from roost_vm.link.messages.agent_events import EVENT_FORMAT, OWN_AGENT, Compacted, Mode, Reply, TurnOutcome, Usage

DRAFT = "draft:"
"""The `parent_id` of a fork that is still being copied. No conversation can have this id."""


class ConversationRow(Base):
    """From `last_seq` on, the columns sum up the log, and change in the transaction that appends to it."""

    __tablename__ = "conversations"
    __table_args__ = (UniqueConstraint("user_id", "id"),)

    key: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    id: Mapped[str]
    """The name in the API. A client may choose it, so it is unique only for its user."""
    parent_id: Mapped[str | None] = mapped_column(default=None)
    machine_id: Mapped[str | None] = mapped_column(default=None)
    """None is the user's primary machine."""
    title: Mapped[str]
    mode: Mapped[Mode] = mapped_column(Text)
    agent: Mapped[str] = mapped_column(default=OWN_AGENT)
    choices: Mapped[dict[str, str]] = mapped_column(JSON, default_factory=dict)
    """What the user chose among the agent's options, by their ids."""
    model: Mapped[str]
    """Empty leaves it to an agent that the user brings."""
    model_seq: Mapped[int] = mapped_column(default=0)
    """How long the log was when the model was last changed."""
    directory: Mapped[str]
    repository: Mapped[bytes | None] = mapped_column(default=None)
    worktree: Mapped[bytes | None] = mapped_column(default=None)
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    task_approvals: Mapped[int] = mapped_column(default=0)
    """How many approvals its task agents wait for."""
    parked: Mapped[bool] = mapped_column(default=False)
    """The open turn waits for a decision or a task agent, and nothing runs."""
    stranded: Mapped[bool] = mapped_column(default=False)
    """The last turn failed for want of its machine, so its messages are tried again when that next wakes."""
    recorded_seq: Mapped[int] = mapped_column(default=0)
    """The end of the last turn that the machine's record hook has had."""

    last_seq: Mapped[int] = mapped_column(default=0)
    updated_at: Mapped[float] = mapped_column(default_factory=time.time)
    size_bytes: Mapped[int] = mapped_column(default=0)
    turn_seq: Mapped[int | None] = mapped_column(default=None, index=True)
    """Where the open turn started."""
    ended_seq: Mapped[int] = mapped_column(default=0)
    outcome: Mapped[TurnOutcome | None] = mapped_column(Text, default=None)
    queued: Mapped[list[str]] = mapped_column(JSON, default_factory=list)
    """The ids of the messages that the model has not seen."""
    turn_delivered: Mapped[bool] = mapped_column(default=False)
    running_call: Mapped[str | None] = mapped_column(default=None)
    running_command: Mapped[bool] = mapped_column(default=False)
    pending_approvals: Mapped[int] = mapped_column(default=0)
    input_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    cache_read_tokens: Mapped[int] = mapped_column(default=0)
    cache_write_tokens: Mapped[int] = mapped_column(default=0)
    context_tokens: Mapped[int] = mapped_column(default=0)
    context_limit: Mapped[int] = mapped_column(default=0)
    session_id: Mapped[str | None] = mapped_column(default=None)
    """What an agent that the user brings knows the conversation by. Without one, its next turn opens a session."""
    rewinds: Mapped[list[list[int]]] = mapped_column(JSON, default_factory=list)
    """As `rewinds.Rewinds` describes them."""

    @property
    def runnable(self) -> bool:
        return self.turn_seq is not None and not self.parked

    def add_usage(self, usage: Usage) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cache_read_tokens += usage.cache_read_tokens
        self.cache_write_tokens += usage.cache_write_tokens

    def note_context(self, event: Reply | Compacted) -> None:
        """An agent that the user brings reports its context itself."""
        if self.agent == OWN_AGENT:
            self.context_tokens = event.usage.context_tokens if isinstance(event, Reply) else event.usage.output_tokens


class EventRow(Base):
    __tablename__ = "conversation_events"
    __table_args__ = (UniqueConstraint("conversation_key", "message_id"),)

    conversation_key: Mapped[str] = mapped_column(ForeignKey("conversations.key", ondelete="CASCADE"), primary_key=True)
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[float]
    kind: Mapped[str]
    message_id: Mapped[str | None]
    format: Mapped[int] = mapped_column(default=EVENT_FORMAT)
    body: Mapped[bytes]


class PassageRow(Base):
    """The words of one event, for searching. On SQLite, triggers keep the table `passage_index` in step with these."""

    __tablename__ = "passages"

    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    user_id: Mapped[str]
    conversation_key: Mapped[str] = mapped_column(ForeignKey("conversations.key", ondelete="CASCADE"), index=True)
    seq: Mapped[int]
    folded: Mapped[str]


class MarkRow(Base):
    """The machine's copy of a conversation's files, from before the first change that followed the entry `seq`."""

    __tablename__ = "file_marks"

    conversation_key: Mapped[str] = mapped_column(ForeignKey("conversations.key", ondelete="CASCADE"), primary_key=True)
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    mark: Mapped[str | None]
    problem: Mapped[str] = mapped_column(default="")
    """Why there is no copy."""


class ApprovalRow(Base):
    __tablename__ = "approvals"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    digest: Mapped[str] = mapped_column(index=True)
    """Of exactly what was asked."""
    kind: Mapped[ApprovalKind] = mapped_column(Text)
    subject: Mapped[str]
    title: Mapped[str]
    arguments: Mapped[bytes]
    options: Mapped[list[str]] = mapped_column(JSON)
    rule: Mapped[str | None]
    conversation_id: Mapped[str | None]
    call_id: Mapped[str | None]
    state: Mapped[ApprovalState] = mapped_column(Text, default="pending")
    answer: Mapped[str] = mapped_column(default="")
    reason: Mapped[str] = mapped_column(default="")
    """What settled it, if that was not an answer to it."""
    change: Mapped[bytes | None] = mapped_column(default=None)
    """The `FileChange` that the user is shown."""
    used: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    decided_at: Mapped[float | None] = mapped_column(default=None)


class RuleRow(Base):
    __tablename__ = "approval_rules"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]
    subject: Mapped[str]
    pattern: Mapped[str]
    created_at: Mapped[float] = mapped_column(default_factory=time.time)


class ScheduleRow(Base):
    __tablename__ = "schedules"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    phrase: Mapped[str]
    text: Mapped[str]
    conversation_id: Mapped[str | None]
    mode: Mapped[Mode] = mapped_column(Text, default="ask")
    """Its conversation's, kept here so that it outlives that."""
    agent: Mapped[str] = mapped_column(default=OWN_AGENT)
    """Likewise."""
    machine_id: Mapped[str | None] = mapped_column(default=None)
    """Likewise. None is the user's primary machine."""
    time_zone: Mapped[str]
    """The one that `next_at` was worked out in."""
    set_at: Mapped[float]
    """What "in an hour" and "tomorrow" count from."""
    next_at: Mapped[float | None] = mapped_column(index=True)
    """None while paused."""
    last_at: Mapped[float | None] = mapped_column(default=None)
    refusal: Mapped[str] = mapped_column(default="")
    """Why nothing was sent then."""
    repository: Mapped[bytes | None] = mapped_column(default=None)


class FailureRow(Base):
    """A count that outlives the conversations, and holds nothing of them."""

    __tablename__ = "agent_failures"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    cause: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int] = mapped_column(default=0)
    last_at: Mapped[float] = mapped_column(default_factory=time.time)


class AddedAgentRow(Base):
    """An agent that a user added by its command. It is on offer in all their machines."""

    __tablename__ = "added_agents"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    command: Mapped[list[str]] = mapped_column(JSON)
    """Empty for one that roost installs, whose row in `known_agents.py` says the rest."""
    asking_mode: Mapped[str] = mapped_column(default="")


class AgentRow(Base):
    """One user's choices. None follows the operator's setting."""

    __tablename__ = "agents"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    agent: Mapped[str] = mapped_column(default=OWN_AGENT)
    placement: Mapped[Placement | None] = mapped_column(Text, default=None)
    mode: Mapped[Mode | None] = mapped_column(Text, default=None)
    model: Mapped[str | None] = mapped_column(default=None)
    max_steps: Mapped[int | None] = mapped_column(default=None)
    max_tokens: Mapped[int | None] = mapped_column(default=None)
    webhook_digest: Mapped[str | None] = mapped_column(default=None, unique=True)
    webhook_mode: Mapped[Mode] = mapped_column(Text, default="ask")
    """Its conversation's, kept here so that it outlives that."""
    webhook_agent: Mapped[str | None] = mapped_column(default=None)
    """Likewise. None is the user's default."""
    webhook_machine_id: Mapped[str | None] = mapped_column(default=None)
    """Likewise. None is the primary machine."""
    webhook_device_id: Mapped[str | None] = granting_device()
    briefing: Mapped[bytes | None] = mapped_column(default=None, deferred=True)
    """The last one from the home folder, for a loop on the host to use while the machine sleeps."""
