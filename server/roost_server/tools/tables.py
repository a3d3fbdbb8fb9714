"""The call log, and the accounts that tools act on."""

import time
from typing import Literal

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base

CallState = Literal["waiting", "running", "done", "failed", "refused", "denied", "interrupted"]
OPEN: tuple[CallState, ...] = ("waiting", "running")


class CallRow(Base):
    __tablename__ = "tool_calls"
    __table_args__ = (Index(None, "user_id", "started_at"),)

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True)
    action: Mapped[str]
    arguments: Mapped[str]
    """JSON, masked and cut short."""
    digest: Mapped[str]
    """Of the whole request, to know it when it is made again."""
    role: Mapped[str]
    conversation_id: Mapped[str | None]
    state: Mapped[CallState] = mapped_column(Text, default="running")
    error: Mapped[str | None] = mapped_column(default=None)
    approval: Mapped[str | None] = mapped_column(default=None)
    """`asked`, then the approval's id; or `rule`."""
    background: Mapped[bool] = mapped_column(default=False)
    collected: Mapped[bool] = mapped_column(default=False)
    """A command was given its result. Kept only for calls that asked for an approval."""
    result: Mapped[bytes | None] = mapped_column(default=None, deferred=True)
    """The command's `Exit`, encrypted."""
    started_at: Mapped[float] = mapped_column(default_factory=time.time)
    ended_at: Mapped[float | None] = mapped_column(default=None)


class SealedRecordRow(Base):
    """A mail account or a remote MCP server."""

    __tablename__ = "tool_services"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    """With the version of its format, as in `mail.1`."""
    name: Mapped[str] = mapped_column(primary_key=True)
    sealed: Mapped[bytes]
