"""What each machine keeps running."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class ServiceRow(Base):
    __tablename__ = "services"

    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    argv: Mapped[str]
    """A JSON list."""
    cwd: Mapped[str]
    stopped: Mapped[bool] = mapped_column(default=False)
    usual_ports: Mapped[str] = mapped_column(default="[]")
    """A JSON list of the ports that it has listened on, the latest first."""
