"""Processes that serve the host's requests with the user's rights, each on a link to init."""

import asyncio
import socket

from roost_vm.errors import UnavailableError
from roost_vm.guest.guest import Guest
from roost_vm.link import Link, LinkLostError, Request, Services, SocketPipe, Stream, relay
from roost_vm.tasks import within

START_SECONDS = 60
IDLE_SECONDS = 120  # Then the helper ends, and takes no room in snapshots.


class Helper:
    """Started on demand, and again if the user ends it. It exits when its link closes."""

    def __init__(self, guest: Guest, module: str, title: str) -> None:
        self._space = guest.space
        self._module = module
        self._title = title
        self._link: Link | None = None
        self._starting = asyncio.Lock()
        self._requests = 0
        self._retirement: asyncio.TimerHandle | None = None

    async def serve(self, request: Request, stream: Stream) -> None:
        self._requests += 1
        if self._retirement:
            self._retirement.cancel()
        try:
            link = await self._running()
            with link.open(request) as upstream:
                await relay(stream, upstream)
        finally:
            self._requests -= 1
            if self._link and not self._requests:
                self._retirement = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._link.close)

    async def _running(self) -> Link:
        async with self._starting:
            if self._link is None or self._link.is_closed:
                self._link = await self._start()
            return self._link

    async def _start(self) -> Link:
        ours, theirs = socket.socketpair()
        with theirs:
            pipe = SocketPipe(*await asyncio.open_connection(sock=ours))
            try:
                self._space.spawn([*self._space.python, "-m", self._module], stdin=theirs.fileno(), stderr=2)
            except BaseException:
                pipe.close()
                raise
        try:
            return await within(Link.dial(pipe, Services()), START_SECONDS)
        except (TimeoutError, LinkLostError):
            raise UnavailableError(f"The machine's {self._title} did not start. It may be out of memory.") from None


async def answer_init(services: Services) -> None:
    """The helper's own side: serve the link that is its standard input, until that closes."""
    pipe = SocketPipe(*await asyncio.open_connection(sock=socket.socket(fileno=0)))
    link = await Link.answer(pipe, services)
    await link.closed()
