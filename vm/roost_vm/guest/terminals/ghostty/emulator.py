"""An `Emulator` on libghostty, set up to claim only what roost's viewers can do."""

import re
from collections.abc import Generator
from typing import Any

from pyghostty import ffi, lib

from roost_vm.guest.terminals.ghostty.drawing import ABANDON_SEQUENCE, Drawing
from roost_vm.guest.terminals.ghostty.native import Native, text_of
from roost_vm.guest.terminals.screen import Listener
from roost_vm.link.messages.terminals import HISTORY_LINES

SPARE_HISTORY_LINES = 2500
"""The library forgets history a page at a time, and a page of narrow rows holds this many."""
MAX_HISTORY_BYTES = 32 * 1024 * 1024
MAX_UNFINISHED_BYTES = 2 * 1024 * 1024
FOREGROUND, BACKGROUND = (0xE0, 0xE0, 0xE0), (0x10, 0x10, 0x10)
CELL_PIXELS = (8, 16)

_ERASE_LINE = b"\x1b[K"
# xterm.js has no kitty keyboard or graphics, side margins, grapheme widths, or theme and size reports.
_FALSE_PROMISE = re.compile(rb"\x1b\[\?\d+u|\x1b_G")
_FALSE_MODE = re.compile(rb"(\x1b\[\?(?:69|2027|2031|2048|5522));\d\$y")


class GhosttyEmulator:
    def __init__(self, cols: int, rows: int, listener: Listener) -> None:
        self._listener = listener
        self._native = native = Native(cols, rows, HISTORY_LINES + SPARE_HISTORY_LINES, FOREGROUND, BACKGROUND)
        native.option("SCROLLBACK_MAX_BYTES", ffi.new("size_t*", MAX_HISTORY_BYTES))
        native.option("CONTINUATION_MAX_BYTES", ffi.new("size_t*", MAX_UNFINISHED_BYTES))
        native.option("KITTY_IMAGE_STORAGE_LIMIT", ffi.new("uint64_t*", 0))
        # No sequence selects this shape, so it stands for "whatever the viewer prefers".
        native.option("DEFAULT_CURSOR_STYLE", ffi.new("int*", lib.GHOSTTY_TERMINAL_CURSOR_STYLE_BLOCK_HOLLOW))
        self._wrap_is_due = ffi.new("bool*")
        native.on_reply(self._reply)
        self._callbacks = {
            "BELL": ffi.callback("GhosttyTerminalBellFn", self._ring),
            "TITLE_CHANGED": ffi.callback("GhosttyTerminalTitleChangedFn", self._retitle),
            "DESKTOP_NOTIFICATION": ffi.callback("GhosttyTerminalDesktopNotificationFn", self._notify),
            "SIZE": ffi.callback("GhosttyTerminalSizeFn", self._report_size),
        }
        for name, callback in self._callbacks.items():
            native.option(name, callback)

    @property
    def size(self) -> tuple[int, int]:
        cols, rows = self._native.size
        return cols, rows

    @property
    def cursor(self) -> tuple[int, int]:
        col, row = self._native.cursor
        return col, row

    def feed(self, output: bytes) -> None:
        # After a character in the last column, "erase to the end of the line" takes that character in libghostty and
        # nothing in xterm.js. Coloured `grep` and `top` send it there, and what viewers showed is what must come back.
        first, *rest = output.split(_ERASE_LINE) if b"\x1b" in output else [output]
        self._native.feed(first)
        handle, wrap_is_due = self._native.handle, self._wrap_is_due
        for piece in rest:
            lib.ghostty_terminal_get(handle, lib.GHOSTTY_TERMINAL_DATA_CURSOR_PENDING_WRAP, wrap_is_due)
            piece = piece if wrap_is_due[0] else _ERASE_LINE + piece
            lib.ghostty_terminal_vt_write(handle, piece, len(piece))

    def resize(self, cols: int, rows: int) -> None:
        self._native.resize(cols, rows, *CELL_PIXELS)

    def draw(self) -> tuple[bytes, int]:
        # A copy without history cannot say how much there is, and behind the alternate screen nor can the original.
        hidden = self._native.on_alternate_screen
        with self._native.copy(history=hidden) as twin:
            twin.feed(ABANDON_SEQUENCE)
            drawing = Drawing(twin)
            drawn = ABANDON_SEQUENCE.encode() + b"".join(drawing.steps(0))
        return drawn, min(HISTORY_LINES, drawing.history_rows if hidden else self._native.history_rows)

    def draw_with_history(self) -> Generator[bytes, None, None]:
        with self._native.copy(history=True) as twin:
            twin.feed(ABANDON_SEQUENCE)
            yield from Drawing(twin).steps(HISTORY_LINES)

    def text(self, history_lines: int) -> str:
        return self._native.plain_text(max(0, self._native.history_rows - history_lines))

    def _reply(self, answer: bytes) -> None:
        if not _FALSE_PROMISE.match(answer):
            self._listener.reply(_FALSE_MODE.sub(rb"\1;0$y", answer))

    def _ring(self, *_: Any) -> None:
        self._listener.ring()

    def _retitle(self, *_: Any) -> None:
        self._listener.retitle(text_of(self._native.read("TITLE", ffi.new("GhosttyString*"))))

    def _notify(self, _: Any, __: Any, notification: Any) -> None:
        self._listener.notify(text_of(notification.title), text_of(notification.body))

    def _report_size(self, _: Any, __: Any, size: Any) -> bool:
        size.columns, size.rows = self.size
        size.cell_width, size.cell_height = CELL_PIXELS
        return True
