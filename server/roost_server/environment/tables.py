"""Each user's variables and dotfiles repository, and how that fared in each machine."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from roost_server.store.base import Base


class VariableRow(Base):
    __tablename__ = "variables"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class DotfilesRow(Base):
    __tablename__ = "dotfiles"

    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    repository: Mapped[str]


class DotfilesAttemptRow(Base):
    """The last one that ran to its end."""

    __tablename__ = "dotfiles_attempts"

    machine_id: Mapped[str] = mapped_column(ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True)
    repository: Mapped[str]
    succeeded: Mapped[bool]
    at: Mapped[float]
    log: Mapped[str]
