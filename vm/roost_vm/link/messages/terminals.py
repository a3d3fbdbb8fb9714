"""What terminals, the gateway and viewers say to each other. docs/reference/terminal-protocol.md explains the rules.

A viewer's WebSocket and the link stream beneath it carry the same messages. On the link each is one record: JSON if it
starts with `{`, and otherwise a binary frame.
"""

import enum
import re
import struct
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link import Request

VERSION = 1
MAX_TERMINALS = 32
MAX_VIEWERS = 16
MAX_COLS = 1000
MAX_ROWS = 500
HISTORY_LINES = 10_000
MAX_TITLE_CHARS = 200
MAX_NOTICE_CHARS = 500
MAX_INPUT_FRAME_BYTES = 32 * 1024
INPUT_WINDOW_BYTES = 256 * 1024
MAX_TYPED_CHARS = 5000
"""In one `TypeText`, which must fit a request even if JSON escapes every character."""
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,39}\Z"
FOCUS_REPORTS = (b"\x1b[I", b"\x1b[O")

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Title = Annotated[str, Meta(max_length=MAX_TITLE_CHARS)]
Cols = Annotated[int, Meta(ge=1, le=MAX_COLS)]
Rows = Annotated[int, Meta(ge=1, le=MAX_ROWS)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
EchoMode = Literal["line", "raw", "hidden"]
ScreenReason = Literal["attach", "lag", "resize", "redraw", "saved"]


def checked_name(name: str) -> str:
    if not re.match(NAME_PATTERN, name):
        raise RoostError(
            f"{name[:64]!r} cannot name a terminal. Use up to 40 letters, digits, `.`, `_` or `-`, "
            "and start with a letter or a digit."
        )
    return name


def no_such_terminal(name: str, names: Iterable[str]) -> NotFoundError:
    return NotFoundError(f"No terminal is named {name[:64]!r}. The machine has {', '.join(names) or 'none'}.")


class Kind(enum.IntEnum):
    """The first byte of a binary frame on its way to a viewer."""

    OUTPUT = 1
    SCREEN = 2
    HISTORY = 3


OUTPUT_PREFIX = bytes((Kind.OUTPUT,))
_INPUT_HEADER = struct.Struct(">BQQ")
_INPUT_KIND = 1


class Input(Struct, frozen=True):
    """The binary frame that a viewer sends. `seq` counts the bytes that it sent to `incarnation` before."""

    incarnation: int
    seq: int
    data: bytes

    def encode(self) -> bytes:
        return _INPUT_HEADER.pack(_INPUT_KIND, self.incarnation, self.seq) + self.data

    @classmethod
    def match(cls, frame: bytes) -> Self | None:
        if not 0 < len(frame) - _INPUT_HEADER.size <= MAX_INPUT_FRAME_BYTES or frame[0] != _INPUT_KIND:
            return None
        _, incarnation, seq = _INPUT_HEADER.unpack_from(frame)
        return cls(incarnation, seq, frame[_INPUT_HEADER.size :])

    @classmethod
    def decode(cls, frame: bytes) -> Self:
        if keys := cls.match(frame):
            return keys
        raise RoostError(f"An input frame is a 17-byte header of kind 1 and 1 to {MAX_INPUT_FRAME_BYTES} bytes.")


class Control(Struct, tag_field="type", frozen=True):
    """A JSON message to or from a viewer."""


# From a viewer.


class Attach(Control, tag="attach", frozen=True):
    viewer: Annotated[str, Meta(min_length=1, max_length=64)]
    cols: Cols
    rows: Rows
    version: int = VERSION
    terminal: str = "main"
    machine: str | None = None
    wake: bool = True
    create: bool = True
    reopen: bool = True
    incarnation: Count | None = None
    offset: Count | None = None


class Ack(Control, tag="ack", frozen=True):
    bytes: Count


class Resize(Control, tag="resize", frozen=True):
    cols: Cols
    rows: Rows


class WantHistory(Control, tag="history", frozen=True):
    pass


class Redraw(Control, tag="redraw", frozen=True):
    pass


class Wake(Control, tag="wake", frozen=True):
    pass


class Ping(Control, tag="ping", frozen=True):
    id: float = 0


# From a terminal.


class Attached(Control, tag="attached", frozen=True):
    terminal: Name
    incarnation: Count
    seq: Count
    resumed: bool
    read_only: bool
    title: Title


class Screen(Control, tag="screen", frozen=True):
    incarnation: Count
    offset: Count
    cols: Cols
    rows: Rows
    bytes: Count
    history_lines: Count
    reason: ScreenReason


class History(Control, tag="history", frozen=True):
    cols: Cols
    rows: Rows
    bytes: Count


class InputAck(Control, tag="input_ack", frozen=True):
    seq: Count


class Echo(Control, tag="echo", frozen=True):
    mode: EchoMode
    seq: Count


class TitleChanged(Control, tag="title", frozen=True):
    title: Title


class Renamed(Control, tag="renamed", frozen=True):
    terminal: Name


class Bell(Control, tag="bell", frozen=True):
    pass


class Exit(Control, tag="exit", frozen=True):
    status: int
    closed: bool = False


# From the gateway.


class MachineState(Control, tag="machine", frozen=True):
    state: str
    reason: str | None = None


class Pong(Control, tag="pong", frozen=True):
    id: float


class Failure(Control, tag="error", frozen=True):
    code: str
    message: str


ToTerminal = Ack | Resize | WantHistory | Redraw
FromViewer = ToTerminal | Wake | Ping
FromTerminal = Attached | Screen | History | InputAck | Echo | TitleChanged | Renamed | Bell | Exit
ToViewer = FromTerminal | MachineState | Pong | Failure


# Services of the guest. The host offers listing, creating, reading and typing to programs in the machine too.


class TerminalInfo(Struct, frozen=True):
    name: Name
    incarnation: Count
    title: Title
    cols: Cols
    rows: Rows
    viewers: Count
    exit_status: int | None


class TerminalList(Struct, frozen=True):
    terminals: Annotated[list[TerminalInfo], Meta(max_length=MAX_TERMINALS)]


class OpenViewer(Request, tag="terminals.view"):
    """A stream of a viewer's messages. Without `name`, only `incarnation` can find the terminal."""

    viewer: str
    name: Name | None
    cols: Cols
    rows: Rows
    create: bool = False
    read_only: bool = False
    incarnation: int | None = None
    offset: int | None = None
    reopen: bool = True
    """Whether `create` also holds for a name whose terminal has ended, or was closed or renamed."""


class ListTerminals(Request, tag="terminals.list"):
    """Answered with `TerminalList`."""


class CreateTerminal(Request, tag="terminals.create"):
    """Answered with `TerminalInfo`."""

    name: Name | None = None
    cols: Cols = 80
    rows: Rows = 24


class RenameTerminal(Request, tag="terminals.rename"):
    """Answered with `TerminalInfo`."""

    name: str
    new_name: Name


class CloseTerminal(Request, tag="terminals.close"):
    """Answered with the `TerminalInfo` that it had."""

    name: str


class ReadScreen(Request, tag="terminals.read"):
    """Answered with `ScreenText`."""

    name: str
    history_lines: Annotated[int, Meta(ge=0, le=HISTORY_LINES)] = 0


class ScreenText(Struct, frozen=True):
    text: str
    cols: Cols
    rows: Rows
    cursor_col: int
    cursor_row: int
    exit_status: int | None


class TypeText(Request, tag="terminals.type"):
    """Type `text`, control characters included, then Enter if asked. Answered with `TerminalInfo`."""

    name: str
    text: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)]
    enter: bool = False


class DrawScreen(Request, tag="terminals.draw"):
    """A stream of the bytes that redraw a terminal's screen."""

    incarnation: int


class WatchTerminals(Request, tag="terminals.watch"):
    """A stream of `TerminalEvent`, which starts with the list."""


class ListChanged(Struct, tag="list", frozen=True):
    terminals: Annotated[list[TerminalInfo], Meta(max_length=MAX_TERMINALS)]


class Attention(Struct, tag="attention", frozen=True):
    """A program rang the bell (both texts are empty) or sent a notification sequence."""

    terminal: Name
    title: Title
    body: Annotated[str, Meta(max_length=MAX_NOTICE_CHARS)]


TerminalEvent = ListChanged | Attention
