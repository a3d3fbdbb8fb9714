"""Which of the host's ports is whose."""

from sqlalchemy.orm import Mapped, mapped_column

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
