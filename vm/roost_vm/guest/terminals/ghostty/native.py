"""The calls into libghostty that pyghostty's own `Terminal` does not wrap."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import check, union_fn
from pyghostty.core import init_sized, read_buf


class Native(Terminal):  # type: ignore[misc]  # pyghostty has no types
    @property
    def handle(self) -> Any:
        return self._t[0]

    def option(self, name: str, value: Any) -> None:
        check(lib.ghostty_terminal_set(self.handle, getattr(lib, f"GHOSTTY_TERMINAL_OPT_{name}"), value), name)

    def read(self, name: str, into: Any) -> Any:
        """Fill `into` and return it, or None if the terminal has no such value."""
        failed = lib.ghostty_terminal_get(self.handle, getattr(lib, f"GHOSTTY_TERMINAL_DATA_{name}"), into)
        return None if failed else into

    @property
    def history_rows(self) -> int:
        return int(self.get("scrollback_rows", "size_t"))

    @property
    def on_alternate_screen(self) -> bool:
        return bool(self.get("active_screen", "GhosttyTerminalScreen") == lib.GHOSTTY_TERMINAL_SCREEN_ALTERNATE)

    @contextlib.contextmanager
    def copy(self, *, history: bool) -> Iterator[Self]:
        """A twin that can be taken apart to see what the library shows no other way: hidden screen, saved cursor."""
        data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
        decoder = ffi.new("GhosttySnapshotDecoder*")
        twin = object.__new__(type(self))
        twin._t, twin._cb_err = ffi.new("GhosttyTerminal*"), None
        check(lib.ghostty_snapshot_encode_alloc(self.handle, ffi.NULL, data, size), "snapshot")
        try:
            check(lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, data[0], size[0]), "decoder")
            decode = lib.ghostty_snapshot_decoder_decode if history else lib.ghostty_snapshot_decoder_ready
            check(decode(decoder[0], twin._t), "decode")
        finally:
            lib.ghostty_snapshot_decoder_free(decoder[0])
            lib.ghostty_free(ffi.NULL, data[0], size[0])
        try:
            yield twin
        finally:
            lib.ghostty_terminal_free(twin.handle)

    def scroll_to(self, row: int) -> None:
        """Put `row`, counted from the oldest line of history, at the top of the viewport."""
        # The argument is a tagged union with the layout of a point, which pyghostty knows how to pass.
        scroll = union_fn("ghostty_terminal_scroll_viewport", "void(*)(GhosttyTerminal, GhosttyPointS)")
        target = ffi.new("GhosttyTerminalScrollViewport*")
        target.tag, target.value.row = lib.GHOSTTY_SCROLL_VIEWPORT_ROW, row
        scroll(self.handle, ffi.cast("GhosttyPointS*", target)[0])

    def settings(self, *names: str) -> bytes:
        """The sequences with which the library's formatter restores the named parts of the state."""
        # The formatter always draws some cells, so have it draw one, and take that out again.
        corner = init_sized("GhosttySelection")
        corner.start = corner.end = self.ref(0, 0)[0]
        cell, both = self._format(corner, ()), self._format(corner, names)
        return both.removesuffix(cell) if names == ("tabstops",) else both.removeprefix(cell)

    def _format(self, selection: Any, extras: tuple[str, ...]) -> bytes:
        options = init_sized("GhosttyFormatterTerminalOptions")
        options.emit, options.selection = lib.GHOSTTY_FORMATTER_FORMAT_VT, selection
        for name in extras:
            setattr(options.extra if hasattr(options.extra, name) else options.extra.screen, name, True)
        formatter = ffi.new("GhosttyFormatter*")
        data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
        check(lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self.handle, options[0]), "formatter")
        try:
            check(lib.ghostty_formatter_format_alloc(formatter[0], ffi.NULL, data, size), "format")
            return bytes(ffi.buffer(data[0], size[0])) if size[0] else b""
        finally:
            lib.ghostty_free(ffi.NULL, data[0], size[0])
            lib.ghostty_formatter_free(formatter[0])

    def plain_text(self, first_row: int) -> str:
        """From `first_row`, counted from the oldest line of history, to the end, with wrapped lines joined."""
        cols, rows = self.size
        selection = init_sized("GhosttySelection")
        selection.start, selection.end = self.ref(0, first_row, "screen")[0], self.ref(cols - 1, rows - 1)[0]
        options = init_sized("GhosttyTerminalSelectionFormatOptions")
        options.emit, options.selection = lib.GHOSTTY_FORMATTER_FORMAT_PLAIN, selection
        options.unwrap = options.trim = True
        return str(read_buf(lambda *out: lib.ghostty_terminal_selection_format_buf(self.handle, options[0], *out)))


class Viewport:
    """Reads whole rows of packed cells, which is far quicker than a call for each cell."""

    def __init__(self, terminal: Native) -> None:
        self._terminal = terminal
        self._state = ffi.new("GhosttyRenderState*")
        self._rows = ffi.new("GhosttyRenderStateRowIterator*")
        check(lib.ghostty_render_state_new(ffi.NULL, self._state), "render state")
        check(lib.ghostty_render_state_row_iterator_new(ffi.NULL, self._rows), "row iterator")

    def close(self) -> None:
        lib.ghostty_render_state_row_iterator_free(self._rows[0])
        lib.ghostty_render_state_free(self._state[0])

    def get(self, name: str, into: Any) -> Any:
        check(lib.ghostty_render_state_update(self._state[0], self._terminal.handle), "render")
        key = getattr(lib, f"GHOSTTY_RENDER_STATE_DATA_{name}")
        check(lib.ghostty_render_state_get(self._state[0], key, into), name)
        return into[0]

    def rows_from(self, top: int) -> list[bytes]:
        """A screenful of rows, eight bytes to a cell. `top` must be in history, or be the screen's first row."""
        self._terminal.scroll_to(top)
        rows = self.get("ROW_ITERATOR", self._rows)
        view = ffi.new("GhosttyCellsView*")
        found = []
        while lib.ghostty_render_state_row_iterator_next(rows):
            lib.ghostty_render_state_row_get(rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, view)
            found.append(bytes(ffi.buffer(view.ptr, view.len * 8)))
        return found


def text_of(string: Any) -> str:
    return bytes(ffi.buffer(string.ptr, string.len)).decode(errors="replace") if string.len else ""
