"""The file routes. Each wakes the machine and keeps it awake until it is done."""

import asyncio
import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import AsyncIterator
from typing import NamedTuple, TypeVar, cast, get_args

from aiohttp import web

from roost_server.accounts.accounts import Accounts
from roost_server.files import transfers
from roost_server.files.shapes import (
    MAX_TEXT_BYTES,
    MAX_TIMES_BYTES,
    AtPath,
    Download,
    Move,
    NewLink,
    SaveText,
    TextFile,
    Times,
)
from roost_server.files.text import Document, NotTextError
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.http.tickets import Tickets
from roost_server.machines.machines import Machines
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError, TooLargeError
from roost_vm.link import Link, Request
from roost_vm.link.messages import files
from roost_vm.link.messages.files import Existing, FileListing, Found, Written

MAX_REQUESTS_PER_USER = 64
MAX_PATH_CHARS = 4096
T = TypeVar("T")


class Asker(NamedTuple):
    user_id: str
    device_id: str
    machine_id: str | None

    @classmethod
    def of(cls, call: Call) -> "Asker":
        return cls(call.user.id, call.device.id, call.query("machine"))


class DownloadTicket(NamedTuple):
    asker: Asker
    found: Found


class FileRoutes:
    def __init__(self, accounts: Accounts, tickets: Tickets, feed: Feed, machines: Machines) -> None:
        self._accounts = accounts
        self._tickets = tickets
        self._feed = feed
        self._machines = machines
        self._requests: Counter[str] = Counter()

    @route("GET", "/api/v1/files")
    async def list_folder(self, call: Call) -> FileListing:
        """One page of the folder `?path=` (default: home). Pass its `next` as `?after=` for the following one."""
        return await self._ask(call, files.ListFolder(_path(call, "~"), _path(call, "", "after")), FileListing)

    @route("GET", "/api/v1/files/entry")
    async def find(self, call: Call) -> Found:
        """What is at `?path=`."""
        return await self._ask(call, files.FindFile(_path(call)), Found)

    @route("DELETE", "/api/v1/files")
    async def remove(self, call: Call) -> None:
        """Remove `?path=`. A folder must be empty, unless `?recursive=true`."""
        await self._ask(call, files.RemoveFile(_path(call), call.query("recursive") == "true"), Found)

    @route("POST", "/api/v1/files/folders")
    async def make_folder(self, call: Call, body: AtPath) -> Found:
        """Make a folder, and any that it lies in."""
        return await self._ask(call, files.MakeFolder(body.path), Found)

    @route("POST", "/api/v1/files/links")
    async def make_link(self, call: Call, body: NewLink) -> Found:
        """Make a symbolic link."""
        return await self._ask(call, files.MakeLink(body.path, body.to), Found)

    @route("POST", "/api/v1/files/times", max_body_bytes=MAX_TIMES_BYTES)
    async def set_times(self, call: Call, body: Times) -> None:
        """Set when files and folders were last modified, in seconds since 1970."""
        await self._ask(call, files.SetTimes(body.modified), type(None))

    @route("POST", "/api/v1/files/move")
    async def move(self, call: Call, body: Move) -> Found:
        """Rename or move a file or folder. Nothing is replaced."""
        return await self._ask(call, files.MoveFile(body.path, body.to), Found)

    @route("GET", "/api/v1/files/text")
    async def read_text(self, call: Call) -> TextFile:
        """The small text file `?path=`, for editing."""
        async with self._link(Asker.of(call)) as link:
            found, data = await transfers.read_small(link, _path(call))
        return await asyncio.to_thread(_text_file, found.path, data)

    @route("PUT", "/api/v1/files/text", max_body_bytes=4 * MAX_TEXT_BYTES)
    async def save_text(self, call: Call, body: SaveText) -> TextFile:
        """Save text in the file's own encoding and line endings. Answers 409 if the file has changed to other text."""
        async with self._link(Asker.of(call)) as link:
            old = b""
            if body.version is not None:
                path, old = await _still_there(link, body.path)
                if hashlib.sha256(old).hexdigest() != body.version:
                    return await asyncio.to_thread(_saved_already, path, old, body)
            data = await asyncio.to_thread(lambda: Document.read(old, body.path).edited(body.text))
            if len(data) > MAX_TEXT_BYTES:
                raise TooLargeError(f"The text is over the editor's limit of {MAX_TEXT_BYTES >> 20} MiB.")
            request = files.WriteFile(body.path, "refuse" if body.version is None else "replace", body.version)
            written = await transfers.write(link, request, _once(data))
        return await asyncio.to_thread(_text_file, written.path, data)

    @route("PUT", "/api/v1/files/content")
    async def upload(self, call: Call) -> Written:
        """Store the body as `?path=`. `?existing=` is replace (default), refuse or rename; `?mode=` is octal."""
        existing, mode = call.query("existing") or "replace", call.query("mode")
        if existing not in get_args(Existing):
            raise RoostError("The parameter existing must be replace, refuse or rename.")
        if mode is not None and not re.fullmatch("[0-7]{1,4}", mode):
            raise RoostError("The parameter mode must be octal, such as 644.")
        transfers.check_upload_size(call.request.content_length or 0)
        request = files.WriteFile(_path(call), cast(Existing, existing), mode=int(mode, 8) if mode else None)
        async with self._link(Asker.of(call)) as link:
            return await transfers.write(link, request, call.request.content.iter_any())

    @route("GET", "/api/v1/files/content")
    async def read(self, call: Call) -> web.StreamResponse:
        """The bytes of the file `?path=`."""
        async with self._link(Asker.of(call)) as link:
            return await transfers.send_file(call.request, link, _path(call))

    @route("POST", "/api/v1/files/downloads")
    async def offer_download(self, call: Call, body: AtPath) -> Download:
        """A link that a browser can follow once to save a file, or a folder as .tar.gz."""
        found = await self._ask(call, files.FindFile(body.path), Found)
        if found.entry.kind == "other":
            raise RoostError(f"{body.path} is neither a file nor a folder.")
        ticket = DownloadTicket(Asker.of(call), found)
        return Download(f"/api/v1/files/downloads/{self._tickets.issue(call.user.id, ticket)}")

    @route("GET", "/api/v1/files/downloads/{ticket}", access=Access.PUBLIC)
    async def download(self, call: Call, ticket: str) -> web.StreamResponse:
        """What a download link leads to."""
        asker, found = self._tickets.redeem(ticket, DownloadTicket)
        with transfers.announcing_failure(self._feed, asker.user_id, found.entry.name):
            async with self._link(asker) as link:
                if found.entry.kind == "folder":
                    return await transfers.send_folder(call.request, link, found)
                return await transfers.send_file(call.request, link, found.path)

    async def _ask(self, call: Call, request: Request, reply: type[T]) -> T:
        async with self._link(Asker.of(call)) as link, transfers.progress_within(transfers.SYNC_SECONDS):
            return await link.call(request, reply, transfers.MAX_ANSWER_BYTES)

    @contextlib.asynccontextmanager
    async def _link(self, asker: Asker) -> AsyncIterator[Link]:
        """The block is broken off if the device is locked out."""
        machine = await self._machines.of(asker.user_id, asker.machine_id)
        if not machine.abilities.files:
            raise RoostError("This machine offers one terminal and no files. Join it with `roost connect` for those.")
        if self._requests[asker.user_id] >= MAX_REQUESTS_PER_USER:
            raise LimitError(f"The limit of {MAX_REQUESTS_PER_USER} file requests at once is reached.")
        self._requests[asker.user_id] += 1
        try:
            async with self._accounts.while_allowed(asker.user_id, asker.device_id):
                with machine.hold("a file transfer"):
                    yield await machine.wake("files")
        finally:
            self._requests -= Counter([asker.user_id])


def _path(call: Call, default: str | None = None, name: str = "path") -> str:
    path = call.query(name) or default
    if path is None or len(path) > MAX_PATH_CHARS or re.search("[\ud800-\udfff]", path):
        raise RoostError(f"The parameter {name} must be a path in UTF-8, of at most {MAX_PATH_CHARS} characters.")
    return path


async def _still_there(link: Link, path: str) -> tuple[str, bytes]:
    try:
        found, data = await transfers.read_small(link, path)
    except NotFoundError:
        raise ConflictError(f"{path} was removed since you opened it.") from None
    return found.path, data


def _saved_already(path: str, data: bytes, save: SaveText) -> TextFile:
    """A file that has changed to the very text, as when the answer to this save was lost, is no conflict."""
    with contextlib.suppress(NotTextError):
        if (file := _text_file(path, data)).text == save.text:
            return file
    raise ConflictError(f"{save.path} has changed since you opened it.")


def _text_file(path: str, data: bytes) -> TextFile:
    document = Document.read(data, path)
    return TextFile(path, document.text, document.encoding, document.newline, hashlib.sha256(data).hexdigest())


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
