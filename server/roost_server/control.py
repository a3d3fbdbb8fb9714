"""The socket in the state folder through which the operator's commands reach a running server."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import msgspec

from roost_vm.errors import RoostError
from roost_vm.link import Link, Request, Services, SocketPipe
from roost_vm.tasks import Tasks

SOCKET_NAME = "control.sock"


class RemoveUser(Request, tag="control.remove_user"):
    user_id: str


class Backup(Request, tag="control.write_backup"):
    """Answered with `BackupProgress` again and again, and last with the number of disks that were written to `path`."""

    path: str
    recipients: list[str]
    """The public keys to encrypt it to, if any."""


class BackupProgress(msgspec.Struct):
    part: str
    done_bytes: int
    total_bytes: int | None


class TurnMachinesOff(Request, tag="control.machines_off"):
    """The reply is how many had a process."""


class AskAddress(Request, tag="control.address"):
    """The reply is the gateway's URL, which flags may have changed from what the settings say."""


@contextlib.asynccontextmanager
async def serving_control(state_dir: Path, services: Services) -> AsyncIterator[None]:
    """The caller holds the state folder's lock."""

    async def serve(pipe: SocketPipe) -> None:
        with contextlib.closing(pipe), contextlib.suppress(RoostError):
            await (await Link.answer(pipe, services)).closed()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.spawn(serve(SocketPipe(reader, writer)))

    async with Tasks() as tasks:
        with _short_path(state_dir) as path:
            path.unlink(missing_ok=True)
            server = await asyncio.start_unix_server(accept, path, start_serving=False)
            path.chmod(0o600)
            try:
                await server.start_serving()
                yield
            finally:
                server.close()
                path.unlink(missing_ok=True)


@contextlib.asynccontextmanager
async def control_link(state_dir: Path) -> AsyncIterator[Link | None]:
    """A link to the server that runs on this state folder, if one does."""
    try:
        with _short_path(state_dir) as path:
            link = await Link.dial(SocketPipe(*await asyncio.open_unix_connection(path)), Services())
    except (FileNotFoundError, ConnectionRefusedError):
        link = None
    try:
        yield link
    finally:
        if link:
            link.close()
            await link.closed()


@contextlib.contextmanager
def _short_path(state_dir: Path) -> Iterator[Path]:
    """A socket's path holds 107 bytes, and the state folder's may be longer."""
    descriptor = os.open(state_dir, os.O_PATH)
    try:
        yield Path(f"/proc/self/fd/{descriptor}", SOCKET_NAME)
    finally:
        os.close(descriptor)
