"""Reading and changing files for the model. These functions block."""

import difflib
import hashlib
import io
import itertools
import os
import shutil
from pathlib import Path

from roost_harness.text import count
from roost_harness.workspace import editing, images
from roost_vm import durable
from roost_vm.decoding import encoding_of
from roost_vm.errors import NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.agent_workspace import MAX_PATCH_CHARS, FileChange, View

MAX_EDIT_BYTES = 16 << 20
MAX_COMPARED_LINES = 20_000
MAX_VIEW_CHARS = 50_000
MAX_LINE_CHARS = 2_000
MAX_FOLDER_ENTRIES = 1_000
SNIFF_BYTES = 4096


def view(path: Path, first_line: int, lines: int) -> View:
    if path.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir())
        more = [f"[… and {len(names) - MAX_FOLDER_ENTRIES:,} more]"] * (len(names) > MAX_FOLDER_ENTRIES)
        return View(_printable("\n".join(names[:MAX_FOLDER_ENTRIES] + more)) or "The folder is empty.")
    _require_file(path)
    if media_type := images.type_of(_start(path, SNIFF_BYTES)):
        return View(_printable(f"The image {path}."), images.fitted(path, media_type))
    start = _sample(path)
    encoding = encoding_of(start)
    if "\0" in start[:SNIFF_BYTES].decode(encoding, "replace"):
        raise RoostError(f"{path} is neither text nor an image. Use a program that knows its format.")
    with path.open(encoding=encoding, errors="replace") as text:
        return View(_numbered(text, first_line, lines))


def read_text(path: Path, limit_bytes: int) -> str:
    """The start of a text file in any usual encoding, with plain line ends."""
    text = _start(path, limit_bytes).decode(encoding_of(_sample(path)), "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def save(path: Path, data: bytes) -> None:
    """Replace the file in one step, and durably: the log is about to say that it was written."""
    path = path.resolve()
    if path.exists():
        _require_file(path)
        if not os.access(path, os.W_OK):
            raise RoostError(f"{path} is not writable. Change its mode, or use sudo in bash.")
        status = path.stat()
        others_own = (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
        if status.st_nlink > 1 or others_own or not os.access(path.parent, os.W_OK):
            _overwrite(path, data)
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    with durable.writing(path) as file:
        if path.exists():
            shutil.copystat(path, file.name)
        file.write(data)


def _overwrite(path: Path, data: bytes) -> None:
    """For a file whose other names or whose owner a new one would lose. Room is found before any byte changes."""
    with path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            if len(data) > size:
                os.posix_fallocate(file.fileno(), size, len(data) - size)
        except OSError:
            file.truncate(size)
            raise
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def written(path: Path, content: str) -> bytes:
    """What the file would hold with this text in it."""
    return editing.rewrite(str(path), _sample(path) if path.is_file() else b"", content)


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
    return editing.replace(str(path), path.read_bytes(), old, new, every)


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
    encoding = encoding_of(before or after)
    old, new = (io.StringIO(data.decode(encoding, "replace"), "\n").readlines() for data in (before, after))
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


def _start(path: Path, limit_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(limit_bytes)


def _sample(path: Path) -> bytes:
    """All of a file that can be edited, and of a larger one a start that does not end within a UTF-8 character."""
    data = _start(path, MAX_EDIT_BYTES + 1)
    return data.rstrip(bytes(range(0x80, 0x100))) if len(data) > MAX_EDIT_BYTES else data


def _printable(name: str) -> str:
    return name.encode("utf-8", "replace").decode()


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
