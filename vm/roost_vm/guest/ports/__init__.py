"""Reports the ports that the user's programs listen on, and connects the host to them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from functools import partial

from roost_vm.errors import NotFoundError
from roost_vm.guest.guest import Guest
from roost_vm.guest.ports import published
from roost_vm.guest.ports.listeners import Listeners
from roost_vm.link import Stream, splice
from roost_vm.link.messages.ports import Connected, ConnectPort, PortReport, WatchPorts
from roost_vm.tasks import within

SCAN_SECONDS = 1  # Linux tells nobody when a socket starts to listen.
CONNECT_SECONDS = 10
RETRY_SECONDS = 0.1
LOOPBACK = ("127.0.0.1", "::1")  # A server told to use "localhost" may take either one alone.


def install(guest: Guest, may_open: Callable[[int], bool]) -> None:
    """A connection waits for as long as `may_open` says that a program is about to listen on its port."""
    guest.services.stream(WatchPorts, watch)
    guest.services.stream(ConnectPort, partial(connect, may_open))


async def watch(_: WatchPorts, stream: Stream) -> None:
    listeners = Listeners()
    reported = None
    while not stream.is_closed:
        # On a thread, since reading a busy process's command line can block.
        if (ports := await asyncio.to_thread(listeners.scan)) != reported:
            await stream.send(PortReport(reported := ports))
        await asyncio.sleep(SCAN_SECONDS)


async def connect(may_open: Callable[[int], bool], request: ConnectPort, stream: Stream) -> None:
    patient_until = 0.0
    while not stream.is_closed:
        if waits := may_open(request.port):  # Asked first: the port may open, and end the wait, between the two.
            # A daemon that is slow to restore publishes a port long before it starts the container.
            patient_until = time.monotonic() + published.STARTING_SECONDS
        if container := await published.find(request.port):
            if await _carry([container.address], container.port, stream):
                return
            if not container.is_starting and time.monotonic() > patient_until:
                raise NotFoundError(
                    f"Port {request.port} leads to a container in which nothing listens on 0.0.0.0:{container.port}. "
                    "A server there must not bind only localhost."
                )
        elif await _carry(LOOPBACK, request.port, stream):
            return
        elif not waits:
            raise NotFoundError(
                f"Nothing in the machine listens on port {request.port}. Start your server, then try again."
            )
        await asyncio.sleep(RETRY_SECONDS)


async def _carry(addresses: Iterable[str], port: int, stream: Stream) -> bool:
    """Return whether something listened."""
    for address in addresses:
        try:
            reader, writer = await within(asyncio.open_connection(address, port), CONNECT_SECONDS)
        except OSError:
            continue
        with contextlib.closing(writer):
            await stream.send(Connected())
            await splice(stream, reader, writer)
        return True
    return False
