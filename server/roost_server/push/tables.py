"""Push subscriptions."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class PushSubscription(Base):
    """One for each device, and gone when the device is revoked."""

    __tablename__ = "push_subscriptions"

    device_id: Mapped[str] = mapped_column(ForeignKey("devices.id", ondelete="CASCADE"), primary_key=True)
    endpoint_digest: Mapped[str] = mapped_column(index=True)
    sealed: Mapped[bytes]
    """The endpoint and its keys, encrypted."""
    last_delivered: Mapped[float | None] = mapped_column(default=None)
    problem: Mapped[str | None] = mapped_column(default=None)
