"""The bodies of the file routes. Listings and upload receipts are the link's own types."""

from typing import Literal

from msgspec import Struct

Newline = Literal["lf", "crlf", "cr", "mixed"]


class TextFile(Struct):
    path: str
    text: str  # Without a byte order mark, and with "\n" for every line ending.
    encoding: str
    newline: Newline
    version: str  # Give it back when saving, so that a file changed meanwhile is not overwritten.


class SaveText(Struct):
    path: str
    text: str
    version: str | None = None  # None creates a file, and refuses if there is one.


class AtPath(Struct):
    path: str


class Move(Struct):
    path: str
    to: str


class Download(Struct):
    url: str  # Relative to the gateway. Good once, and needs no token.
