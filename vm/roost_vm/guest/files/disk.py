"""Looking at and rearranging the user's files. These calls block, and run in the helper process."""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO, Literal

from roost_vm.errors import ConflictError, ForbiddenError, NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.files import (
    FileEntry,
    FindFile,
    Found,
    MakeFolder,
    MakeLink,
    MoveFile,
    RemoveFile,
    SetTimes,
    path_bytes,
    path_text,
)


def locate(path: str) -> str:
    """The absolute path that a path from the host means."""
    if "\0" in path:
        raise RoostError("A path cannot contain a NUL character.")
    name = os.fsdecode(path_bytes(path))
    if name == "~" or name.startswith("~/"):
        name = name[1:].lstrip("/")
    return "/" + os.path.normpath(os.path.join(os.path.expanduser("~"), name)).lstrip("/")


def shown(path: str) -> str:
    return path if path.isascii() else path_text(os.fsencode(path))


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the system's errors into ones that name the path."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"There is no {shown(path)} in the machine.") from None
    except FileExistsError:
        raise ConflictError(f"{shown(path)} exists already.") from None
    except OSError as error:
        message = f"{shown(path)}: {error.strerror or error}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise TooLargeError(f"{message} Free some space in the machine.") from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise ForbiddenError(message) from None
        raise RoostError(message) from None


def _entry(path: str, status: os.stat_result, link: str | None = None) -> FileEntry:
    kinds: dict[int, Literal["file", "folder", "other"]] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}
    return FileEntry(
        name=shown(os.path.basename(path)),
        kind=kinds.get(stat.S_IFMT(status.st_mode), "other"),
        size=status.st_size,
        modified=status.st_mtime,
        mode=stat.S_IMODE(status.st_mode),
        link=link,
    )


def describe(path: str) -> Found:
    status, link = os.lstat(path), None
    if stat.S_ISLNK(status.st_mode):
        link = shown(os.readlink(path))
        with contextlib.suppress(OSError):  # A broken link is listed as "other".
            status = os.stat(path)
    return Found(shown(path), _entry(path, status, link))


def find(request: FindFile) -> Found:
    with explained(path := locate(request.path)):
        return describe(path)


def open_to_read(path: str) -> tuple[Found, BinaryIO]:
    """The caller closes the file."""
    with explained(path):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)  # A FIFO must not block the open.
    entry = _entry(path, os.fstat(descriptor))
    if entry.kind != "file":
        os.close(descriptor)
        raise RoostError(f"{shown(path)} is {'a folder' if entry.kind == 'folder' else 'not a regular file'}.")
    return Found(shown(path), entry), os.fdopen(descriptor, "rb", buffering=0)


def make_folder(request: MakeFolder) -> Found:
    with explained(path := locate(request.path)):
        os.makedirs(path, exist_ok=True)
        return describe(path)


def make_link(request: MakeLink) -> Found:
    if "\0" in request.to:
        raise RoostError("A link's target cannot contain a NUL character.")
    with explained(path := locate(request.path)):
        if os.path.islink(path):
            os.unlink(path)
        os.symlink(os.fsdecode(path_bytes(request.to)), path)
        return describe(path)


def set_times(request: SetTimes) -> None:
    for name, modified in request.modified.items():
        with explained(path := locate(name)):
            os.utime(path, (time.time(), modified))


def move(request: MoveFile) -> Found:
    source, target = locate(request.path), locate(request.to)
    if os.path.lexists(target):
        raise ConflictError(f"{shown(target)} exists already. Choose another name.")
    with explained(source):
        os.lstat(source)
    with explained(os.path.dirname(target)):
        os.stat(os.path.dirname(target))
        shutil.move(source, target)
        return describe(target)


def remove(request: RemoveFile) -> Found:
    with explained(path := locate(request.path)):
        found = describe(path)
        if found.entry.kind != "folder" or found.entry.link is not None:
            os.unlink(path)
        elif os.path.commonpath([real := os.path.realpath(path), os.path.realpath(locate("~"))]) == real:
            raise ForbiddenError(f"{shown(path)} holds your whole home. To start afresh, reset the machine.")
        elif request.recursive:
            shutil.rmtree(path)
        else:
            os.rmdir(path)
        return found
