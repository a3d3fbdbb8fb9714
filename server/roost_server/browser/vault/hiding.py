"""Finds secrets in a text, in the spellings that pages and addresses give them.

A page chooses both the text and what its password fields hold, so no search here may backtrack.
"""

import functools
import html
import json
import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from roost_server.browser.vault.guessable import is_labelled, is_ordinary

HIDDEN = "[hidden]"
MIN_CHARS = 3
LONG_CHARS = 8
"""A shorter secret is hidden only where it stands alone, and only once it has been typed into a page."""

Span = tuple[int, int]

_NUMBER = re.compile(r"(?:[0-9][ -]?){3,32}")
_LEFT_IN_URLS = ("", "/", "!'()*", *(set(string.punctuation) - set(escaped) for escaped in ("\"#<>'", '"<>`')))
"""What is not escaped by servers, by `encodeURIComponent`, and by a browser in a query and in a fragment."""


class Hider:
    def __init__(self, typed: Iterable[str] = (), stored: Iterable[str] = ()) -> None:
        """A `typed` value is also found escaped or in groups of digits. A `stored` one is found only as it is.

        A value that is ordinary text is found only where it is called a secret. The gaps would otherwise spell it.
        """
        self._typed = frozenset(value for value in typed if len(value.strip()) >= MIN_CHARS)
        self._stored = frozenset(value for value in stored if len(value) >= LONG_CHARS)

    def plus(self, typed: Iterable[str] = (), stored: Iterable[str] = ()) -> "Hider":
        return Hider(self._typed.union(typed), self._stored.union(stored))

    def long_only(self) -> "Hider":
        """For files, in which a short run of digits turns up by chance."""
        return Hider((value for value in self._typed if len(value) >= LONG_CHARS), self._stored)

    def spans(self, text: str) -> list[Span]:
        """In order, with those that overlap joined."""
        joined: list[Span] = []
        for start, end in sorted(self._found(_folded(text))):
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

    @functools.cached_property
    def _words(self) -> set[str]:
        typed = (value for value in self._typed - self._ordinary if not _NUMBER.fullmatch(value))
        return set(map(_folded, (self._stored - self._ordinary).union(*map(_spellings, typed))))

    @functools.cached_property
    def _ordinary(self) -> set[str]:
        return set(filter(is_ordinary, self._typed | self._stored))

    @functools.cached_property
    def _numbers(self) -> list[tuple[re.Pattern[str], bool]]:
        """Each with whether it is long."""
        numbers = (re.findall("[0-9]", value) for value in self._typed - self._ordinary if _NUMBER.fullmatch(value))
        return [(re.compile(r"(?:[-+\s]|%20)?".join(digits)), len(digits) >= LONG_CHARS) for digits in numbers]

    def _found(self, text: str) -> Iterator[Span]:
        for word in self._words:
            end = 0
            while (start := text.find(word, end)) >= 0:
                end = start + len(word)
                if len(word) >= LONG_CHARS or _stands_alone(text, start, end, string.ascii_lowercase + string.digits):
                    yield start, end
        for word in self._ordinary:
            for match in re.finditer(rf"\b{re.escape(word.lower())}\b", text):
                if is_labelled(text, match.start()):
                    yield match.span()
        for number, is_long in self._numbers:
            spans = (match.span() for match in number.finditer(text))
            yield from (span for span in spans if is_long or _stands_alone(text, *span, string.digits))


def _folded(text: str) -> str:
    """In small letters, with every character still in its place."""
    return text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()


def _spellings(value: str) -> set[str]:
    raw, markup = value.encode(errors="replace"), html.escape(value)
    return {
        value,
        " ".join(value.split()),
        *(quote(raw, safe="".join(safe)) for safe in _LEFT_IN_URLS),
        quote_plus(raw),
        quote_plus(raw, safe="*").replace("~", "%7E"),
        markup,
        markup.replace("&#x27;", "&#39;"),
        html.escape(value, quote=False),
        *(json.dumps(value, ensure_ascii=plain)[1:-1] for plain in (True, False)),
    }


def _stands_alone(text: str, start: int, end: int, neighbours: str) -> bool:
    follows_an_escape = start >= 3 and text[start - 3] == "%"
    joined_before = start > 0 and text[start - 1] in neighbours and not follows_an_escape
    return not joined_before and not (end < len(text) and text[end] in neighbours)
