"""The machines table."""

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base

DIAL_IN_DRIVERS = ("dial-out", "ws-term")


class MachineRow(Base):
    __tablename__ = "machines"
    __table_args__ = (UniqueConstraint("user_id", "own"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    name: Mapped[str]
    driver: Mapped[str]
    created_at: Mapped[float]
    primary: Mapped[bool | None] = mapped_column("own", default=None)
    """True for the user's primary machine and null for the rest, so that the constraint allows only one."""
    forked_from: Mapped[str | None] = mapped_column(default=None)
    """The id of the machine whose disk this one's began as. That machine may be gone."""
    conversation_id: Mapped[str | None] = mapped_column(default=None)
    """The conversation for which this fork was made."""
    partial: Mapped[bool] = mapped_column(default=False)
    """Its disk is still being copied. It holds its name and its place in the quota, and nothing can use it."""

    # Chosen for this user. Null is the server's setting.
    vcpus: Mapped[int | None] = mapped_column(default=None)
    memory_mib: Mapped[int | None] = mapped_column(default=None)
    disk_gib: Mapped[int | None] = mapped_column(default=None)
    idle_seconds: Mapped[float | None] = mapped_column(default=None)
    profile: Mapped[str | None] = mapped_column(default=None)
    max_machines: Mapped[int | None] = mapped_column(default=None)
    """Only the primary machine's counts."""
    keep_awake: Mapped[bool] = mapped_column(default=False, index=True)

    live: Mapped[bool] = mapped_column(default=False, index=True)
    """It may have a process. A starting server looks at these machines and no others."""
    asleep_since: Mapped[float | None] = mapped_column(default=None, index=True)
    boot_id: Mapped[str | None] = mapped_column(default=None)
    booted_with: Mapped[str | None] = mapped_column(default=None)
    """The `Resources` of the last cold boot, as JSON. They hold until the next one."""
    moving_to: Mapped[str | None] = mapped_column(default=None)

    token_hash: Mapped[str | None] = mapped_column(default=None, unique=True)
    token_expires_at: Mapped[float | None] = mapped_column(default=None)

    @property
    def hosted(self) -> bool:
        return bool(self.primary) or self.driver not in DIAL_IN_DRIVERS
