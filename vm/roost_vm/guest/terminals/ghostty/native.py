"""One of libghostty's terminals, and the ways to look into it."""

import contextlib
import ctypes
import weakref
from collections.abc import Iterator
from ctypes import byref, c_bool, c_int, c_size_t, c_uint16, c_void_p
from typing import Any, Self, TypeVar

from roost_vm.errors import UnavailableError
from roost_vm.guest.terminals.ghostty import abi
from roost_vm.guest.terminals.ghostty.abi import Constant, TerminalData, check, lib

T = TypeVar("T", bound="ctypes._CData")

CELL_BYTES = 8


class Native:
    """Rows are counted from the oldest line of history, but for the cursor's."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        self.close = weakref.finalize(self, lib.ghostty_terminal_free, handle)

    @classmethod
    def new(cls, cols: int, rows: int) -> Self:
        check(lib.ghostty_terminal_new(None, byref(handle := c_void_p()), cols, rows))
        return cls(handle)

    def feed(self, output: bytes) -> None:
        lib.ghostty_terminal_vt_write(self.handle, output, len(output))

    def read(self, what: TerminalData, into: T) -> T:
        """Fill `into` and return it. It is left as it was if the terminal has no such value."""
        lib.ghostty_terminal_get(self.handle, what, byref(into))
        return into

    @property
    def size(self) -> tuple[int, int]:
        return self.read(TerminalData.COLS, c_uint16()).value, self.read(TerminalData.ROWS, c_uint16()).value

    @property
    def cursor(self) -> tuple[int, int]:
        return self.read(TerminalData.CURSOR_X, c_uint16()).value, self.read(TerminalData.CURSOR_Y, c_uint16()).value

    @property
    def wrap_is_due(self) -> bool:
        """A character went into the last column, and the next one will start a new row."""
        return self.read(TerminalData.CURSOR_PENDING_WRAP, c_bool()).value

    @property
    def history_rows(self) -> int:
        return self.read(TerminalData.SCROLLBACK_ROWS, c_size_t()).value

    @property
    def on_alternate_screen(self) -> bool:
        return self.read(TerminalData.ACTIVE_SCREEN, c_int()).value == Constant.TERMINAL_SCREEN_ALTERNATE

    @property
    def scrolls_freely(self) -> bool:
        """No sequence is under way and no margin is set, so text goes to the screen and every row scrolls."""
        return self.read(TerminalData.VT_GROUND, c_bool()).value and not self.settings("scrolling_region")

    def mode(self, number: int, *, ansi: bool = False) -> bool:
        return bool(self.read(TerminalData.MODE, abi.TerminalModeConfig(number | ansi << 15)).value)

    def ref(self, x: int, y: int) -> abi.GridRef:
        """Good until the terminal is fed again."""
        point = abi.Point(Constant.POINT_TAG_SCREEN, (x | y << 32, 0))
        check(lib.ghostty_terminal_grid_ref(self.handle, point, byref(ref := abi.GridRef())))
        return ref

    @contextlib.contextmanager
    def copy(self, *, history: bool) -> Iterator["Native"]:
        """A twin that can be taken apart to see what the library shows no other way: hidden screen, saved cursor."""
        data, size, decoder, handle = c_void_p(), c_size_t(), c_void_p(), c_void_p()
        check(lib.ghostty_snapshot_encode_alloc(self.handle, None, byref(data), byref(size)))
        try:
            check(lib.ghostty_snapshot_decoder_new_buf(None, byref(decoder), data, size))
            decode = lib.ghostty_snapshot_decoder_decode if history else lib.ghostty_snapshot_decoder_ready
            check(decode(decoder, byref(handle)))
        finally:
            lib.ghostty_snapshot_decoder_free(decoder)
            lib.ghostty_free(None, data, size)
        with contextlib.closing(Native(handle)) as twin:
            yield twin

    @property
    def can_be_copied(self) -> bool:
        try:
            with self.copy(history=False):
                return True
        except UnavailableError:
            return False

    def settings(self, *names: str) -> bytes:
        """The sequences with which the library's formatter restores the named parts of the state."""
        # The formatter always draws some cells, so have it draw one, and take that out again.
        corner = self.ref(0, self.history_rows)
        cell, both = (self._format(corner, corner, extras) for extras in ((), names))
        return both.removesuffix(cell) if names == ("tabstops",) else both.removeprefix(cell)

    def plain_text(self, first_row: int) -> str:
        """From `first_row` to the end, with wrapped lines joined."""
        cols, rows = self.size
        end = self.ref(cols - 1, self.history_rows + rows - 1)
        return self._format(self.ref(0, first_row), end, (), plain=True).decode(errors="replace")

    def _format(self, start: abi.GridRef, end: abi.GridRef, extras: tuple[str, ...], *, plain: bool = False) -> bytes:
        extra = abi.FormatterTerminalExtra(screen=abi.FormatterScreenExtra())
        for name in extras:
            setattr(extra if hasattr(extra, name) else extra.screen, name, True)
        options = abi.FormatterTerminalOptions(
            emit=Constant.FORMATTER_FORMAT_PLAIN if plain else Constant.FORMATTER_FORMAT_VT,
            unwrap=plain,
            trim=plain,
            extra=extra,
            selection=ctypes.pointer(abi.Selection(start=start, end=end)),
        )
        formatter, data, size = c_void_p(), c_void_p(), c_size_t()
        check(lib.ghostty_formatter_terminal_new(None, byref(formatter), self.handle, options))
        try:
            check(lib.ghostty_formatter_format_alloc(formatter, None, byref(data), byref(size)))
            return ctypes.string_at(data, size.value) if size.value else b""
        finally:
            lib.ghostty_free(None, data, size)
            lib.ghostty_formatter_free(formatter)


class Viewport:
    """Reads whole rows of packed cells, which is far quicker than a call for each cell."""

    def __init__(self, terminal: Native) -> None:
        self._terminal = terminal
        self._state, self._rows = c_void_p(), c_void_p()
        check(lib.ghostty_render_state_new(None, byref(self._state)))
        check(lib.ghostty_render_state_row_iterator_new(None, byref(self._rows)))

    def close(self) -> None:
        lib.ghostty_render_state_row_iterator_free(self._rows)
        lib.ghostty_render_state_free(self._state)

    @property
    def cursor_shape(self) -> int:
        self._read(Constant.RENDER_STATE_DATA_CURSOR_VISUAL_STYLE, shape := c_int())
        return shape.value

    def rows_from(self, top: int) -> list[bytes]:
        """A screenful of rows. `top` must be in history, or be the screen's first row."""
        target = abi.TerminalScrollViewport(Constant.SCROLL_VIEWPORT_ROW, (top, 0))
        lib.ghostty_terminal_scroll_viewport(self._terminal.handle, target)
        self._read(Constant.RENDER_STATE_DATA_ROW_ITERATOR, self._rows)
        view, found = abi.CellsView(), []
        while lib.ghostty_render_state_row_iterator_next(self._rows):
            check(lib.ghostty_render_state_row_get(self._rows, Constant.RENDER_STATE_ROW_DATA_CELLS_RAW, byref(view)))
            found.append(ctypes.string_at(view.ptr, view.len * CELL_BYTES))
        return found

    def _read(self, what: Constant, into: Any) -> None:
        check(lib.ghostty_render_state_update(self._state, self._terminal.handle))
        check(lib.ghostty_render_state_get(self._state, what, byref(into)))
