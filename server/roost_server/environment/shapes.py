"""What the routes about variables and dotfiles take and return."""

from typing import Literal

from msgspec import Struct

VARIABLES_PATH = "/api/v1/variables"
DOTFILES_PATH = "/api/v1/dotfiles"


class Variable(Struct, frozen=True):
    name: str
    value: str
    version: str
    overridden: bool
    """A secret's placeholder has this name, and the machine gets that."""


class VariableChange(Struct, frozen=True, forbid_unknown_fields=True):
    set: dict[str, str] = {}
    unset: list[str] = []
    versions: dict[str, str] = {}
    """By name, the version that the change was made from. That of a variable which is not set is empty."""


class DotfilesChoice(Struct, frozen=True, forbid_unknown_fields=True):
    repository: str
    """An address that git can clone, or `OWNER/NAME` on GitHub. Empty for none."""
    version: str | None = None


class DotfilesView(Struct, frozen=True):
    repository: str
    version: str
    state: Literal["none", "waiting", "applying", "applied", "failed"]
    """In the machine that was asked about. It is `waiting` until that next wakes."""
    at: float | None = None
    """When the last attempt ended."""
    log: str = ""
    """The end of what that printed."""
