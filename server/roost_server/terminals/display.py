"""Draws the terminal protocol on a real terminal, which can neither be reset outright nor have history put above it."""

import re

from roost_vm.link.messages.terminals import History, Kind, Screen

MAX_HELD_BYTES = 24 * 1024 * 1024
"""History is held until it is whole, with the output that came meanwhile. Past this it is given up."""

# Saving the cursor first keeps it in place where the main screen is already the active one.
_MAIN_SCREEN = b"\x18\x1b7\x1b[?1049l\x1b7\x1b[r\x1b8"
_USUAL_MODES = (
    b"\x1b[?1;5;9;45;69;1000;1002;1003;1004;1005;1006;1015;1016;2004;2026l\x1b[?7;25h\x1b[4;20l\x1b>"
    b"\x1b[>4m\x1b[0 q\x1b(B\x1b)B\x0f\x1b[m\x1b]8;;\x1b\\"
)
# In two parts, since tmux and others copy a screen into their history when it is erased whole.
_BLANK = _MAIN_SCREEN + _USUAL_MODES + b"\x1b[?6l\x1b[1;2H\x1b[J\x1b[H\x1b[K"
_ERASE_HISTORY = b"\x1b[3J"
_PUSH_TITLE, _POP_TITLE = b"\x1b[22t", b"\x1b[23t"
_SETS_COLOURS = re.compile(rb"\x1b\](?:4|1[012]);")
_USUAL_COLOURS = b"\x1b]104\x07\x1b]110\x07\x1b]111\x07\x1b]112\x07"


class Display:
    """Each method returns the bytes to write."""

    def __init__(self) -> None:
        self.offset: int | None = None
        """Where to resume, once a whole live screen has been drawn."""
        self.lacks_history = False
        self.is_marked = False
        """A notice covers part of the screen."""
        self.size: tuple[int, int] | None = None
        self._screen: Screen | None = None
        self._screen_left = 0
        self._has_drawn_history = False
        self._colours_changed = False
        self._history_left = 0
        self._history = bytearray()
        self._since_history = bytearray()

    def screen(self, screen: Screen, own_rows: int) -> bytes:
        # What the user's own shell showed moves up into their history.
        start = _PUSH_TITLE + b"\r" + b"\n" * own_rows if self._screen is None else b""
        self._screen, self._screen_left = screen, screen.bytes
        self.offset, self.size, self.is_marked = None, (screen.cols, screen.rows), False
        if screen.reason in ("attach", "lag"):
            self.lacks_history = screen.history_lines > 0
        self.drop_history()
        return start + _BLANK

    def history(self, history: History) -> None:
        self.drop_history()
        self._history_left = history.bytes

    def drop_history(self) -> None:
        self._history_left, self._history, self._since_history = 0, bytearray(), bytearray()

    def frame(self, kind: int, payload: bytes) -> bytes:
        self._colours_changed = self._colours_changed or bool(_SETS_COLOURS.search(payload))
        if len(self._history) + len(self._since_history) > MAX_HELD_BYTES:
            self.drop_history()
        if kind == Kind.OUTPUT:
            self.offset = None if self.offset is None else self.offset + len(payload)
            if self._history_left:
                self._since_history += payload
            return payload
        if kind == Kind.SCREEN and self._screen:
            self._screen_left -= len(payload)
            if not self._screen_left and self._screen.reason != "saved":
                self.offset = self._screen.offset
            return payload
        if kind == Kind.HISTORY and self._history_left:
            self._history += payload
            self._history_left -= len(payload)
            if not self._history_left:
                return self._redraw_with_history()
        return b""

    def notice(self, text: str, own_cols: int) -> bytes:
        line = "".join(character if character.isprintable() else "?" for character in f"roost: {text}")
        if self._screen is None:
            return f"{line}\r\n".encode()
        self.is_marked = True
        return f"\x18\x1b7\x1b(B\x0f\x1b[999H\x1b[0;7m\x1b[2K{line[: own_cols - 1]}\x1b8".encode()

    def leave(self) -> bytes:
        """Undo whatever the machine's programs did to the user's terminal."""
        if self._screen is None:
            return b""
        return _MAIN_SCREEN + _USUAL_MODES + _USUAL_COLOURS * self._colours_changed + _POP_TITLE + b"\r\n"

    def _redraw_with_history(self) -> bytes:
        # The first time, all that is above the screen is the user's own. Later it holds lines that would show twice.
        drawn = _BLANK + _ERASE_HISTORY * self._has_drawn_history + self._history + self._since_history
        self.lacks_history, self._has_drawn_history = False, True
        self.drop_history()
        return drawn
