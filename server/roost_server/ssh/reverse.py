"""Listeners in a machine whose connections go to the SSH client: `-R`, and a forwarded agent."""

import asyncio
import contextlib
import os
from collections.abc import Callable

import asyncssh
from msgspec.structs import replace

from roost_server.machines.machine import Machine
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, Request, Stream
from roost_vm.link.messages.sockets import Accept, Address, Listen
from roost_vm.tasks import first_of

ANSWER_SECONDS = 90  # The guest may first have to start its helper.
RETRY_SECONDS = 2
MAX_ANSWER_BYTES = 32 * 1024


async def open_socket(link: Link, request: Request, seconds: float | None = ANSWER_SECONDS) -> tuple[Stream, Address]:
    """Open one of the guest's socket services, and read its answer. The caller closes the stream."""
    with contextlib.ExitStack() as failing:
        stream = failing.enter_context(link.open(request))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if address := await stream.receive(Address, MAX_ANSWER_BYTES):
                    failing.pop_all()
                    return stream, address
        raise UnavailableError("The machine did not answer. Try again.")


class ReverseListener(asyncssh.SSHListener):
    """It does not keep the machine awake. The guest's socket ends with each link, and is made again on the next.

    `arrived` is given this listener, each connection, which is its to close, and that connection's peer.
    """

    def __init__(
        self, machine: Machine, address: Address, arrived: Callable[["ReverseListener", Stream, Address], None]
    ) -> None:
        super().__init__()
        self.machine = machine
        self.address = address
        self.closed = asyncio.Event()
        self._arrived = arrived
        self._name = os.urandom(8).hex()
        self._stream: Stream | None = None
        self._opening = asyncio.Lock()

    def get_port(self) -> int:
        return self.address.port

    def close(self) -> None:
        self.closed.set()
        if self._stream:
            self._stream.close()

    async def listen(self, link: Link) -> None:
        """Have the guest listen, unless it does."""
        async with self._opening:
            if self._stream is None or self._stream.is_closed:
                self._stream, taken = await open_socket(link, Listen(self._name, self.address))
                self.address = replace(self.address, port=self.address.port or taken.port)
                if self.closed.is_set():
                    self._stream.close()

    async def serve(self) -> None:
        """Until it is closed, or the machine removed. An address that is taken is tried again until it is free."""
        with contextlib.closing(self), contextlib.suppress(RoostError):
            await first_of(self._follow_links(), self.closed.wait())

    async def _follow_links(self) -> None:
        while True:
            link = await self.machine.next_link()
            with contextlib.suppress(RoostError):
                await self.listen(link)
                while True:
                    self._arrived(self, *await open_socket(link, Accept(self._name), None))
            await first_of(asyncio.sleep(RETRY_SECONDS), link.closed())
