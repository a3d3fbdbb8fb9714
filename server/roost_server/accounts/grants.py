"""The ways in that a device can make, and that would work without it: SSH keys, share links and the webhook's token."""

from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, Session, mapped_column

from roost_server.store.base import Base


class Grant(NamedTuple):
    id: str
    """Whatever uses the grant watches this id with `Accounts.watch`."""
    description: str
    end: Callable[[], object]
    """Call it within the transaction that found the grant."""


FindGrants = Callable[[Session, str], list[Grant]]
"""Gives the grants of one kind that the device with this id made."""


def granting_device() -> Mapped[str | None]:
    """The column for the device that made a grant. It is null once the grant has been kept beyond that device."""
    return mapped_column(ForeignKey("devices.id", ondelete="SET NULL"), default=None)


def hand_over(session: Session, device_id: str, to_device_id: str) -> None:
    """Make one device's grants another's."""
    for table in Base.metadata.tables.values():
        for key in table.foreign_keys:
            if key.target_fullname == "devices.id" and key.ondelete == "SET NULL":
                session.execute(table.update().where(key.parent == device_id).values({key.parent: to_device_id}))
