"""Reports the ports that the user's programs listen on, and connects the host to them."""

import asyncio
import contextlib

from roost_vm.errors import NotFoundError
from roost_vm.guest.guest import Guest
from roost_vm.guest.ports.listeners import Listeners
from roost_vm.link import Stream, splice
from roost_vm.link.messages.ports import Connected, ConnectPort, PortReport, WatchPorts

SCAN_SECONDS = 1  # Linux tells nobody when a socket starts to listen.
CONNECT_SECONDS = 10
LOOPBACK = ("127.0.0.1", "::1")  # A server told to use "localhost" may take either one alone.


def install(guest: Guest) -> None:
    guest.services.stream(WatchPorts, watch)
    guest.services.stream(ConnectPort, connect)


async def watch(_: WatchPorts, stream: Stream) -> None:
    listeners = Listeners()
    reported = None
    while not stream.is_closed:
        # On a thread, since reading a busy process's command line can block.
        if (ports := await asyncio.to_thread(listeners.scan)) != reported:
            await stream.send(PortReport(reported := ports))
        await asyncio.sleep(SCAN_SECONDS)


async def connect(request: ConnectPort, stream: Stream) -> None:
    for address in LOOPBACK:
        try:
            reader, writer = await asyncio.wait_for(asyncio.open_connection(address, request.port), CONNECT_SECONDS)
        except OSError:
            continue
        with contextlib.closing(writer):
            await stream.send(Connected())
            await splice(stream, reader, writer)
        return
    raise NotFoundError(f"Nothing in the machine listens on port {request.port}. Start your server, then try again.")
