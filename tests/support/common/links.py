"""Links between two ends in this process."""

import asyncio
import contextlib
import socket

from roost_vm.link import Link, Services, SocketPipe


async def pipe_pair():
    return [SocketPipe(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]


@contextlib.asynccontextmanager
async def linked(guest_services=None, host_services=None, **options):
    """Yields the host's end and the guest's."""
    host_pipe, guest_pipe = await pipe_pair()
    links = await asyncio.gather(
        Link.dial(host_pipe, host_services or Services(), **options),
        Link.answer(guest_pipe, guest_services or Services()),
    )
    try:
        yield links
    finally:
        for link in links:
            link.close()
            await link.closed()
