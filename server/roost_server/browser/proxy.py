"""A lease's only way out: a SOCKS5 proxy on loopback that dials through the user's egress policy."""

import asyncio
import contextlib
import ipaddress
import os
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from roost_server.egress.wire.channel import BrokenError, SocketChannel, pump
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks, first_of

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 256
MAX_REFUSALS = 8
GREETING_SECONDS = 30
CONNECTIONS_TABLE = Path("/proc/net/tcp")

_NO_LOGIN = b"\x05\x00"
_CONNECT = b"\x05\x01\x00"
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_REFUSED = b"\x05\x02\x00\x01" + bytes(6)
_NAME = 3
_ADDRESS_BYTES = {1: 4, 4: 16}

Dial = Callable[[str, int], Awaitable[socket.socket]]


class Proxy:
    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._refusals: dict[str, None] = {}
        self._tasks = Tasks()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Listen on the port that it gives. Leaving the block cuts every connection."""
        async with self._tasks:
            with contextlib.closing(await asyncio.start_server(self._accept, LOOPBACK, 0)) as listener:
                yield listener.sockets[0].getsockname()[1]

    def take_refusals(self) -> list[str]:
        """Why connections failed since the last call. Chromium itself says only that the proxy refused."""
        refusals, self._refusals = self._refusals, {}
        return list(refusals)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= MAX_CONNECTIONS:
            self._note(f"The limit of {MAX_CONNECTIONS} connections for a lease is reached.")
            writer.close()
        else:
            self._tasks.spawn(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError, BrokenError), SocketChannel(reader, writer) as inside:
            peer, own = writer.get_extra_info("peername"), writer.get_extra_info("sockname")
            if not peer or not await asyncio.to_thread(_is_ours, peer[1], own[1]):
                return
            try:
                async with asyncio.timeout(GREETING_SECONDS):
                    await reader.readexactly((await reader.readexactly(2))[1])
                    await inside.write(_NO_LOGIN)
                    host, port = await _destination(reader)
                connection = await self._dial(host, port)
            except RoostError as error:
                self._note(str(error))
                await inside.write(_REFUSED)
                return
            with SocketChannel(*await asyncio.open_connection(sock=connection)) as outside:
                await inside.write(_GRANTED)
                await first_of(pump(inside, outside, lambda _: None), pump(outside, inside, lambda _: None))

    def _note(self, refusal: str) -> None:
        self._refusals[refusal] = None
        if len(self._refusals) > MAX_REFUSALS:
            del self._refusals[next(iter(self._refusals))]


async def _destination(reader: asyncio.StreamReader) -> tuple[str, int]:
    command, (kind,) = await reader.readexactly(3), await reader.readexactly(1)
    if command != _CONNECT or kind not in (_NAME, *_ADDRESS_BYTES):
        raise RoostError("The browser may only make TCP connections.")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("latin-1")
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2), "big")


def _is_ours(client_port: int, port: int) -> bool:
    """Whether the client runs as this user. Chromium cannot log in to a SOCKS proxy, so the kernel is asked."""
    if sys.platform != "linux":
        return True
    address = f"{int.from_bytes(socket.inet_aton(LOOPBACK), sys.byteorder):08X}"
    established = f" {address}:{client_port:04X} {address}:{port:04X} 01 "
    with CONNECTIONS_TABLE.open() as table:
        return any(established in line and line.split()[7] == str(os.geteuid()) for line in table)
