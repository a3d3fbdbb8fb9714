"""Where each fleet machine's disk is."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class FleetDiskRow(Base):
    __tablename__ = "fleet_disks"

    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True)
    fence: Mapped[int] = mapped_column(default=0)
    """Rises with each job. Only the holder of this number can change the row, and only while `has_job`."""
    has_job: Mapped[bool] = mapped_column(default=False)
    asleep: Mapped[bool] = mapped_column(default=False)

    last_run: Mapped[str | None] = mapped_column(default=None)
    """Names the newest disk. It is random, since a restored backup makes fences repeat."""
    node_id: Mapped[str | None] = mapped_column(default=None)
    node_name: Mapped[str | None] = mapped_column(default=None)
    unsaved: Mapped[bool] = mapped_column(default=False)
    """The machine has run since `manifest` was made."""

    manifest: Mapped[str | None] = mapped_column(default=None)
    saved_at: Mapped[float | None] = mapped_column(default=None)
    retired: Mapped[str] = mapped_column(default="{}")
    """JSON: the chunks in S3 that `manifest` does not use, each with the time when that was first seen."""
