"""Turns a file into text to edit and back, keeping its encoding, byte order mark and line endings."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from roost_server.files.shapes import Newline
from roost_vm.decoding import encoding_of
from roost_vm.errors import RoostError

LINE_ENDING = re.compile("\r\n|\r|\n")


class NotTextError(RoostError):
    code = "not_text"
    status = 415


@dataclass(frozen=True)
class Document:
    mark: bytes = b""
    encoding: str = "utf-8"
    content: str = ""

    @classmethod
    def read(cls, data: bytes, name: str) -> "Document":
        encoding = encoding_of(data, "utf-8")
        mark = mark if data.startswith(mark := "\ufeff".encode(encoding)) else b""
        try:
            content = data[len(mark) :].decode(encoding)
        except UnicodeDecodeError as error:
            if mark or b"\0" not in data:
                # Guessing a legacy encoding would show, and then save, the wrong letters without a word.
                line = data.count(b"\n", 0, len(mark) + error.start) + 1
                raise NotTextError(
                    f"{name} is not valid {encoding.upper()} (line {line}). Download it, or convert it with iconv."
                ) from None
            content = "\0"
        if "\0" in content:
            raise NotTextError(f"{name} is binary, or UTF-16 without a byte order mark. Download it instead.")
        return cls(mark, encoding, content)

    @property
    def text(self) -> str:
        """As a browser's text area holds it."""
        return LINE_ENDING.sub("\n", self.content)

    @property
    def newline(self) -> Newline:
        names: dict[str, Newline] = {"\n": "lf", "\r\n": "crlf", "\r": "cr"}
        endings = set(LINE_ENDING.findall(self.content)) or {"\n"}
        return names[endings.pop()] if len(endings) == 1 else "mixed"

    def edited(self, text: str) -> bytes:
        """The file that holds `text`. Lines that were kept keep their endings; others get the commonest."""
        old_endings = LINE_ENDING.findall(self.content)
        usual = Counter(old_endings).most_common(1)[0][0] if old_endings else "\n"
        *lines, rest = LINE_ENDING.split(text)
        endings = [usual] * len(lines)
        if self.newline == "mixed":
            for old, new in _kept_lines(LINE_ENDING.split(self.content)[:-1], lines):
                endings[new] = old_endings[old]
        content = "".join(line + ending for line, ending in zip(lines, endings, strict=True)) + rest
        return self.mark + content.encode(self.encoding)


def _kept_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The old and new index of each line that the edit left alone, in linear time."""
    shortest = min(len(old), len(new))
    head = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    tail = next((index for index in range(shortest - head) if old[-1 - index] != new[-1 - index]), shortest - head)
    yield from ((index, index) for index in (*range(head), *range(-tail, 0)))
    # Between the first change and the last, lines with the same text are paired in order.
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for index in range(head, len(old) - tail):
        places[old[index]].append(index)
    for index in range(head, len(new) - tail):
        if same := places.get(new[index]):
            yield same.popleft(), index
