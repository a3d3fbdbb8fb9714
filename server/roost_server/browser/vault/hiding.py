"""Finds secrets in a text, in the spellings that pages and addresses give them."""

import functools
import html
import re
from collections.abc import Iterable

HIDDEN = "[hidden]"
MIN_CHARS = 3
LONG_CHARS = 8
"""A shorter secret is hidden only where it stands alone, and only once it has been typed into a page."""

Span = tuple[int, int]


class Hider:
    def __init__(self, typed: Iterable[str] = (), stored: Iterable[str] = ()) -> None:
        """A `typed` value is also found escaped or in groups of digits. A `stored` one is found only as it is."""
        self._typed = frozenset(typed)
        self._stored = frozenset(value for value in stored if len(value) >= LONG_CHARS)

    def plus(self, typed: Iterable[str] = (), stored: Iterable[str] = ()) -> "Hider":
        return Hider(self._typed.union(typed), self._stored.union(stored))

    def long_only(self) -> "Hider":
        """For files, in which a short run of digits turns up by chance."""
        return Hider((value for value in self._typed if len(value) >= LONG_CHARS), self._stored)

    def spans(self, text: str) -> list[Span]:
        """In order, with those that overlap joined."""
        patterns = [_spellings(value) for value in self._typed if len(value.strip()) >= MIN_CHARS]
        patterns += [re.compile(re.escape(value)) for value in self._stored if value in text]
        joined: list[Span] = []
        for start, end in sorted(match.span() for pattern in patterns for match in pattern.finditer(text)):
            if joined and start < joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def __call__(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in self.spans(text):
            pieces += [text[done:start], HIDDEN]
            done = end
        return "".join(pieces) + text[done:]


@functools.lru_cache(maxsize=2048)
def _spellings(value: str) -> re.Pattern[str]:
    if re.fullmatch(r"[0-9 -]*[0-9][0-9 -]*", value):
        pattern, neighbour = r"(?:[-+\s]|%20)?".join(re.findall("[0-9]", value)), "[0-9]"
    else:
        words = ("".join(map(_character, word)) for word in value.split())
        pattern, neighbour = r"(?:[+\s]|%20){1,16}".join(words), "[A-Za-z0-9]"
    if len(value) < LONG_CHARS:
        pattern = rf"(?:(?<!{neighbour})|(?<=%[0-9A-F]{{2}})){pattern}(?!{neighbour})"
    return re.compile(pattern, re.IGNORECASE)


def _character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
    escaped = {percent, html.escape(character), f"&#{ord(character)};", f"\\u{ord(character):04x}", f"\\{character}"}
    spellings = sorted(escaped | {character}, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, spellings))})"
