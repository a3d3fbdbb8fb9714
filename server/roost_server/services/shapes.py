"""What the routes about services take and return."""

import shlex
from typing import Annotated, Literal

from msgspec import Meta, Struct

PATH = "/api/v1/services"
SHELL = ["bash", "-c"]
DEFAULT_LINES = 200

ServiceState = Literal["starting", "running", "restarting", "stopping", "stopped", "asleep", "off"]


class NewService(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    command: Annotated[list[str], Meta(min_length=1)] | Annotated[str, Meta(min_length=1)]
    """A program and its arguments, or a line for bash."""
    cwd: Annotated[str, Meta(max_length=1024)] = "~"
    """Absolute, or from the home folder."""


class ServiceView(Struct, frozen=True):
    name: str
    command: str
    """As it would be typed."""
    cwd: str
    state: ServiceState
    """`restarting` is the pause after it ended. `asleep` and `off` are the machine's: it runs once that wakes."""
    ports: list[int]
    """Where it listens, or has before if the machine is not awake."""
    restarts: int = 0
    exit_status: int | None = None
    """With which it last ended by itself."""


class ServiceOutput(Struct, tag="output"):
    """A piece of a service's log, without colours or control characters."""

    text: str


def command_line(argv: list[str]) -> str:
    return argv[-1] if argv[:-1] == SHELL else shlex.join(argv)
