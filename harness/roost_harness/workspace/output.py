"""A command's output, kept within a fixed size however much of it comes."""

import codecs
import re

HEAD_CHARS = 10_000
TAIL_CHARS = 20_000
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|\x00")


class Output:
    def __init__(self) -> None:
        self.length = 0
        self._head = ""
        self._tail = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        """No data marks the end."""
        text = self._decoder.decode(data, final=not data)
        self.length += len(text)
        room = HEAD_CHARS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-TAIL_CHARS:]

    def since(self, offset: int) -> str:
        """The text from character `offset` on, without colours, saying how much of it was not kept."""
        tail_start = self.length - len(self._tail)
        lost = tail_start - max(offset, len(self._head))
        gap = f"\n[… {lost:,} characters left out …]\n" if lost > 0 else ""
        return _ESCAPES.sub("", self._head[offset:] + gap + self._tail[max(0, offset - tail_start) :])
