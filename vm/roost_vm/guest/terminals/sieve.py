"""Cuts a program's output at whole sequences, and takes out the queries that viewers must not answer."""

import re

MAX_SEQUENCE_BYTES = 1024 * 1024
"""A longer escape sequence is dropped. Only strings grow so long: a huge clipboard, or an image."""

_QUERY = re.compile(
    rb"""\x1b(?:
        \[(?: [>=]?[0-9;]*c                   # device attributes
            | \??[0-9;]*n                     # status and cursor position
            | \??[0-9;]*\$p                   # a mode's state
            | >[0-9]*q                        # version
            | \?[0-9;]*[umS]                  # keyboard protocols and graphics limits
            | (?:1[1345689]|2[01])(?:;[0-9]*)*t   # window size and title
            | [01]?x )                        # terminal parameters
      | Z
      | \](?:4|5|1[0-9]|2[12]|52);[^\x07\x1b?]*\?[^\x07\x1b]*(?:\x07|\x1b\\|(?=\x1b))   # colours and the clipboard
      | (?:P[$+]q|_G)[^\x1b]*(?:\x1b\\|(?=\x1b))   # settings, terminfo and kitty graphics
    )""",
    re.VERBOSE,
)
# Like the query that it stands for, it ends any sequence before it, so what is left cannot join into a new query.
_NOTHING = b"\x1b\\"

_OPEN_CONTROL = re.compile(rb"\x1b(?:\[[^\x18\x1a\x40-\x7e]{0,256}|[\x20-\x2f]{0,8})\Z")
_OPEN_STRING = re.compile(rb"\x1b(?:\][^\x07\x18\x1a\x1b]*|[PX^_][^\x18\x1a\x1b]*)\x1b?\Z")
_STRING_END = re.compile(rb"[\x07\x18\x1a\x1b]")
_OPEN_CHARACTER = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


class Sieve:
    """Holds back an unfinished sequence or character, so a screen can be drawn between any two results."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._in_string = False
        self._dropping = False

    def whole(self, data: bytes) -> bytes:
        """Return all that is complete once `data` has come."""
        if not (self._held or self._in_string or b"\x1b" in data) and data[-1:].isascii():
            return data
        if self._in_string:
            end = _STRING_END.search(data)
            if not end:
                self._hold(data)
                return b""
            if self._dropping:
                data = data[end.start() if end.group() == b"\x1b" else end.end() :]
                self._dropping = False
        if self._held:
            data = bytes(self._held) + data
            self._held.clear()
        cut = _unfinished_from(data)
        self._in_string = not data.endswith(b"\x1b") and bool(_OPEN_STRING.match(data, cut))
        self._hold(data[cut:])
        return data[:cut]

    def _hold(self, data: bytes) -> None:
        if not self._dropping:
            self._held += data
        if self._in_string and len(self._held) > MAX_SEQUENCE_BYTES:
            self._dropping = True
            self._held.clear()


def _unfinished_from(data: bytes) -> int:
    last = data.rfind(b"\x1b")
    if last >= 0:
        # A final ESC may be the first half of the terminator of the string before it.
        before = data.rfind(b"\x1b", 0, last) if last == len(data) - 1 else -1
        if before >= 0 and _OPEN_STRING.match(data, before):
            return before
        if _OPEN_CONTROL.match(data, last) or _OPEN_STRING.match(data, last):
            return last
    character = _OPEN_CHARACTER.search(data, max(0, len(data) - 3))
    return character.start() if character else len(data)


def without_queries(output: bytes) -> bytes:
    """`output` must hold whole sequences."""
    return _QUERY.sub(lambda _: _NOTHING, output) if b"\x1b" in output else output
