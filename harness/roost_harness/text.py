"""Cutting text to size, and reading it out of content blocks."""

import re
from collections.abc import Iterable

from roost_vm.link.messages.agent_events import Block

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def clip(text: str, limit: int) -> str:
    """Keep about `limit` characters: the start and, twice as much, the end."""
    if len(text) <= limit:
        return text
    head, tail = limit // 3, limit - limit // 3
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[-tail:]}"


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey or a database refuse."""
    return _CONTROLS.sub("", text)


def headline(text: str, limit: int) -> str:
    """The start of `text` as one line of at most `limit` characters."""
    line = " ".join(printable(text[: 20 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def text_of(blocks: Iterable[Block]) -> str:
    return "\n\n".join(str(block.get("text", "")) for block in blocks if block.get("type") == "text")


def subject_of(arguments: object) -> str:
    """The one argument that best says what a tool call does."""
    if not isinstance(arguments, dict):
        return ""
    names = ("command", "pattern", "path", "question", "title", "text", "name", "id")
    return next((str(arguments[name]) for name in names if name in arguments), "")
