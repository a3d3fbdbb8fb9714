"""What listens on the captured address: names on port 53, an explanation on 80, and the way out on 443."""

import asyncio
import contextlib
import errno
import fcntl
import socket
import struct
from typing import Any, cast

from roost_vm.errors import RoostError
from roost_vm.guest.capture import dns
from roost_vm.guest.guest import Guest
from roost_vm.link import splice
from roost_vm.link.messages.egress import CAPTURE_ADDRESS, Connect

LINK_WAIT_SECONDS = 60
"""How long a new connection waits for a host that is restarting."""
REQUEST_WAIT_SECONDS = 5
BACKLOG = 512

_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 0x1
_EXPLANATION = b"roost machines reach the outside only by HTTPS on port 443. Change http:// to https:// in the address."
_PLAIN_HTTP_REFUSAL = (
    b"HTTP/1.1 403 %b\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%b\n"
    % (_EXPLANATION, len(_EXPLANATION) + 1, _EXPLANATION)
)


async def listen(guest: Guest) -> None:
    _claim_address()
    loop = asyncio.get_running_loop()
    names, _ = await loop.create_datagram_endpoint(_NameServer, local_addr=(CAPTURE_ADDRESS, 53))
    plain = await asyncio.start_server(lambda *ends: guest.tasks.spawn(_explain(*ends)), CAPTURE_ADDRESS, 80)
    secure = await asyncio.start_server(
        lambda *ends: guest.tasks.spawn(carry(guest, *ends)), CAPTURE_ADDRESS, 443, backlog=BACKLOG
    )

    async def keep_open() -> None:
        with contextlib.closing(names), contextlib.closing(plain), contextlib.closing(secure):
            await guest.stopping.wait()

    guest.tasks.spawn(keep_open())


async def carry(guest: Guest, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(RoostError, TimeoutError):
        async with asyncio.timeout(LINK_WAIT_SECONDS):
            link = await guest.next_link()
        with link.open(Connect()) as stream:
            await splice(stream, reader, writer)


async def _explain(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        async with asyncio.timeout(REQUEST_WAIT_SECONDS):
            await reader.read(2**16)
            writer.write(_PLAIN_HTTP_REFUSAL)
            # Closing with the request's body unread would reset the connection and lose the answer.
            while await reader.read(2**16):
                pass


class _NameServer(asyncio.DatagramProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        if reply := dns.answer(data):
            self._transport.sendto(reply, addr)


def _claim_address() -> None:
    """Give the loopback interface the captured address, unless the driver has done so."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            # Connecting sends nothing. Binding alone is no test: with no interface up, any address can be bound.
            probe.bind((CAPTURE_ADDRESS, 0))
            probe.connect((CAPTURE_ADDRESS, 53))
        except OSError as error:
            if error.errno not in (errno.EADDRNOTAVAIL, errno.ENETUNREACH, errno.EINVAL):
                raise
            address = struct.pack("16sH2x4s16x", b"lo:roost", socket.AF_INET, socket.inet_aton(CAPTURE_ADDRESS))
            fcntl.ioctl(probe, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            fcntl.ioctl(probe, _SET_ADDRESS, address)
