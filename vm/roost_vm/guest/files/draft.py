"""A file being written, which takes its place only when it is whole and on disk."""

import contextlib
import hashlib
import itertools
import os
import stat
import threading

from roost_vm import durable
from roost_vm.errors import ConflictError, ForbiddenError, RoostError
from roost_vm.guest.files.disk import describe, explained, locate, shown
from roost_vm.link.messages.files import WriteFile, Written


class Draft:
    """Its methods block. Always `close` it; without `commit`, nothing is left behind."""

    def __init__(self, request: WriteFile, placing: threading.Lock) -> None:
        """`placing` is shared by all drafts, so that two cannot both pass the check for one path."""
        self._request = request
        self._placing = placing
        self._asked = locate(request.path)
        # Replacing writes through a symbolic link, as editors do.
        self._path = os.path.realpath(self._asked) if request.existing == "replace" else self._asked
        self._folder = os.path.dirname(self._path)
        self._spare = os.path.join(self._folder, f".roost-upload-{os.urandom(8).hex()}")
        self._digest = hashlib.sha256()
        with explained(self._asked):
            self._check()
            os.makedirs(self._folder, exist_ok=True)
            self.folder = describe(self._folder)
            self._file = os.fdopen(self._create(), "wb")

    def _create(self) -> int:
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # Nameless if the file system can, so even a crash leaves no litter.
                return os.open(self._folder, os.O_WRONLY | os.O_TMPFILE, 0o666)
        return os.open(self._spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)

    def _check(self) -> None:
        name, expected = shown(self._asked), self._request.expected_sha256
        if self._request.existing == "rename":
            return
        if not os.path.lexists(self._path):
            if expected is not None:
                raise ConflictError(f"{name} was removed since you opened it.")
            return
        if self._request.existing == "refuse":
            raise ConflictError(f"{name} exists already.")
        if not os.path.isfile(self._path):
            raise RoostError(f"{name} is {'a folder' if os.path.isdir(self._path) else 'not a regular file'}.")
        if expected is None:
            return
        if not os.access(self._path, os.W_OK):
            raise ForbiddenError(f"{name} is read-only.")
        with open(self._path, "rb") as current:
            if hashlib.file_digest(current, "sha256").hexdigest() != expected:
                raise ConflictError(f"{name} has changed since you opened it.")

    def write(self, data: bytes) -> None:
        with explained(self._asked):
            self._file.write(data)
        self._digest.update(data)

    def commit(self) -> Written:
        with explained(self._asked):
            self._file.flush()
            if (mode := self._mode()) is not None:
                os.fchmod(self._file.fileno(), mode)
            os.fsync(self._file.fileno())
            with self._placing:
                path = self._place()
            durable.flush(self._folder)
        return Written(shown(path), self._file.tell(), self._digest.hexdigest())

    def _mode(self) -> int | None:
        if self._request.mode is not None:
            return self._request.mode & 0o777
        if self._request.existing == "replace" and os.path.exists(self._path):
            return stat.S_IMODE(os.stat(self._path).st_mode)
        return None

    def _place(self) -> str:
        self._check()
        if not os.path.exists(self._spare):
            # Any `src_dir_fd` makes Python call linkat(), which unlike link() can follow this name to the file.
            descriptor = self._file.fileno()
            os.link(f"/proc/self/fd/{descriptor}", self._spare, src_dir_fd=descriptor)
        if self._request.existing == "rename":
            self._asked = self._path = _free_name(self._path)
        os.replace(self._spare, self._path)
        return self._asked

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._spare)


def _free_name(path: str) -> str:
    stem, suffix = os.path.splitext(path)
    if stem.endswith(".tar"):
        stem, suffix = stem.removesuffix(".tar"), ".tar" + suffix
    names = itertools.chain([path], (f"{stem} ({number}){suffix}" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))
