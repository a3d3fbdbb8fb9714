"""The vault's secrets, browser profiles, and what happened on each site."""

import time
from typing import Literal

from sqlalchemy import ForeignKey, ForeignKeyConstraint, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base, new_id

Outcome = Literal["worked", "blocked", "loaded"]


class VaultEntryRow(Base):
    __tablename__ = "vault_entries"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    sealed: Mapped[bytes]
    """The whole `Entry`, so that its sites cannot be changed without the key."""


class VaultFillRow(Base):
    """A value that was typed into a page, kept so that it stays hidden after its entry has changed."""

    __tablename__ = "vault_fills"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    sealed: Mapped[bytes]
    hidden_until: Mapped[float]


class VaultRequestRow(Base):
    __tablename__ = "vault_requests"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    sites: Mapped[str]
    """Separated by spaces, as `fields` are."""
    fields: Mapped[str]
    reason: Mapped[str]
    expires_at: Mapped[float]
    state: Mapped[Literal["open", "saved", "declined"]] = mapped_column(Text, default="open")


class BrowserProfileRow(Base):
    __tablename__ = "browser_profiles"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    sealed: Mapped[bytes | None] = mapped_column(default=None, deferred=True)
    """Cookies and sites' storage, encrypted."""
    saved_at: Mapped[float | None] = mapped_column(default=None)


class BrowserVisitRow(Base):
    __tablename__ = "browser_visits"
    __table_args__ = (
        ForeignKeyConstraint(
            ["user_id", "profile"], ["browser_profiles.user_id", "browser_profiles.name"], ondelete="CASCADE"
        ),
        Index(None, "user_id", "site"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str]
    profile: Mapped[str]
    site: Mapped[str]
    outcome: Mapped[Outcome] = mapped_column(Text)
    note: Mapped[str]
    automatic: Mapped[bool]
    recorded_at: Mapped[float] = mapped_column(default_factory=time.time)
