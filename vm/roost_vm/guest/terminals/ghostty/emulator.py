"""An `Emulator` on libghostty, set up to claim only what roost's viewers can do."""

import ctypes
import re
from collections.abc import Generator
from ctypes import byref, c_int, c_size_t, c_uint64
from typing import Any

from roost_vm.guest.terminals.flood import MAX_ENDING_BYTES, Flood
from roost_vm.guest.terminals.ghostty import abi
from roost_vm.guest.terminals.ghostty.abi import Constant, TerminalData, TerminalOpt, check, lib
from roost_vm.guest.terminals.ghostty.drawing import ABANDON_SEQUENCE, Drawing
from roost_vm.guest.terminals.ghostty.native import Native
from roost_vm.guest.terminals.screen import Listener
from roost_vm.guest.terminals.sieve import without_queries
from roost_vm.link.messages.terminals import HISTORY_LINES, MAX_ROWS

SPARE_HISTORY_LINES = 2500
"""The library forgets history a page at a time, and a page of narrow rows holds this many."""
FLOOD_LINES = HISTORY_LINES + SPARE_HISTORY_LINES + 2 * MAX_ROWS
"""So many lines leave no trace of those before them."""
MAX_HISTORY_BYTES = 32 * 1024 * 1024
MAX_UNFINISHED_BYTES = 2 * 1024 * 1024
FOREGROUND, BACKGROUND = (0xE0, 0xE0, 0xE0), (0x10, 0x10, 0x10)
CELL_PIXELS = (8, 16)

_RESET = b"\x1bc"
_ERASE_LINE = b"\x1b[K"
# xterm.js has no kitty keyboard or graphics, side margins, grapheme widths, or theme and size reports.
_FALSE_PROMISE = re.compile(rb"\x1b\[\?\d+u|\x1b_G")
_FALSE_MODE = re.compile(rb"(\x1b\[\?(?:69|2027|2031|2048|5522));\d\$y")


class GhosttyEmulator:
    def __init__(self, cols: int, rows: int, listener: Listener) -> None:
        self._listener = listener
        self._native = Native.new(cols, rows)
        self._flood: Flood | None = None
        options = {
            TerminalOpt.SCROLLBACK_MAX_LINES: byref(c_size_t(HISTORY_LINES + SPARE_HISTORY_LINES)),
            TerminalOpt.SCROLLBACK_MAX_BYTES: byref(c_size_t(MAX_HISTORY_BYTES)),
            TerminalOpt.CONTINUATION_MAX_BYTES: byref(c_size_t(MAX_UNFINISHED_BYTES)),
            TerminalOpt.KITTY_IMAGE_STORAGE_LIMIT: byref(c_uint64(0)),
            TerminalOpt.COLOR_FOREGROUND: abi.Rgb(*FOREGROUND),
            TerminalOpt.COLOR_BACKGROUND: abi.Rgb(*BACKGROUND),
            # No sequence selects this shape, so it stands for "whatever the viewer prefers".
            TerminalOpt.DEFAULT_CURSOR_STYLE: byref(c_int(Constant.TERMINAL_CURSOR_STYLE_BLOCK_HOLLOW)),
        }
        self._callbacks = {
            TerminalOpt.WRITE_PTY: abi.WriteCallback(self._reply),
            TerminalOpt.BELL: abi.PlainCallback(self._ring),
            TerminalOpt.TITLE_CHANGED: abi.PlainCallback(self._retitle),
            TerminalOpt.DESKTOP_NOTIFICATION: abi.NotificationCallback(self._notify),
            TerminalOpt.SIZE: abi.SizeCallback(self._report_size),
        }
        for option, value in (*options.items(), *self._callbacks.items()):
            check(lib.ghostty_terminal_set(self._native.handle, option, value))

    @property
    def size(self) -> tuple[int, int]:
        return self._native.size

    @property
    def cursor(self) -> tuple[int, int]:
        self._catch_up()
        return self._native.cursor

    def feed(self, output: bytes) -> None:
        if flood := self._flood:
            flood.add(output)
            _parse(self._native, flood.shorten(FLOOD_LINES))
            if len(flood.ending) > MAX_ENDING_BYTES:
                self._catch_up()
        else:
            if Flood.begins(output) and self._native.scrolls_freely:
                self._flood = Flood()
            _parse(self._native, output)

    @property
    def has_work(self) -> bool:
        return self._flood is not None and bool(self._flood.ending)

    def work(self) -> None:
        if flood := self._flood:
            if (output := flood.take()) is None:
                self._flood, output = None, flood.ending
            _parse(self._native, output)

    def resize(self, cols: int, rows: int) -> None:
        self._catch_up()
        native = self._native
        narrower = cols < native.size[0]
        check(lib.ghostty_terminal_resize(native.handle, cols, rows, *CELL_PIXELS))
        if narrower and not native.can_be_copied:
            # Where it does not reflow, the library cuts a wide character in half, and then refuses its own state.
            native.feed(_RESET + b"".join(Drawing(native).steps(HISTORY_LINES)))

    def draw(self) -> tuple[bytes, int]:
        # A copy without history cannot say how much there is, and behind the alternate screen nor can the original.
        hidden = self._native.on_alternate_screen
        with self._native.copy(history=hidden) as twin:
            scrolled = _show_end(twin, self._flood) if self._flood else 0
            drawing = Drawing(twin)
            drawn = ABANDON_SEQUENCE + b"".join(drawing.steps(0))
        if self._flood:
            drawn += without_queries(self._flood.ending)
        return drawn, min(HISTORY_LINES, drawing.history_rows if hidden else self._native.history_rows + scrolled)

    def draw_with_history(self) -> Generator[bytes, None, None]:
        self._catch_up()
        with self._native.copy(history=True) as twin:
            yield from Drawing(twin).steps(HISTORY_LINES)

    def deafen(self) -> None:
        self._catch_up()
        for option in self._callbacks:
            lib.ghostty_terminal_set(self._native.handle, option, None)
        del self._callbacks, self._listener

    def text(self, history_lines: int) -> str:
        self._catch_up()
        return self._native.plain_text(max(0, self._native.history_rows - history_lines))

    def _catch_up(self) -> None:
        while self._flood:
            self.work()

    def _reply(self, _: int, __: int, data: int, size: int) -> None:
        if not _FALSE_PROMISE.match(answer := ctypes.string_at(data, size)):
            self._listener.reply(_FALSE_MODE.sub(rb"\1;0$y", answer))

    def _ring(self, *_: int) -> None:
        self._listener.ring()

    def _retitle(self, *_: int) -> None:
        self._listener.retitle(self._native.read(TerminalData.TITLE, abi.String()).text())

    def _notify(self, _: int, __: int, notification: Any) -> None:
        self._listener.notify(notification[0].title.text(), notification[0].body.text())

    def _report_size(self, _: int, __: int, report: Any) -> bool:
        cols, rows = self.size
        report[0] = abi.SizeReportSize(rows, cols, *CELL_PIXELS)
        return True


def _parse(native: Native, output: bytes) -> None:
    # After a character in the last column, "erase to the end of the line" takes that character in libghostty and
    # nothing in xterm.js. Coloured `grep` and `top` send it there, and what viewers showed is what must come back.
    first, *rest = output.split(_ERASE_LINE) if b"\x1b" in output else [output]
    native.feed(first)
    for piece in rest:
        native.feed(piece if native.wrap_is_due else _ERASE_LINE + piece)


def _show_end(twin: Native, flood: Flood) -> int:
    """Parse only what the screen needs of `flood`. Return how many rows the whole adds to history, at the least."""
    end, before = flood.copy(), twin.history_rows
    # One screenful takes the cursor to the bottom, wherever it was, and a second replaces every row.
    _parse(twin, end.shorten(2 * twin.size[1] + 1))
    left_out = flood.lines - end.lines
    for output in iter(end.take, None):
        _parse(twin, output)
    return twin.history_rows - before + left_out
