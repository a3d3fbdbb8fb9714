"""The tokens that users have spent."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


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
