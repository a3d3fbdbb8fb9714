"""Reading and changing files for the model. These functions block."""

import base64
import codecs
import difflib
import hashlib
import io
import itertools
import os
import secrets
import shutil
from pathlib import Path

from roost_harness.text import count
from roost_vm.errors import ConflictError, NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.agent_events import Image, ImageType
from roost_vm.link.messages.agent_workspace import MAX_PATCH_CHARS, FileChange, View

MAX_IMAGE_BYTES = 3_750_000
"""As base64, this is the 5 MB that the model's API takes."""
MAX_EDIT_BYTES = 16 << 20
MAX_COMPARED_LINES = 20_000
MAX_VIEW_CHARS = 50_000
MAX_LINE_CHARS = 2_000
MAX_FOLDER_ENTRIES = 1_000
SNIFF_BYTES = 4096
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def view(path: Path, first_line: int, lines: int) -> View:
    if path.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir())
        more = [f"[… and {len(names) - MAX_FOLDER_ENTRIES:,} more]"] * (len(names) > MAX_FOLDER_ENTRIES)
        return View(_printable("\n".join(names[:MAX_FOLDER_ENTRIES] + more)) or "The folder is empty.")
    _require_file(path)
    with path.open("rb") as file:
        start = file.read(SNIFF_BYTES)
        if media_type := _image_type(start):
            data = start + file.read(MAX_IMAGE_BYTES)
            if len(data) > MAX_IMAGE_BYTES:
                raise TooLargeError(f"{path} is over the {MAX_IMAGE_BYTES:,} bytes allowed an image. Scale it down.")
            return View(_printable(f"The image {path}."), Image(media_type, base64.b64encode(data).decode()))
        encoding = _encoding(start)
        if encoding == "utf-8" and b"\0" in start:
            raise RoostError(f"{path} is neither text nor an image. Use a program that knows its format.")
    with path.open(encoding=encoding, errors="replace") as text:
        return View(_numbered(text, first_line, lines))


def read_text(path: Path, limit_bytes: int) -> str:
    """The start of a text file in any usual encoding, with plain line ends."""
    with path.open("rb") as file:
        data = file.read(limit_bytes)
    text = data.decode(_encoding(data), "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def save(path: Path, data: bytes) -> None:
    """Replace the file in one step, and durably: the log is about to say that it was written."""
    path = path.resolve()
    if path.exists():
        _require_file(path)
        if not os.access(path, os.W_OK):
            raise RoostError(f"{path} is not writable. Change its mode, or use sudo in bash.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".roost-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def edit(path: Path, old: str, new: str, every: bool) -> int:
    """Replace text, leaving the file's encoding, line ends and every other byte as they are."""
    data, replacements = edited(path, old, new, every)
    save(path, data)
    return replacements


def edited(path: Path, old: str, new: str, every: bool) -> tuple[bytes, int]:
    """What the file would hold after an edit, and in how many places it would differ."""
    _require_file(path)
    if path.stat().st_size > MAX_EDIT_BYTES:
        raise TooLargeError(f"{path} is over the {MAX_EDIT_BYTES >> 20} MiB that can be edited. Use sed.")
    data = path.read_bytes()
    encoding = _encoding(data)
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError:
        raise RoostError(f"{path} starts as {encoding} but is not valid as that.") from None
    if "\r\n" in text and "\r" not in old + new and ("\n" not in old or old not in text):
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    places = text.count(old)
    if places == 0:
        raise NotFoundError(f"`old` does not occur in {path}. Read the file, and copy the text exactly.")
    if places > 1 and not every:
        raise ConflictError(f"`old` occurs {places} times in {path}. Include more of its surroundings, or set `all`.")
    return text.replace(old, new).encode(encoding, errors), places


def preview(path: Path, after: bytes) -> FileChange:
    """What saving `after` would do to the file."""
    before, size, stamp = b"", 0, "new"
    if exists := path.exists():
        _require_file(path)
        with path.open("rb") as file:
            before, status = file.read(MAX_EDIT_BYTES), os.fstat(file.fileno())
        size = status.st_size
        stamp = f"{size} {status.st_mtime_ns}" if size > len(before) else ""
    version = hashlib.sha256(os.fsencode(f"{path.resolve()}\0{stamp}\0") + before).hexdigest()
    if exists and size == len(after) and before == after:
        return FileChange(version=version, summary="Leaves the file as it is.")
    old, new = (io.StringIO(data.decode(_encoding(data), "replace"), "\n").readlines() for data in (before, after))
    patch = _patch(old, new) if size == len(before) and not any("\0" in line for line in old) else ""
    if not exists:
        return FileChange(version=version, patch=patch, summary="Makes a new file.")
    unshown = f"The file has {count(size, 'byte')}, and would have {len(after):,}. The difference cannot be shown."
    return FileChange(version=version, patch=patch, summary="" if patch else unshown)


def _patch(old: list[str], new: list[str]) -> str:
    """Empty if it would take too long to work out, or be too long to keep."""
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        return ""
    lines = itertools.islice(difflib.unified_diff(old, new), 2, None)
    patch = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return patch if len(patch) <= MAX_PATCH_CHARS else ""


def _require_file(path: Path) -> None:
    if not path.exists():
        raise NotFoundError(f"{path} does not exist.")
    if not path.is_file():
        raise RoostError(f"{path} is not an ordinary file.")


def _encoding(start: bytes) -> str:
    return next((encoding for mark, encoding in _BOMS if start.startswith(mark)), "utf-8")


def _printable(name: str) -> str:
    return name.encode("utf-8", "replace").decode()


def _image_type(start: bytes) -> ImageType | None:
    if start.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if start.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if start.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if start[:4] == b"RIFF" and start[8:12] == b"WEBP" else None


def _numbered(file: io.TextIOBase, first_line: int, lines: int) -> str:
    shown: list[str] = []
    size = 0
    for number in itertools.count(1):
        if (line := _next_line(file)) is None:
            return "\n".join(shown) or (
                "The file is empty." if number == 1 else f"It has only {count(number - 1, 'line')}."
            )
        if number < first_line:
            continue
        if len(shown) >= lines or size > MAX_VIEW_CHARS:
            break
        shown.append(f"{number}\t" + (line.removeprefix("\ufeff") if number == 1 else line))
        size += len(shown[-1])
    return "\n".join([*shown, f"[The file goes on: read from offset {number}.]"])


def _next_line(file: io.TextIOBase) -> str | None:
    """Never holds more than the start of a line, however long it is."""
    line = rest = file.readline(MAX_LINE_CHARS)
    if not line:
        return None
    cut = False
    while rest and not rest.endswith("\n"):
        rest = file.readline(1 << 20)
        cut = cut or bool(rest.rstrip("\n"))
    return line.removesuffix("\n") + " […]" * cut
