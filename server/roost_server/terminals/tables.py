"""Share links, and the last screens of sleeping machines."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.accounts.grants import granting_device
from roost_server.store.base import Base


class Share(Base):
    __tablename__ = "terminal_shares"

    id: Mapped[str] = mapped_column(primary_key=True)
    token_hash: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), index=True)
    device_id: Mapped[str | None] = granting_device()
    incarnation: Mapped[int]
    """A link opens one run of one shell, and never a later terminal of the same name."""
    terminal: Mapped[str]
    writable: Mapped[bool]
    expires_at: Mapped[float]


class LastScreens(Base):
    __tablename__ = "terminal_screens"

    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True)
    sealed: Mapped[bytes]
    """Encrypted, since a screen may show anything."""
