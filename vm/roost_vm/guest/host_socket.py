"""The Unix socket on which programs in the machine open streams to the host."""

import asyncio
import contextlib

from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.link import Link, SocketPipe, Stream, relay
from roost_vm.link.local import SOCKET_VARIABLE


async def install(guest: Guest) -> None:
    path = guest.runtime_dir / "host.sock"
    path.unlink(missing_ok=True)
    passage = Relay(guest)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        guest.tasks.spawn(passage.serve(SocketPipe(reader, writer)))

    server = await asyncio.start_unix_server(accept, path)
    path.chmod(0o666)  # Everyone in a machine is its user; on a shared box, the folder keeps others out.
    guest.space.environment[SOCKET_VARIABLE] = str(path)
    guest.tasks.spawn(_hold(server))


async def _hold(server: asyncio.Server) -> None:
    try:
        await asyncio.Event().wait()
    finally:
        server.close()


class Relay:
    """Passes streams on unread. The host trusts none of them more than it trusts the guest."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest

    async def serve(self, pipe: SocketPipe) -> None:
        with contextlib.closing(pipe), contextlib.suppress(RoostError):
            link = await Link.answer(pipe, self)
            with contextlib.closing(link):
                await link.closed()

    async def answer(self, request: bytes, stream: Stream) -> None:
        link = await self._guest.next_link()
        with link.open(request) as upstream:
            await relay(stream, upstream)
