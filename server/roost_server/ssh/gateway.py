"""SSH inside a WebSocket of the gateway, for a device whose token has opened it."""

import asyncio
import contextlib
import socket

import asyncssh
from aiohttp import web

from roost_server.ssh.connection import Admission, SshConnection, SshConnections
from roost_server.ssh.listener import server_options
from roost_vm.tasks import first_of

READ_BYTES = 256 * 1024
GOODBYE_SECONDS = 5


async def serve_socket(
    connections: SshConnections, key: asyncssh.SSHKey, admission: Admission, websocket: web.WebSocketResponse
) -> None:
    """Return when either end has closed. Leaving in any way ends the SSH connection."""
    loop = asyncio.get_running_loop()
    ours, theirs = socket.socketpair()
    ours.setblocking(False)

    async def converse() -> None:
        with contextlib.suppress(asyncssh.Error, OSError):
            options = server_options(key) | {"server_factory": lambda: SshConnection(connections, admission)}
            async with await asyncssh.run_server(theirs, **options) as connection:
                await connection.wait_closed()
        await asyncio.sleep(GOODBYE_SECONDS)  # `outward` ends first, unless the client has stopped reading.

    async def inward() -> None:
        async for message in websocket:
            if message.type is web.WSMsgType.BINARY:
                with contextlib.suppress(ConnectionError):  # What it said before it closed is still to be delivered.
                    await loop.sock_sendall(ours, message.data)

    async def outward() -> None:
        while data := await loop.sock_recv(ours, READ_BYTES):
            await websocket.send_bytes(data)

    with ours:
        await first_of(converse(), inward(), outward())
