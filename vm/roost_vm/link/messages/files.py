"""Files in a machine, read and written with the user's own rights.

A path is absolute, or relative to home with or without `~/`. Paths and names travel as `path_text` gives them.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost_vm.link import Request

MAX_ENTRIES = 1000  # In one page of a listing.
BYTE_ESCAPES = 0x10FF00  # A byte that is not UTF-8 becomes this private-use character plus its value.

PathText = Annotated[str, Meta(max_length=4096)]
Size = Annotated[int, Meta(ge=0)]
Time = Annotated[float, Meta(ge=-1e12, le=1e12)]  # In seconds since 1970.
Existing = Literal["replace", "refuse", "rename"]


def path_text(raw: bytes) -> str:
    """A file name as JSON can carry it, even if it is not UTF-8. `path_bytes` undoes it."""

    def escape(match: re.Match[str]) -> str:
        return "".join(chr(BYTE_ESCAPES + byte) for byte in match[0].encode(errors="surrogateescape"))

    return re.sub("[\udc80-\udcff\U0010ff80-\U0010ffff]", escape, raw.decode(errors="surrogateescape"))


def path_bytes(text: str) -> bytes:
    unescaped = re.sub("[\U0010ff80-\U0010ffff]", lambda match: chr(ord(match[0]) - BYTE_ESCAPES + 0xDC00), text)
    return unescaped.encode(errors="surrogateescape")


class FileEntry(Struct):
    """For a symbolic link, everything but `name` and `link` describes what it points to."""

    name: PathText
    kind: Literal["file", "folder", "other"]
    size: Size
    modified: float
    mode: int
    link: PathText | None = None


class Found(Struct):
    path: PathText  # Absolute.
    entry: FileEntry


class FileListing(Struct):
    path: PathText  # Absolute.
    home: PathText
    entries: Annotated[list[FileEntry], Meta(max_length=MAX_ENTRIES)]  # In order of name.
    next: PathText | None = None  # The `after` of the next page, if there is one.


class Written(Struct):
    path: PathText  # Absolute, and not the one asked for if the file was renamed.
    size: Size
    sha256: Annotated[str, Meta(max_length=64)]


class FindFile(Request, tag="files.find"):
    """Answered with `Found`."""

    path: PathText


class ListFolder(Request, tag="files.list"):
    """Answered with `FileListing`."""

    path: PathText
    after: PathText = ""


class ReadFile(Request, tag="files.read"):
    """The guest sends `Found`, then the file's bytes."""

    path: PathText


class WriteFile(Request, tag="files.write"):
    """The guest sends `Found` for the folder once it is ready; the host sends the bytes and ends its side; the guest
    syncs the file, puts it in place and sends `Written`. If the stream dies first, nothing has changed.

    Missing folders are made. `existing` says what to do if the path is taken: "rename" picks "name (2).ext".
    """

    path: PathText
    existing: Existing = "replace"
    expected_sha256: str | None = None  # Refuse unless the file being replaced has this content.
    mode: int | None = None  # By default the replaced file's, or what the umask gives.


class MakeFolder(Request, tag="files.mkdir"):
    """Makes parents too, and accepts a folder that exists. Answered with `Found`."""

    path: PathText


class MakeLink(Request, tag="files.symlink"):
    """Replaces an older symbolic link, and nothing else. Answered with `Found`."""

    path: PathText
    to: PathText


class SetTimes(Request, tag="files.times"):
    """Sets when each path was last modified, following links. The answer is empty."""

    modified: dict[PathText, Time]


class MoveFile(Request, tag="files.move"):
    """Never replaces anything. Answered with `Found`."""

    path: PathText
    to: PathText


class RemoveFile(Request, tag="files.remove"):
    """Answered with `Found`, for what was there."""

    path: PathText
    recursive: bool = False
