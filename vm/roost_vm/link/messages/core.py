"""The services that every guest has: its clock and life, and running commands."""

import enum
from typing import Annotated

import msgspec

from roost_vm.link.services import Request


class Greet(Request, tag="core.greet"):
    """The first call on each link. The reply is `Greeted`."""

    time: float
    entropy: bytes


class Greeted(msgspec.Struct):
    boot_id: str
    """The same for as long as the guest's processes live."""
    home: str


class Sync(Request, tag="core.sync"):
    """Write the user's files to the disk. With `before_snapshot`, also shrink what a snapshot would have to save."""

    before_snapshot: bool = False


class Shutdown(Request, tag="core.shutdown"):
    """Replies, then asks every program to end and waits, ends what is left, unmounts and exits."""


class Load(Request, tag="core.load"):
    """The reply is `Loaded`."""


class Loaded(msgspec.Struct):
    cpu_seconds: float
    """CPU time that the user's programs have used since the boot."""
    quiet_seconds: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """How long ago a terminal last printed, if one has."""


class Working(Request, tag="core.working"):
    """To the host. The machine has work in hand for as long as the stream is open."""


class KilledForMemory(Request, tag="core.killed_for_memory"):
    """To the host. The kernel has killed a program, because the machine was out of memory."""


class Daemon(Request, tag="core.daemon"):
    """Start one of roost's Python modules as the user unless it runs already, and restart it whenever it ends."""

    module: str
    args: list[str] = []


class Exec(Request, tag="core.exec"):
    """Run a command as the user. Each record on the stream is a `Channel` byte followed by its data.

    If the stream ends before the command does, the command's process group is hung up, then killed.
    """

    argv: list[str]
    module: str | None = None
    """Run this module of roost's with `argv` as its arguments."""
    cwd: str | None = None
    env: dict[str, str] = {}
    spare_children: bool = False
    """Hang up only the command itself. Editors start a server in the background, and expect to find it again."""


CLOSE_OUTPUT = 0
"""In place of a signal's number: nobody reads the command's standard output, which becomes a broken pipe."""


class Channel(enum.IntEnum):
    STDIN = 0  # no data: the end of input
    STDOUT = 1
    STDERR = 2
    EXIT = 3  # the last record; one byte, as a shell would report it
    SIGNAL = 4  # to the guest; one byte

    def record(self, data: bytes = b"") -> bytes:
        return bytes([self]) + data
