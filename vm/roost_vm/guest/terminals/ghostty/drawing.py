"""Writes the sequences that bring a fresh terminal to the state of one of libghostty's."""

import contextlib
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

from roost_vm.guest.terminals.ghostty.abi import Constant, Rgb, Style, TerminalData
from roost_vm.guest.terminals.ghostty.native import Native, Viewport
from roost_vm.guest.terminals.ghostty.rows import PLAIN, RowPainter, pen_for

ABANDON_SEQUENCE = b"\x18"
"""A parser may have been left in the middle of something."""
_NEUTRAL = f'{PLAIN}\x1b[0"q\x1b(B\x1b)B\x1b*B\x1b+B\x0f\x1b[?6l'
# In the order to set them: of the mouse modes, and of their encodings, a viewer obeys the last.
_MODES_OFF_AT_FIRST = (1, 5, 9, 45, 67, 1000, 1002, 1003, 1004, 1005, 1015, 1006, 1016, 2004)
_MODES_ON_AT_FIRST = (7, 25)
_ANSI_MODES = (4, 20)
_ORIGIN, _KEYPAD, _MARGINS = 6, 66, 69
_SHAPES: dict[int, int] = {
    Constant.RENDER_STATE_CURSOR_VISUAL_STYLE_BLOCK: 2,
    Constant.RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE: 4,
    Constant.RENDER_STATE_CURSOR_VISUAL_STYLE_BAR: 6,
}


class Cursor(NamedTuple):
    x: int
    y: int
    relative: bool
    """Origin mode: positions count from the top of the scrolling region."""
    last_character: str
    """Set if the next character will wrap. Only drawing the row's last character again brings that back."""
    pen: str

    def restore(self, top_margin: int = 0) -> str:
        origin, y = ("\x1b[?6h", max(0, self.y - top_margin)) if self.relative else ("", self.y)
        return f"{origin}\x1b[{y + 1};{self.x + 1}H{self.last_character}{self.pen}"


class Drawing:
    """Takes `twin` apart as it goes, so give it a copy."""

    def __init__(self, twin: Native) -> None:
        twin.feed(ABANDON_SEQUENCE)
        self._twin = twin
        self._viewport = Viewport(twin)
        self.history_rows = 0
        """How much history the main screen has. Known after the first step."""

    def steps(self, history_lines: int) -> Generator[bytes, None, None]:
        """Yield history a screenful at a time, and last everything else."""
        twin = self._twin
        with contextlib.closing(self._viewport):
            finish = self._settings()
            alternate = ""
            if twin.on_alternate_screen:
                mode = next((mode for mode in (1049, 1047) if twin.mode(mode)), 47)
                alternate = f"\x1b[?{mode}h{_NEUTRAL}\x1b[H\x1b[2J{self._screen(RowPainter(twin))}"
                twin.feed(b"\x1b[?47l")
            self.history_rows = twin.history_rows
            painter = RowPainter(twin)
            for piece in self._history(painter, history_lines):
                yield piece.encode()
            yield (self._screen(painter) + alternate + finish).encode()

    def _history(self, painter: RowPainter, lines: int) -> Iterator[str]:
        end = self._twin.history_rows
        for top in range(max(0, end - lines), end, self._twin.size[1]):
            rows = self._viewport.rows_from(top)[: end - top]
            yield "".join(painter.line(y, cells, last=False) for y, cells in enumerate(rows, top))

    def _screen(self, painter: RowPainter) -> str:
        """The active screen's cells and its saved cursor. After the main screen, mode 1049 saves the same again."""
        top = self._twin.history_rows
        rows = self._viewport.rows_from(top)
        last = top + len(rows) - 1
        drawn = "".join(painter.line(y, cells, last=y == last) for y, cells in enumerate(rows, top))
        self._twin.feed(b"\x1b8")
        return f"{drawn}{self._cursor().restore()}\x1b7"

    def _cursor(self) -> Cursor:
        twin = self._twin
        (x, y), last_character = twin.cursor, ""
        if twin.wrap_is_due and x == twin.size[0] - 1:
            top = twin.history_rows
            x, last_character = RowPainter(twin).last_character(top + y, self._viewport.rows_from(top)[y])
        pen = pen_for(twin.read(TerminalData.CURSOR_STYLE, Style()))
        return Cursor(x, y, twin.mode(_ORIGIN), last_character, pen + twin.settings("protection", "charsets").decode())

    def _settings(self) -> str:
        """Everything but cells and saved cursors. The order matters, since several of these move the cursor."""
        twin = self._twin
        region = twin.settings("scrolling_region").decode()
        margins = re.match(r"\x1b\[(\d+);\d+r", region)
        parts = [
            _NEUTRAL,
            self._tab_stops(),
            f"\x1b[?{_MARGINS}h" * twin.mode(_MARGINS),
            region,
            self._cursor().restore(int(margins[1]) - 1 if margins else 0),
            twin.settings("hyperlink", "keyboard", "kitty_keyboard").decode(errors="replace"),
            *(f"\x1b[?{mode}h" for mode in _MODES_OFF_AT_FIRST if twin.mode(mode)),
            *(f"\x1b[?{mode}l" for mode in _MODES_ON_AT_FIRST if not twin.mode(mode)),
            *(f"\x1b[{mode}h" for mode in _ANSI_MODES if twin.mode(mode, ansi=True)),
            "\x1b=" * twin.mode(_KEYPAD),
            self._cursor_shape(),
            *self._colours(),
        ]
        return "".join(parts)

    def _tab_stops(self) -> str:
        stops = self._twin.settings("tabstops").decode()
        usual = list(range(9, self._twin.size[0], 8))
        found = [int(column) for column in re.findall(r"(\d+)G", stops)]
        return "" if found in (usual, [*usual, self._twin.size[0]]) else stops

    def _cursor_shape(self) -> str:
        shape = _SHAPES.get(self._viewport.cursor_shape)
        blinks = self._twin.mode(12)
        return f"\x1b[{shape - blinks} q" if shape else "\x1b[?12h" * blinks

    def _colours(self) -> Iterator[str]:
        """Only those that a program changed: the rest are up to the viewer's theme."""
        for command, name, count in (
            (4, "PALETTE", 256),
            (10, "FOREGROUND", 1),
            (11, "BACKGROUND", 1),
            (12, "CURSOR", 1),
        ):
            now, default = (self._rgb(f"COLOR_{name}{suffix}", count) for suffix in ("", "_DEFAULT"))
            for index in range(count if now != default else 0):
                colour = now[index * 3 : index * 3 + 3]
                if colour != default[index * 3 : index * 3 + 3]:
                    yield f"\x1b]{command};{f'{index};' if count > 1 else ''}rgb:{colour.hex('/')}\x1b\\"

    def _rgb(self, name: str, count: int) -> bytes:
        return bytes(self._twin.read(TerminalData[name], (Rgb * count)()))
