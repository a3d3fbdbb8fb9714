"""The part of libghostty's C interface that roost uses, bound to the library that pyghostty ships.

Importing pyghostty itself parses the whole header, which would delay a machine's first terminal by longer than its boot
takes. A test compares everything here with pyghostty's declarations, whose names these are without their prefixes.
"""

import ctypes
import importlib.util
from ctypes import c_bool, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any

from roost_vm.errors import UnavailableError


class TerminalOpt(IntEnum):
    WRITE_PTY = 1
    BELL = 2
    TITLE_CHANGED = 5
    SIZE = 6
    COLOR_FOREGROUND = 11
    COLOR_BACKGROUND = 12
    KITTY_IMAGE_STORAGE_LIMIT = 15
    DEFAULT_CURSOR_STYLE = 22
    SCROLLBACK_MAX_BYTES = 27
    SCROLLBACK_MAX_LINES = 28
    DESKTOP_NOTIFICATION = 29
    CONTINUATION_MAX_BYTES = 31


class TerminalData(IntEnum):
    COLS = 1
    ROWS = 2
    CURSOR_X = 3
    CURSOR_Y = 4
    CURSOR_PENDING_WRAP = 5
    ACTIVE_SCREEN = 6
    CURSOR_STYLE = 10
    TITLE = 12
    SCROLLBACK_ROWS = 15
    COLOR_FOREGROUND = 18
    COLOR_BACKGROUND = 19
    COLOR_CURSOR = 20
    COLOR_PALETTE = 21
    COLOR_FOREGROUND_DEFAULT = 22
    COLOR_BACKGROUND_DEFAULT = 23
    COLOR_CURSOR_DEFAULT = 24
    COLOR_PALETTE_DEFAULT = 25
    MODE = 37
    VT_GROUND = 38


class Constant(IntEnum):
    TERMINAL_SCREEN_ALTERNATE = 1
    TERMINAL_CURSOR_STYLE_BLOCK_HOLLOW = 3
    POINT_TAG_SCREEN = 2
    SCROLL_VIEWPORT_ROW = 3
    FORMATTER_FORMAT_PLAIN = 0
    FORMATTER_FORMAT_VT = 1
    STYLE_COLOR_PALETTE = 1
    STYLE_COLOR_RGB = 2
    ROW_DATA_WRAP = 1
    RENDER_STATE_DATA_ROW_ITERATOR = 4
    RENDER_STATE_DATA_CURSOR_VISUAL_STYLE = 10
    RENDER_STATE_ROW_DATA_CELLS_RAW = 5
    RENDER_STATE_CURSOR_VISUAL_STYLE_BAR = 0
    RENDER_STATE_CURSOR_VISUAL_STYLE_BLOCK = 1
    RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE = 2


def _flags(names: str) -> list[tuple[str, Any]]:
    return [(name, c_bool) for name in names.split()]


class _Sized(ctypes.Structure):
    """The library tells versions of a structure apart by the size in its first field."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class String(ctypes.Structure):
    _fields_ = (("ptr", c_void_p), ("len", c_size_t))

    def text(self) -> str:
        return ctypes.string_at(self.ptr, self.len).decode(errors="replace") if self.len else ""


class CellsView(ctypes.Structure):
    _fields_ = (("ptr", c_void_p), ("len", c_size_t))


class TerminalDesktopNotification(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("title", String), ("body", String))


class SizeReportSize(ctypes.Structure):
    _fields_ = (("rows", c_uint16), ("columns", c_uint16), ("cell_width", c_uint32), ("cell_height", c_uint32))


class TerminalModeConfig(ctypes.Structure):
    _fields_ = (("mode", c_uint16), ("value", c_bool))


class Point(ctypes.Structure):
    """A tagged union. As a coordinate, the first word holds the column and, in its upper half, the row."""

    _fields_ = (("tag", c_int), ("value", c_uint64 * 2))


class TerminalScrollViewport(ctypes.Structure):
    _fields_ = (("tag", c_int), ("value", c_uint64 * 2))


class GridRef(_Sized):
    _fields_ = (("size", c_size_t), ("node", c_void_p), ("x", c_uint16), ("y", c_uint16))


class Selection(_Sized):
    _fields_ = (("size", c_size_t), ("start", GridRef), ("end", GridRef), ("rectangle", c_bool))


class StyleColor(ctypes.Structure):
    """The low bytes of `value` are a palette index, or red, green and blue."""

    _fields_ = (("tag", c_int), ("value", c_uint64))


class Style(_Sized):
    _fields_ = (
        ("size", c_size_t),
        *((name, StyleColor) for name in ("fg_color", "bg_color", "underline_color")),
        *_flags("bold italic faint blink inverse invisible strikethrough overline"),
        ("underline", c_int),
    )


class FormatterScreenExtra(_Sized):
    _fields_ = (("size", c_size_t), *_flags("cursor style hyperlink protection kitty_keyboard charsets"))


class FormatterTerminalExtra(_Sized):
    _fields_ = (
        ("size", c_size_t),
        *_flags("palette modes scrolling_region tabstops pwd keyboard"),
        ("screen", FormatterScreenExtra),
    )


class FormatterTerminalOptions(_Sized):
    _fields_ = (
        ("size", c_size_t),
        ("emit", c_int),
        *_flags("unwrap trim"),
        ("extra", FormatterTerminalExtra),
        ("selection", ctypes.POINTER(Selection)),
    )


Rgb = c_uint8 * 3
_P = c_void_p
PlainCallback = ctypes.CFUNCTYPE(None, _P, _P)
WriteCallback = ctypes.CFUNCTYPE(None, _P, _P, _P, c_size_t)
NotificationCallback = ctypes.CFUNCTYPE(None, _P, _P, ctypes.POINTER(TerminalDesktopNotification))
SizeCallback = ctypes.CFUNCTYPE(c_bool, _P, _P, ctypes.POINTER(SizeReportSize))

ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "free": (_P, _P, c_size_t),
    "terminal_new": (_P, _P, c_uint16, c_uint16),
    "terminal_free": (_P,),
    "terminal_set": (_P, c_int, _P),
    "terminal_get": (_P, c_int, _P),
    "terminal_vt_write": (_P, _P, c_size_t),
    "terminal_resize": (_P, c_uint16, c_uint16, c_uint32, c_uint32),
    "terminal_scroll_viewport": (_P, TerminalScrollViewport),
    "terminal_grid_ref": (_P, Point, _P),
    "grid_ref_row": (_P, _P),
    "grid_ref_style": (_P, _P),
    "grid_ref_graphemes": (_P, _P, c_size_t, _P),
    "grid_ref_hyperlink_uri": (_P, _P, c_size_t, _P),
    "row_get": (c_uint64, c_int, _P),
    "snapshot_encode_alloc": (_P, _P, _P, _P),
    "snapshot_decoder_new_buf": (_P, _P, _P, c_size_t),
    "snapshot_decoder_ready": (_P, _P),
    "snapshot_decoder_decode": (_P, _P),
    "snapshot_decoder_free": (_P,),
    "formatter_terminal_new": (_P, _P, _P, FormatterTerminalOptions),
    "formatter_format_alloc": (_P, _P, _P, _P),
    "formatter_free": (_P,),
    "render_state_new": (_P, _P),
    "render_state_update": (_P, _P),
    "render_state_get": (_P, c_int, _P),
    "render_state_free": (_P,),
    "render_state_row_iterator_new": (_P, _P),
    "render_state_row_iterator_next": (_P,),
    "render_state_row_iterator_free": (_P,),
    "render_state_row_get": (_P, c_int, _P),
}


def _load() -> ctypes.PyDLL:
    package = importlib.util.find_spec("pyghostty")
    if package is None or package.origin is None:
        raise UnavailableError("Terminals need the pyghostty package, which this machine's Python lacks.")
    library = ctypes.PyDLL(str(Path(package.origin).with_name("_lib") / "libghostty-vt.so"))
    for name, arguments in ARGUMENTS.items():
        getattr(library, f"ghostty_{name}").argtypes = arguments
    library.ghostty_render_state_row_iterator_next.restype = c_bool
    return library


lib = _load()


def check(result: int) -> None:
    if result:
        raise UnavailableError(f"The terminal's emulator failed with code {result}. The machine may be out of memory.")
