"""What egress keeps in the database."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class SealedRow(Base):
    """An encrypted value of a user's or, with an empty owner, of the server's."""

    __tablename__ = "egress_sealed"
    owner: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    value: Mapped[bytes]


class PreferencesRow(Base):
    __tablename__ = "egress_preferences"
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    document: Mapped[str]


class UsageRow(Base):
    __tablename__ = "egress_usage"
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    month: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    payer: Mapped[str] = mapped_column(primary_key=True)
    requests: Mapped[int] = mapped_column(default=0)
    input_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    cache_write_tokens: Mapped[int] = mapped_column(default=0)
    cache_read_tokens: Mapped[int] = mapped_column(default=0)


class OpenRequestRow(Base):
    """What a model request counts for if the server dies before its end."""

    __tablename__ = "egress_open_requests"
    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    estimate: Mapped[str]


class LogRow(Base):
    __tablename__ = "egress_log"
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[float] = mapped_column(index=True)
    host: Mapped[str]
    source: Mapped[str]
    outcome: Mapped[str]
    reason: Mapped[str]
    method: Mapped[str]
    path: Mapped[str]
    status: Mapped[int]
    secret: Mapped[str]
    sent_bytes: Mapped[int]
    received_bytes: Mapped[int]
