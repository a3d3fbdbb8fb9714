"""Keeps the end of a flood of plain lines unparsed, since the rest scrolls out of history before anybody looks.

Plain output holds only text, tabs, line ends, colours and "erase in line". On a terminal that scrolls as a whole, it
changes nothing but the rows that it passes and the pen. So once enough lines follow, its colours can stand for it.
"""

import re
from collections import deque
from dataclasses import dataclass, field

FIRST_BYTES = 2048
"""Less than this at once is no flood."""
PIECE_BYTES = 16 * 1024
LINE_BYTES = 160
"""Output with longer lines on average is parsed as it comes. This bounds what is held, and the time to catch up."""
SLACK_BYTES = 4096
PROMPT_BYTES = 512
MAX_ENDING_BYTES = 4096

_TEXT_AND_ESCAPE = bytes(range(0x20, 0x100)) + b"\t\x1b"
_OTHER_SEQUENCE = re.compile(rb"\x1b(?!\[(?:[0-9;:]*m|[012]?K))")
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")
_CHARACTER = re.compile(rb" |[\nm][!-~]")  # In plain output, these cannot be part of a sequence.


@dataclass(slots=True)
class _Piece:
    output: bytearray = field(default_factory=bytearray)
    lines: int = 0

    @property
    def pen(self) -> bytes:
        """Sequences that leave the pen as the whole piece would."""
        if b"\x1b" not in self.output:
            return b""
        last_reset = max(0, self.output.rfind(b"\x1b[m"), self.output.rfind(b"\x1b[0m"))
        return b"".join(_COLOUR.findall(self.output, last_reset))


class Flood:
    """What has come since output that `begins` one was parsed."""

    def __init__(self) -> None:
        self.lines = 0
        self.ending = b""
        """The first output that was not plain, such as a prompt, and all since."""
        self._pieces = deque([_Piece()])

    @staticmethod
    def begins(output: bytes) -> bool:
        return len(output) >= FIRST_BYTES and bool(_plain_lines(output))

    def add(self, output: bytes) -> None:
        if self.ending:
            self.ending += output
        elif not self._hold(output):
            # One read may bring both the last lines and the prompt.
            cut = output.rfind(b"\n", 0, -PROMPT_BYTES) + 1
            self.ending = output[cut:] if self._hold(output[:cut]) else output

    def _hold(self, output: bytes) -> bool:
        if (lines := _plain_lines(output)) is None:
            return False
        if len(self._pieces[-1].output) >= PIECE_BYTES:
            self._pieces.append(_Piece())
        piece = self._pieces[-1]
        if len(piece.output) + len(output) > (piece.lines + lines) * LINE_BYTES + SLACK_BYTES:
            return False
        piece.output += output
        piece.lines += lines
        self.lines += lines
        return True

    def shorten(self, lines: int) -> bytes:
        """Forget what at least `lines` lines follow, and return what to parse in its place."""
        pens = []
        while self._pieces and self.lines - self._pieces[0].lines >= lines:
            piece = self._pieces.popleft()
            self.lines -= piece.lines
            pens.append(piece.pen)
        return b"".join(pens)

    def take(self) -> bytes | None:
        """The oldest piece, if any is left. Once a flood is being taken, only its ending may grow."""
        if not self._pieces:
            return None
        piece = self._pieces.popleft()
        self.lines -= piece.lines
        return bytes(piece.output)

    def copy(self) -> "Flood":
        """Without the ending. To shorten and take, not to add to."""
        twin = Flood()
        twin.lines, twin._pieces = self.lines, self._pieces.copy()
        return twin


def _plain_lines(output: bytes) -> int | None:
    """How many lines `output` ends, or None if it is not plain.

    They count only beside a character: a terminal remembers the last one, and may have a shift waiting for the next.
    """
    if b"\x1b" in output and _OTHER_SEQUENCE.search(output):
        return None
    controls = output.translate(None, _TEXT_AND_ESCAPE)
    if controls.strip(b"\r\n"):
        return None
    return controls.count(b"\r\n") if _CHARACTER.search(output) else 0
