"""Passes file requests to a helper process that runs as the user, so that init never opens a path the user controls."""

import asyncio
import socket

from roost_vm.errors import UnavailableError
from roost_vm.guest.guest import Guest
from roost_vm.link import Link, LinkLostError, Request, Services, SocketPipe, Stream, relay
from roost_vm.link.messages.files import (
    FindFile,
    ListFolder,
    MakeFolder,
    MakeLink,
    MoveFile,
    ReadFile,
    RemoveFile,
    WriteFile,
)

START_SECONDS = 60
IDLE_SECONDS = 120  # Then the helper ends, and takes no room in snapshots.


def install(guest: Guest) -> None:
    helper = Helper(guest)
    for kind in (FindFile, ListFolder, MakeFolder, MakeLink, MoveFile, ReadFile, RemoveFile, WriteFile):
        guest.services.stream(kind, helper.serve)


class Helper:
    """Started on demand, and again if the user ends it. It exits when its link closes."""

    def __init__(self, guest: Guest) -> None:
        self._space = guest.space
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
                self._space.spawn([*self._space.python, "-m", f"{__name__}.helper"], stdin=theirs.fileno(), stderr=2)
            except BaseException:
                pipe.close()
                raise
        try:
            return await asyncio.wait_for(Link.dial(pipe, Services()), START_SECONDS)
        except (TimeoutError, LinkLostError):
            raise UnavailableError("The machine's file helper did not start. It may be out of memory.") from None
