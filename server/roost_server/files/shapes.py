"""The bodies of the file routes. Listings and upload receipts are the link's own types."""

from typing import Literal

from msgspec import Struct

from roost_vm.link.messages.files import PathText, Time

MAX_UPLOAD_BYTES = 2 * 1024**3
TOO_LARGE = "The file is over the upload limit of 2 GiB. Use scp or rsync for it."
MAX_TIMES_BYTES = 30_000  # In one request, which must fit a request of the link.
MAX_TEXT_BYTES = 1024 * 1024

Newline = Literal["lf", "crlf", "cr", "mixed"]


class TextFile(Struct):
    path: PathText
    text: str  # Without a byte order mark, and with "\n" for every line ending.
    encoding: str
    newline: Newline
    version: str  # Give it back when saving, so that a file changed meanwhile is not overwritten.


class SaveText(Struct):
    path: PathText
    text: str
    version: str | None = None  # None creates a file, and refuses if there is one.


class AtPath(Struct):
    path: PathText


class NewLink(Struct):
    path: PathText
    to: PathText


class Times(Struct):
    modified: dict[PathText, Time]


class Move(Struct):
    path: PathText
    to: PathText


class Download(Struct):
    url: str  # Relative to the gateway. Good once, and needs no token.
