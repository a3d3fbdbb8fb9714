"""The Unix socket on which programs in the machine open streams to the host."""

import contextlib

from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.link import Link, SocketPipe, Stream, relay
from roost_vm.link.local import SOCKET_VARIABLE


async def install(guest: Guest) -> None:
    passage = RelayToHost(guest)
    await guest.offer_socket("host.sock", SOCKET_VARIABLE, lambda *ends: passage.serve(SocketPipe(*ends)))


class RelayToHost:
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
