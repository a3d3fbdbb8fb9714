"""What the host remembers of each user's memory."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class MemoryRow(Base):
    __tablename__ = "memory_vaults"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    head: Mapped[str | None] = mapped_column(default=None)
    saved_at: Mapped[float | None] = mapped_column(default=None)
    size_bytes: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None] = mapped_column(default=None)
    """Why the machine has commits that are not saved."""


class ObservedRow(Base):
    """How much of a conversation has been copied to the object store."""

    __tablename__ = "observed_conversations"

    conversation_key: Mapped[str] = mapped_column(ForeignKey("conversations.key", ondelete="CASCADE"), primary_key=True)
    seq: Mapped[int]


class ObservedDayRow(Base):
    """A day on which a user has observations, so that retention never has to list the store."""

    __tablename__ = "observed_days"

    day: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)


class DeletedRow(Base):
    """A deleted conversation, for as long as memory may still hold its text."""

    __tablename__ = "deleted_conversations"

    key: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    conversation_id: Mapped[str]
    created_at: Mapped[float]
    deleted_at: Mapped[float]
    in_notes: Mapped[bool]
    in_observations: Mapped[bool] = mapped_column(default=True)
