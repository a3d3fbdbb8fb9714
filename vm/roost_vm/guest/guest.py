"""The guest's shared state: its services, the user's space, and the current link to the host."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from roost_vm.errors import RoostError
from roost_vm.guest.space import UserSpace
from roost_vm.link import Link, Pipe, Services, SocketPipe
from roost_vm.link.frames import Decoder
from roost_vm.link.messages.core import Greet, Greeted, Load, Loaded, Shutdown, Sync
from roost_vm.tasks import Tasks

SERIAL_RETRY_SECONDS = 0.01

Connection = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[Any, Any, None]]


class Guest:
    """Whoever makes one hands it pipes, waits for `stopping`, then calls `close`."""

    def __init__(self, space: UserSpace, runtime_dir: Path) -> None:
        self.space = space
        self.runtime_dir = runtime_dir
        """Sockets and launchers. The user's programs see it at the same path."""
        self.services = Services()
        self.tasks = Tasks()
        self.link: Link | None = None
        self.provisioned = asyncio.Event()
        """Set once the host has readied the machine for use. A boot that only moves its files never gets there."""
        self.stopping = asyncio.Event()
        self._printed_at: float | None = None
        self._linked = asyncio.Event()
        self._boot_id = ""
        self.services.call(Greet, self._greet)
        self.services.call(Sync, lambda request: space.sync(request.before_snapshot))
        self.services.call(Load, self._load)
        self.services.call(Shutdown, self._shutdown)

    async def next_link(self) -> Link:
        """The current link, or the next one if the host is away."""
        while self.link is None or self.link.is_closed:
            self._linked.clear()
            await self._linked.wait()
        return self.link

    async def serve(self, pipe: Pipe, serial: Decoder | None = None) -> None:
        """Answer the host on `pipe` for one epoch. A newer link replaces this one."""
        try:
            link = await Link.answer(pipe, self.services, serial=serial)
        except BaseException as error:
            if serial is None:
                pipe.close()
            if isinstance(error, RoostError):
                return
            raise
        if self.link:
            self.link.close()
        self.link = link
        self._linked.set()
        try:
            await link.closed()
        finally:
            link.close()
            if self.link is link:
                self.link = None

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A callback for asyncio's servers."""
        self.tasks.spawn(self.serve(SocketPipe(reader, writer)))

    async def serve_serial(self, pipe: Pipe) -> None:
        """Answer the host, epoch after epoch, on a pipe that has no connections."""
        decoder = Decoder()
        while True:
            served = self.tasks.spawn(self.serve(pipe, decoder))
            before = asyncio.get_running_loop().time()
            await served
            if asyncio.get_running_loop().time() - before < SERIAL_RETRY_SECONDS:
                await asyncio.sleep(SERIAL_RETRY_SECONDS)  # A port with no host reads as ended, at once.

    async def offer_socket(self, name: str, variable: str, serve: Connection) -> None:
        """Serve the user's programs on a Unix socket, whose path they find in `variable`."""
        path = self.runtime_dir / name
        path.unlink(missing_ok=True)
        server = await asyncio.start_unix_server(lambda *ends: self.tasks.spawn(serve(*ends)), path)
        path.chmod(0o666)  # Everyone in a machine is its user; on a shared box, the folder keeps others out.
        self.space.environment[variable] = str(path)

        async def hold() -> None:
            with contextlib.closing(server):
                await asyncio.Event().wait()

        self.tasks.spawn(hold())

    def printed(self) -> None:
        """Note that a command in a terminal is still printing, which is work."""
        self._printed_at = time.monotonic()

    async def close(self) -> None:
        await self.tasks.close()
        await self.space.shut_down()

    async def _greet(self, request: Greet) -> Greeted:
        self.space.greet(request.time, request.entropy)
        self._boot_id = self._boot_id or os.urandom(8).hex()  # Not before now, or a template would hold it.
        return Greeted(self._boot_id, self.space.home)

    async def _load(self, _: Load) -> Loaded:
        quiet_seconds = None if self._printed_at is None else time.monotonic() - self._printed_at
        return Loaded(self.space.cpu_seconds(), quiet_seconds)

    async def _shutdown(self, _: Shutdown) -> None:
        asyncio.get_running_loop().call_soon(self.stopping.set)  # after the reply
