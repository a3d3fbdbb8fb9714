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


class EgressLogRow(Base):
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
    port: Mapped[int] = mapped_column(server_default="443")
