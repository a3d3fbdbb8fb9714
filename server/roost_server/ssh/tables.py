"""Users' public keys."""

import time

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.accounts.grants import granting_device
from roost_server.store.base import Base, new_id


class SshKey(Base):
    __tablename__ = "ssh_keys"
    __table_args__ = (UniqueConstraint("user_id", "fingerprint"),)

    id: Mapped[str] = mapped_column(primary_key=True, default_factory=new_id)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    device_id: Mapped[str | None] = granting_device()
    name: Mapped[str]
    algorithm: Mapped[str]
    fingerprint: Mapped[str]
    """SHA-256 of the key, as `ssh-keygen -l` prints it. A key that is offered is looked up by this."""
    created_at: Mapped[float] = mapped_column(default_factory=time.time)
    last_used_at: Mapped[float | None] = mapped_column(default=None)
