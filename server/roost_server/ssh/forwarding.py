"""Where a forwarded connection leads, and carrying its bytes."""

import contextlib

from roost_server.machines.machine import Machine
from roost_server.previews import ports
from roost_server.ssh.channel import Endpoint
from roost_server.ssh.reverse import open_socket
from roost_vm.errors import RoostError
from roost_vm.link import Stream
from roost_vm.link.messages.sockets import Address, ConnectSocket
from roost_vm.tasks import first_of

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


async def connect(machine: Machine, address: Address) -> Stream:
    """For `-L` and `-D`. The caller closes the stream.

    The machine connects as any of its programs would. So a name means what it does there, and what leaves passes the
    proxy, with its policy, approvals and inspection: SSH has no way out of its own.
    """
    link = await machine.wake("SSH")
    if address.host in LOOPBACK_HOSTS:
        return await ports.connect(link, address.port)
    return (await open_socket(link, ConnectSocket(address)))[0]


async def carry(machine: Machine, stream: Stream, endpoint: Endpoint) -> None:
    async def inward() -> None:
        with contextlib.suppress(RoostError):
            while isinstance(data := await endpoint.read(), bytes):
                await stream.write(data)
            stream.write_eof()
        await endpoint.closed.wait()

    async def outward() -> None:
        with contextlib.suppress(RoostError):
            async for data in stream:
                await endpoint.write(data)
            endpoint.write_eof()
            await stream.closed()

    with machine.hold("a forwarded port"), contextlib.closing(endpoint.channel):
        await first_of(inward(), outward())
