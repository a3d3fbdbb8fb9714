"""Moves a file's bytes between an HTTP request and a machine, holding no more than a window of them."""

import asyncio
import contextlib
import hashlib
import posixpath
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from typing import TypeVar
from urllib.parse import quote

from aiohttp import web

from roost_server.files import shapes
from roost_server.http.feed import Feed, FeedEvent
from roost_server.machines.commands.running import Command
from roost_vm.errors import RoostError, TooLargeError, UnavailableError
from roost_vm.link import Link, LinkLostError, Stream
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.link.messages.files import Found, ReadFile, WriteFile, Written

STALL_SECONDS = 120
SYNC_SECONDS = 600  # For a large file to reach the machine's disk.
MAX_ANSWER_BYTES = 256 * 1024
T = TypeVar("T")


class DownloadFailed(FeedEvent, tag="download.failed"):
    name: str
    message: str


@contextlib.contextmanager
def announcing_failure(feed: Feed, user_id: str, name: str) -> Iterator[None]:
    """A browser follows a download link by itself, so the page never sees the answer."""
    try:
        yield
    except RoostError as error:
        feed.publish(user_id, DownloadFailed(name, str(error)))
        raise


@contextlib.asynccontextmanager
async def progress_within(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise UnavailableError(f"Nothing moved for {seconds:.0f} seconds, so this was given up. Try again.") from None


async def _answer(stream: Stream, kind: type[T], seconds: float = STALL_SECONDS) -> T:
    async with progress_within(seconds):
        answer = await stream.receive(kind, MAX_ANSWER_BYTES)
    if answer is None:
        raise LinkLostError("The machine gave no answer.")
    return answer


def check_upload_size(size: int) -> None:
    if size > shapes.MAX_UPLOAD_BYTES:
        raise TooLargeError(shapes.TOO_LARGE)


async def write(link: Link, request: WriteFile, chunks: AsyncIterable[bytes]) -> Written:
    """If `chunks` raises, or this is cancelled, the machine keeps what it had."""
    size, digest, source = 0, hashlib.sha256(), aiter(chunks)
    with link.open(request) as stream:
        await _answer(stream, Found)
        while True:
            async with progress_within(STALL_SECONDS):
                if (chunk := await anext(source, None)) is None:
                    break
                check_upload_size(size := size + len(chunk))
                digest.update(chunk)
                await stream.write(chunk)
        stream.write_eof()
        written = await _answer(stream, Written, SYNC_SECONDS)
    if written.sha256 != digest.hexdigest():
        raise UnavailableError("The machine wrote something other than what was sent. Try again.")
    return written


async def read_small(link: Link, path: str) -> tuple[Found, bytes]:
    with link.open(ReadFile(path)) as stream:
        found, data = await _answer(stream, Found), bytearray()
        async with progress_within(STALL_SECONDS):
            while max(found.entry.size, len(data)) <= shapes.MAX_TEXT_BYTES:
                if not (chunk := await stream.read()):
                    return found, bytes(data)
                data += chunk
    raise TooLargeError(f"{path} is over the editor's limit of {shapes.MAX_TEXT_BYTES >> 20} MiB. Download it instead.")


async def send_file(request: web.Request, link: Link, path: str) -> web.StreamResponse:
    with link.open(ReadFile(path)) as stream:
        found = await _answer(stream, Found)
        response = _attachment(posixpath.basename(path.rstrip("/")))
        # Files in /proc claim to be empty. A file that grows meanwhile is sent as long as it was at first.
        response.content_length = left = found.entry.size or None
        await response.prepare(request)
        while left != 0:
            async with progress_within(STALL_SECONDS):
                if not (chunk := await stream.read(left)):
                    break
                await response.write(chunk)
            left = left and left - len(chunk)
        if left:
            raise UnavailableError(f"{path} got shorter while it was read.")
    return response


async def send_folder(request: web.Request, link: Link, folder: Found) -> web.StreamResponse:
    """As a .tar.gz. A link to a folder is followed, and links inside it are not."""
    parent, name = posixpath.split(folder.path)
    member = f"./{name}" if folder.entry.link is None else f"./{name}/."
    with Command(link, Exec(["tar", "-czf", "-", "-C", parent, member])) as tar:
        response = _attachment(f"{name or 'root'}.tar.gz")
        await response.prepare(request)
        async for channel, chunk in tar.output():
            if channel is Channel.STDOUT:
                async with progress_within(STALL_SECONDS):
                    await response.write(chunk)
    if tar.status not in (0, 1):  # 1 says that a file changed as it was read.
        raise RoostError(f"Part of {folder.path} could not be read. Check its permissions.")
    return response


def _attachment(name: str) -> web.StreamResponse:
    """Whatever a guest's file holds, a browser saves it and never shows it on the gateway's origin."""
    name = "".join(char if char.isprintable() else "_" for char in name) or "download"
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return web.StreamResponse(headers={"Content-Type": "application/octet-stream", "Content-Disposition": disposition})
