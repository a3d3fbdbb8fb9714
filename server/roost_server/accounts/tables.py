"""Users, devices, pairing codes and the audit log."""

import time
from zoneinfo import ZoneInfo

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base, new_id


class User(Base):
    __tablename__ = "users"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    name: Mapped[str] = mapped_column(unique=True)
    admin: Mapped[bool] = mapped_column(default=False)
    suspended: Mapped[bool] = mapped_column(default=False)
    time_zone: Mapped[str | None] = mapped_column(default=None)
    """None until the user, or their first device, names one."""
    created_at: Mapped[float] = mapped_column(default_factory=time.time)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone or "UTC")


class Device(Base):
    """A device's token is good for as long as its row exists."""

    __tablename__ = "devices"

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    last_seen_at: Mapped[float] = mapped_column(default_factory=time.time)


class PairingCode(Base):
    __tablename__ = "pairing_codes"

    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    device_id: Mapped[str | None] = mapped_column(ForeignKey("devices.id", ondelete="CASCADE"), default=None)
    """The device that asked for the code. Revoking it takes the code along."""
    expires_at: Mapped[float]


class AuditEntry(Base):
    """Holds names and no foreign key, so that it outlives the users it speaks of."""

    __tablename__ = "audit_log"

    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    at: Mapped[float] = mapped_column(default_factory=time.time)
    actor: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]
    address: Mapped[str | None]


class IdentityRow(Base):
    __tablename__ = "oidc_identities"

    issuer: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str | None] = mapped_column(ForeignKey("users.id", ondelete="SET NULL"), index=True)
    """Null once the user is removed. The row then keeps that person from signing in as a new user."""
    user_name: Mapped[str]
