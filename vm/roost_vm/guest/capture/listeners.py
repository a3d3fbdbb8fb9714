"""What listens on the captured address: the name server, and the way out for connections to the names' addresses."""

import asyncio
import contextlib
import functools
import logging
import socket
import struct
from collections.abc import Callable
from typing import Any, cast

from roost_vm import redirection
from roost_vm.errors import RoostError
from roost_vm.guest.capture import dns
from roost_vm.guest.capture.addresses import Addresses
from roost_vm.guest.guest import Connection, Guest
from roost_vm.link import splice
from roost_vm.link.messages.egress import Connect
from roost_vm.redirection import CAPTURE_ADDRESS, CAPTURE_PORT, HTTPS_PORT

log = logging.getLogger(__name__)

LINK_WAIT_SECONDS = 60
"""How long a new connection waits for a host that is restarting."""
REQUEST_WAIT_SECONDS = 5
BACKLOG = 512

_RESET_AT_CLOSE = struct.pack("ii", 1, 0)
_EXPLANATION = b"Only HTTPS leaves this roost machine, whose kernel has no nftables. Change http:// to https://."
_PLAIN_HTTP_REFUSAL = (
    b"HTTP/1.1 403 %b\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%b\n"
    % (_EXPLANATION, len(_EXPLANATION) + 1, _EXPLANATION)
)


async def listen(guest: Guest) -> bool:
    """Return whether every port is caught. If not, all names share the captured address, and only 443 leads out."""
    if not redirection.is_prepared():
        redirection.prepare_network(owned=True)
    if any_port := redirection.is_redirected():
        addresses = Addresses()
        await _listen(guest, addresses.address_of, {CAPTURE_PORT: functools.partial(_carry_named, guest, addresses)})
    else:
        log.warning("nftables is not available, so only port 443 leaves this machine.")
        ports: dict[int, Connection] = {80: _explain, HTTPS_PORT: functools.partial(_carry, guest, Connect())}
        await _listen(guest, lambda _: CAPTURE_ADDRESS, ports)
    return any_port


async def _listen(guest: Guest, address_of: Callable[[str], str], ports: dict[int, Connection]) -> None:
    async def start(port: int, serve: Connection) -> asyncio.Server:
        return await asyncio.start_server(
            lambda *ends: guest.tasks.spawn(serve(*ends)), CAPTURE_ADDRESS, port, backlog=BACKLOG
        )

    loop = asyncio.get_running_loop()
    names, _ = await loop.create_datagram_endpoint(lambda: _NameServer(address_of), local_addr=(CAPTURE_ADDRESS, 53))
    held = contextlib.ExitStack()
    held.callback(names.close)
    for port, serve in ports.items():
        held.callback((await start(port, serve)).close)

    async def keep_open() -> None:
        with held:
            await guest.stopping.wait()

    guest.tasks.spawn(keep_open())


async def _carry_named(
    guest: Guest, addresses: Addresses, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        address, port = redirection.original_destination(writer.get_extra_info("socket"))
        await _carry(guest, Connect(addresses.name_at(address), port), reader, writer)


async def _carry(guest: Guest, request: Connect, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer):
        try:
            async with asyncio.timeout(LINK_WAIT_SECONDS):
                link = await guest.next_link()
            with link.open(request) as stream:
                await splice(stream, reader, writer)
                if stream.is_closed:
                    await stream.read()  # raises if the link was lost
        except (RoostError, TimeoutError):
            # Without TLS, a program can tell a transfer that was cut from a whole one only by a reset.
            with contextlib.suppress(OSError):
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)


async def _explain(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        async with asyncio.timeout(REQUEST_WAIT_SECONDS):
            await reader.read(2**16)
            writer.write(_PLAIN_HTTP_REFUSAL)
            # Closing with the request's body unread would reset the connection and lose the answer.
            while await reader.read(2**16):
                pass


class _NameServer(asyncio.DatagramProtocol):
    def __init__(self, address_of: Callable[[str], str]) -> None:
        self._address_of = address_of

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        is_own = addr[0] == CAPTURE_ADDRESS or addr[0].startswith("127.")
        if reply := dns.answer(data, self._address_of, from_container=not is_own):
            self._transport.sendto(reply, addr)
