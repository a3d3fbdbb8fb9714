"""Turns rows of cells into the escape sequences that draw them.

libghostty's own formatter loses links and rows that hold only a background, and paints gaps in the colour before them.
"""

import itertools
import re
from ctypes import byref, c_bool, c_size_t, c_uint8, c_uint32, c_uint64
from typing import Any

from roost_vm.guest.terminals.ghostty.abi import Constant, GridRef, Style, lib
from roost_vm.guest.terminals.ghostty.native import CELL_BYTES, Native

# The fields of a packed cell. `ghostty_type_json` describes them, and a test compares the two.
CONTENT_SHIFT, STYLE_SHIFT, SPACER_SHIFT, PROTECTED_SHIFT, LINK_SHIFT = 2, 26, 43, 44, 45
_TAG, _STYLE = 0b11, 0xFFFF << STYLE_SHIFT
_GRAPHEME, _PALETTE_BACKGROUND, _RGB_BACKGROUND = 1, 2, 3
_LOOK = _TAG | _STYLE | 1 << PROTECTED_SHIFT | 1 << LINK_SHIFT

_EMPTY, _SPACER = "\0", "\1"
_RUN = re.compile(rb"(.{8})\1*", re.DOTALL)
_GAP = re.compile("\0+")
_FLAGS = {"bold": 1, "faint": 2, "italic": 3, "blink": 5, "inverse": 7, "invisible": 8, "strikethrough": 9}
PLAIN = "\x1b[m"
END_LINK = "\x1b]8;;\x1b\\"


class RowPainter:
    """Good until the terminal is fed again. Each row starts and ends with the default pen."""

    def __init__(self, terminal: Native) -> None:
        self._terminal = terminal
        self._cols: int = terminal.size[0]
        # A row is one big integer, so a mask or a shift treats all of its cells at once.
        self._each = int.from_bytes((1).to_bytes(CELL_BYTES, "little") * self._cols, "little")
        self._looks, self._codes = self._each * _LOOK, self._each * 0x1FFFFF
        self._pens: dict[tuple[int, int], str] = {}
        self._wrapped = False

    def line(self, y: int, cells: bytes, *, last: bool) -> str:
        """Draw row `y`, counted from the oldest line of history, and unless it is the last, go on to the next."""
        ref = self._terminal.ref(0, y)
        continues, self._wrapped = self._wrapped, not last and self._wraps(ref)
        drawn = self._cells(ref, cells, 0, erase=continues)
        if continues and _is_blank(cells[:CELL_BYTES]):
            drawn = " \r" + drawn  # Only a character makes the line before wrap.
        if not self._wrapped:
            return drawn if last else drawn + "\r\n"
        if _is_blank(cells[-CELL_BYTES:]):
            drawn += f"\x1b[{self._cols}G{_background(int.from_bytes(cells[-CELL_BYTES:], 'little'))} {PLAIN}"
        return drawn

    def last_character(self, y: int, cells: bytes) -> tuple[int, str]:
        """The column where the character that ends the row starts, and what draws it."""
        wide = int.from_bytes(cells[-CELL_BYTES:], "little") >> SPACER_SHIFT & 1
        x = max(0, self._cols - 1 - wide)
        tail = cells[x * CELL_BYTES :]
        return x, " " if _is_blank(tail) else self._cells(self._terminal.ref(0, y), tail, x, erase=False)

    def _wraps(self, ref: GridRef) -> bool:
        lib.ghostty_grid_ref_row(byref(ref), byref(row := c_uint64()))
        lib.ghostty_row_get(row, Constant.ROW_DATA_WRAP, byref(wraps := c_bool()))
        return wraps.value

    def _cells(self, ref: GridRef, cells: bytes, first: int, *, erase: bool) -> str:
        """With `erase`, gaps are wiped and not just skipped: a wrap fills the new row with the pen's background."""
        packed = int.from_bytes(cells, "little")
        size = len(cells) if erase else -(-packed.bit_length() // 64) * CELL_BYTES
        codes = packed >> CONTENT_SHIFT & self._codes | packed >> SPACER_SHIFT & self._each
        code_bytes = codes.to_bytes(size, "little")
        looks = packed & self._looks
        if not looks:
            return _characters(code_bytes, erase)
        parts, pen = [], PLAIN
        for run in _RUN.finditer(looks.to_bytes(size, "little")):
            start, end = run.span()
            look = int.from_bytes(run.group(1), "little")
            if look & _TAG >= _PALETTE_BACKGROUND:
                for cell, same in itertools.groupby(memoryview(cells[start:end]).cast("Q")):
                    pen = _background(cell)
                    parts.append(pen + _gap(len(list(same)), erase=True))
                continue
            ref.x = first + start // CELL_BYTES
            if (wanted := self._pen(ref, look & _STYLE)) != pen:
                parts.append(pen := wanted)
            if look & (_GRAPHEME | 1 << LINK_SHIFT):
                text = self._one_by_one(ref, code_bytes[start:end], look)
            else:
                text = _characters(code_bytes[start:end], erase or pen != PLAIN)
            parts.append(f'\x1b[1"q{text}\x1b[0"q' if look >> PROTECTED_SHIFT & 1 else text)
        return "".join(parts) + ("" if pen == PLAIN else PLAIN)

    def _pen(self, ref: GridRef, style: int) -> str:
        if not style:
            return PLAIN
        key = (ref.node, style)  # Each page of rows numbers its styles anew.
        if key not in self._pens:
            lib.ghostty_grid_ref_style(byref(ref), byref(found := Style()))
            self._pens[key] = pen_for(found)
        return self._pens[key]

    def _one_by_one(self, ref: GridRef, code_bytes: bytes, look: int) -> str:
        parts, link = [], ""
        for x, character in enumerate(_decode(code_bytes), ref.x):
            ref.x = x
            if character == _SPACER:
                continue
            if look >> LINK_SHIFT & 1 and (uri := self._uri(ref)) != link:
                parts.append(f"\x1b]8;;{(link := uri)}\x1b\\")
            parts.append(self._grapheme(ref) if look & _GRAPHEME else character.replace(_EMPTY, " "))
        return "".join(parts) + (END_LINK if link else "")

    def _grapheme(self, ref: GridRef) -> str:
        return self._fetch(lib.ghostty_grid_ref_graphemes, ref, c_uint32).decode("utf-32-le", "replace") or " "

    def _uri(self, ref: GridRef) -> str:
        return self._fetch(lib.ghostty_grid_ref_hyperlink_uri, ref, c_uint8).decode(errors="replace")

    def _fetch(self, call: Any, ref: GridRef, kind: Any) -> bytes:
        call(byref(ref), None, 0, byref(count := c_size_t()))
        call(byref(ref), into := (kind * count.value)(), count, byref(count))
        return bytes(into)


def _is_blank(cell: bytes) -> bool:
    packed = int.from_bytes(cell[:CELL_BYTES], "little")
    return packed & _TAG >= _PALETTE_BACKGROUND or not (
        packed >> CONTENT_SHIFT & 0x1FFFFF or packed >> SPACER_SHIFT & 1
    )


def _decode(code_bytes: bytes) -> str:
    return code_bytes.decode("utf-32-le", "replace")[::2]


def _characters(code_bytes: bytes, erase: bool) -> str:
    text = _decode(code_bytes).replace(_SPACER, "")
    return _GAP.sub(lambda gap: _gap(len(gap.group()), erase=erase), text) if _EMPTY in text else text


def _gap(width: int, *, erase: bool) -> str:
    return f"\x1b[{width}X\x1b[{width}C" if erase else f"\x1b[{width}C"


def _background(cell: int) -> str:
    red, green, blue = (cell >> CONTENT_SHIFT & 0xFFFFFF).to_bytes(3, "little")
    if cell & _TAG == _RGB_BACKGROUND:
        return f"\x1b[0;48;2;{red};{green};{blue}m"
    return f"\x1b[0;{_indexed(40, red)}m" if cell & _TAG == _PALETTE_BACKGROUND else PLAIN


def _indexed(base: int, index: int) -> str:
    if index >= 16 or base == 50:
        return f"{base + 8};5;{index}"
    return str(base + index if index < 8 else base + 52 + index)


def pen_for(style: Style) -> str:
    """The SGR sequence that selects a style from any other."""
    codes = [str(code) for name, code in _FLAGS.items() if getattr(style, name)]
    if style.overline:
        codes.append("53")
    if style.underline:
        codes.append("4" if style.underline == 1 else f"4:{style.underline}")
    for base, colour in ((30, style.fg_color), (40, style.bg_color), (50, style.underline_color)):
        if colour.tag == Constant.STYLE_COLOR_PALETTE:
            codes.append(_indexed(base, colour.value & 0xFF))
        elif colour.tag == Constant.STYLE_COLOR_RGB:
            red, green, blue = (colour.value & 0xFFFFFF).to_bytes(3, "little")
            codes.append(f"{base + 8};2;{red};{green};{blue}")
    return f"\x1b[0;{';'.join(codes)}m" if codes else PLAIN
