"""Copying trees over the file routes: where each thing goes, and moving one file."""

import abc
import contextlib
import http.client
import os
import posixpath
import stat
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from roost_server.cli.client import Client
from roost_server.files.shapes import MAX_TIMES_BYTES, MAX_UPLOAD_BYTES, TOO_LARGE, AtPath, NewLink, Times
from roost_vm.errors import ForbiddenError, NotFoundError, RoostError, TooLargeError, UnavailableError
from roost_vm.link.messages.files import FileEntry, FileListing, Found, path_bytes, path_text

CHUNK_BYTES = 256 * 1024
MAX_DEPTH = 200
T = TypeVar("T")


class FileCopy(NamedTuple):
    source: str
    target: str
    size: int
    mode: int
    modified: float


class Copy(abc.ABC):
    """Works like `cp -R`, but follows a link that is named as a source. Paths on both sides are as `os` has them."""

    def __init__(self, client: Client, machine: str | None, complain: Callable[[Exception], None]) -> None:
        self._client = client
        self._machine = machine
        self._complain = complain
        self._folder_times: dict[str, float] = {}

    @contextlib.contextmanager
    def carrying_on(self) -> Iterator[None]:
        """One thing that cannot be copied does not stop the rest. A lost server does."""
        try:
            yield
        except UnavailableError:
            raise
        except (RoostError, OSError) as error:
            self._complain(error)

    def plan(self, sources: list[str], destination: str) -> list[FileCopy]:
        """Make the folders and links, and return the files that are left to copy."""
        into = destination.endswith("/") or self._is_folder(destination)
        if len(sources) > 1 and not into:
            raise RoostError(f"{destination} is not a folder. End it with a slash to have it made.")
        files: list[FileCopy] = []
        for source in sources:
            # The name is the user's own word, never the machine's.
            name = posixpath.basename(source.rstrip("/"))
            contents_only = name in ("", ".", "..") or source.rstrip("/") == "~"
            target = posixpath.join(destination or ".", name) if into and not contents_only else destination
            with self.carrying_on():
                files += self._walk(source, target, destination)
        if into:  # It only receives things, and may be another user's, as /tmp is.
            for spelling in (destination, os.path.realpath(destination)):
                self._folder_times.pop(spelling, None)
        return files

    def keep_times(self, copied: list[FileCopy]) -> None:
        """This comes last, since each new file changes its folder's time."""
        with self.carrying_on():
            self._set_times({file.target: file.modified for file in copied} | self._folder_times)

    @abc.abstractmethod
    def _set_times(self, times: dict[str, float]) -> None: ...

    @abc.abstractmethod
    def transfer(self, file: FileCopy, advance: Callable[[int], None]) -> None:
        """Replace the target whole or not at all, telling `advance` of each piece's size."""

    @abc.abstractmethod
    def _is_folder(self, destination: str) -> bool: ...

    @abc.abstractmethod
    def _walk(self, source: str, target: str, destination: str) -> Iterator[FileCopy]: ...

    def _find(self, path: str) -> FileEntry:
        return self._get("/api/v1/files/entry", Found, path=_remote(path)).entry

    def _get(self, route: str, reply: type[T], **query: str) -> T:
        machine = {"machine": self._machine} if self._machine else {}
        return self._client.request("GET", f"{route}?{urlencode(query | machine)}", reply=reply)


class Upload(Copy):
    def _is_folder(self, destination: str) -> bool:
        try:
            return self._find(destination).kind == "folder"
        except NotFoundError:
            return False

    def _walk(self, source: str, target: str, destination: str) -> Iterator[FileCopy]:
        return self._visit(source, target, os.stat(source))

    def _visit(self, source: str, target: str, status: os.stat_result) -> Iterator[FileCopy]:
        if stat.S_ISREG(status.st_mode):
            yield FileCopy(source, target, status.st_size, stat.S_IMODE(status.st_mode), status.st_mtime)
        elif stat.S_ISLNK(status.st_mode):
            link = NewLink(_remote(target), _remote(os.readlink(source)))
            self._client.request("POST", "/api/v1/files/links", link, machine=self._machine)
        elif stat.S_ISDIR(status.st_mode):
            self._client.request("POST", "/api/v1/files/folders", AtPath(_remote(target)), machine=self._machine)
            self._folder_times[target] = status.st_mtime
            for name in sorted(os.listdir(source)):
                with self.carrying_on():
                    inner = os.path.join(source, name)
                    yield from self._visit(inner, posixpath.join(target or ".", name), os.lstat(inner))
        else:
            raise RoostError(f"{source} is not a file, a folder or a link, and was left out.")

    def transfer(self, file: FileCopy, advance: Callable[[int], None]) -> None:
        with open(file.source, "rb") as source:
            size = os.fstat(source.fileno()).st_size
            if size > MAX_UPLOAD_BYTES:
                raise TooLargeError(f"{file.source}: {TOO_LARGE}")
            query = {"path": _remote(file.target), "mode": f"{file.mode:o}", "machine": self._machine}
            with self._client.open("PUT", "/api/v1/files/content", _pieces(source, advance), **query) as answer:
                answer.read()

    def _set_times(self, times: dict[str, float]) -> None:
        batches: list[dict[str, float]] = []
        room = 0
        for target, modified in times.items():
            size = len(msgspec.json.encode(Times(one := {_remote(target): modified})))
            if size > room:
                batches.append({})
                room = MAX_TIMES_BYTES
            batches[-1] |= one
            room -= size
        for batch in batches:
            try:
                self._client.request("POST", "/api/v1/files/times", Times(batch), machine=self._machine)
            except (NotFoundError, ForbiddenError) as error:
                raise RoostError(f"The files were copied, but not all their times. {error}") from None


class Download(Copy):
    """The machine chooses the names. None may lead out of the destination, by itself or through a link."""

    def _is_folder(self, destination: str) -> bool:
        return os.path.isdir(destination)

    def _walk(self, source: str, target: str, destination: str) -> Iterator[FileCopy]:
        entry = self._find(source)
        entry.link = None
        if destination.endswith("/"):
            os.makedirs(destination, exist_ok=True)
        return self._visit(source, os.path.realpath(target) if target == destination else target, entry, 0)

    def _visit(self, source: str, target: str, entry: FileEntry, depth: int) -> Iterator[FileCopy]:
        if entry.link is not None:
            if os.path.islink(target):
                os.unlink(target)
            os.symlink(_local(entry.link).replace("\0", ""), target)
        elif entry.kind == "file":
            yield FileCopy(source, target, entry.size, entry.mode, entry.modified)
        elif entry.kind != "folder":
            raise RoostError(f"{source} is not a file, a folder or a link, and was left out.")
        elif depth > MAX_DEPTH:
            raise RoostError(f"{source} is over the limit of {MAX_DEPTH} folders deep, and was left out.")
        else:
            if os.path.islink(target):
                raise RoostError(f"{target} is a link, so the folder of that name was left out.")
            with contextlib.suppress(FileExistsError):
                os.mkdir(target, entry.mode & 0o777 | 0o700)
            self._folder_times[target] = entry.modified
            for inner in self._entries(source):
                with self.carrying_on():
                    name = _plain_name(inner.name)
                    yield from self._visit(
                        posixpath.join(source or ".", name), os.path.join(target, name), inner, depth + 1
                    )

    def _entries(self, folder: str) -> Iterator[FileEntry]:
        after: str | None = ""
        while after is not None:
            page: FileListing = self._get("/api/v1/files", FileListing, path=_remote(folder), after=after)
            if page.next is not None and page.next <= after:
                raise RoostError(f"The machine's listing of {folder} goes in circles.")
            yield from page.entries
            after = page.next

    def transfer(self, file: FileCopy, advance: Callable[[int], None]) -> None:
        query = {"path": _remote(file.source), "machine": self._machine}
        with self._client.open("GET", "/api/v1/files/content", **query) as answer, _replacing(file) as sink:
            try:
                for piece in _pieces(answer, advance):
                    sink.write(piece)
                whole = not answer.length
            except (http.client.HTTPException, ConnectionError, TimeoutError):
                whole = False
            if not whole:
                raise UnavailableError(f"{file.source} was cut off on its way. Try again.")

    def _set_times(self, times: dict[str, float]) -> None:
        for target, modified in times.items():
            with self.carrying_on():
                try:
                    os.utime(target, (time.time(), modified), follow_symlinks=False)
                except OverflowError:
                    raise RoostError(f"{target} has a time that this computer cannot keep.") from None


@contextlib.contextmanager
def _replacing(file: FileCopy) -> Iterator[BinaryIO]:
    """A rename puts the file in place, which replaces a link of that name and never follows it."""
    draft = os.path.join(os.path.dirname(file.target), f".roost-cp-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, file.mode & 0o777)) as sink:
            yield sink
        os.replace(draft, file.target)
    except OSError as error:
        raise RoostError(f"{file.target}: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _pieces(source: BinaryIO, advance: Callable[[int], None]) -> Iterator[bytes]:
    while piece := source.read(CHUNK_BYTES):
        advance(len(piece))
        yield piece


def _plain_name(text: str) -> str:
    name = _local(text)
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise RoostError(f"The machine listed {name!r}, which is no file's name. It was left out.")
    return name


def _remote(path: str) -> str:
    return path_text(os.fsencode(path)) or "~"


def _local(text: str) -> str:
    return os.fsdecode(path_bytes(text))
