"""Which of the host's ports is whose, and the share links."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.accounts.grants import granting_device
from roost_server.previews.passes import Target
from roost_server.store.base import Base


class PreviewPort(Base):
    """Has no foreign key, since it must outlive its user.

    A browser keeps an origin's storage and service worker for good, so the port can never be another user's.
    """

    __tablename__ = "preview_ports"

    host_port: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    user_id: Mapped[str]
    machine_id: Mapped[str]
    port: Mapped[int]
    opened_at: Mapped[float]


class PreviewShare(Base):
    """Holds no token: that is derived from the id and the server's key."""

    __tablename__ = "preview_shares"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), index=True)
    device_id: Mapped[str | None] = granting_device()
    port: Mapped[int]
    origin: Mapped[str]
    public: Mapped[bool]
    expires_at: Mapped[float]

    @property
    def target(self) -> Target:
        return Target(self.user_id, self.machine_id, self.port)
