"""The process that listens and connects for the host, with the user's rights."""

import asyncio
import contextlib
import errno
import os
import socket
import stat
from collections.abc import Iterator

from roost_vm.errors import NotFoundError, RoostError
from roost_vm.guest.helpers import answer_init
from roost_vm.link import Services, Stream, splice
from roost_vm.link.messages.sockets import Accept, Address, ConnectSocket, Listen
from roost_vm.tasks import first_of

CONNECT_SECONDS = 10
MAX_WAITING = 128  # Connections to one listener that the host has not taken yet.
BOTH_FAMILIES = {"localhost": ("127.0.0.1", "::1"), "": ("0.0.0.0", "::"), "*": ("0.0.0.0", "::")}


@contextlib.contextmanager
def _explained(action: str, address: Address) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else str(error) or "No answer"
        raise RoostError(f"Cannot {action} {address} in the machine: {reason}.") from None


async def connect(request: ConnectSocket, stream: Stream) -> None:
    address = request.address
    with _explained("connect to", address):
        async with asyncio.timeout(CONNECT_SECONDS):
            if address.path is None:
                reader, writer = await asyncio.open_connection(address.host, address.port)
            else:
                reader, writer = await asyncio.open_unix_connection(address.path)
    with contextlib.closing(writer):
        await stream.send(address)
        await splice(stream, reader, writer)


class Listener:
    def __init__(self) -> None:
        self.waiting: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue(MAX_WAITING)
        self._held = contextlib.ExitStack()

    async def start(self, address: Address) -> Address:
        if address.path is not None:
            await self._serve(self._bind_path(address.path))
            return address
        first, *others = BOTH_FAMILIES.get(address.host, (address.host,))
        port = (bound := self._bind_port(first, address.port)).getsockname()[1]
        await self._serve(bound)
        for host in others:
            with contextlib.suppress(OSError):  # The machine may have no IPv6.
                await self._serve(self._bind_port(host, port))
        return Address(address.host, port)

    def close(self) -> None:
        self._held.close()
        while not self.waiting.empty():
            self.waiting.get_nowait()[1].close()

    def _bind_port(self, host: str, port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return self._held.enter_context(socket.create_server((host, port), family=family))

    def _bind_path(self, path: str) -> socket.socket:
        if _is_abandoned(path):
            os.unlink(path)
        os.makedirs(os.path.dirname(path) or ".", 0o700, exist_ok=True)
        bound = self._held.enter_context(socket.socket(socket.AF_UNIX))
        bound.bind(path)
        self._held.callback(_unlink_if_same, path, os.lstat(path))
        os.chmod(path, 0o600)  # Nobody can connect before it listens.
        return bound

    async def _serve(self, bound: socket.socket) -> None:
        self._held.callback((await asyncio.start_server(self._arrived, sock=bound, backlog=MAX_WAITING)).close)

    def _arrived(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.waiting.full():
            writer.close()
        else:
            self.waiting.put_nowait((reader, writer))


def _is_abandoned(path: str) -> bool:
    """Whether this is a socket that nothing listens on, as a cold boot leaves them."""
    if not (os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode)):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) == errno.ECONNREFUSED


def _unlink_if_same(path: str, made: os.stat_result) -> None:
    with contextlib.suppress(OSError):
        if os.path.samestat(os.lstat(path), made):
            os.unlink(path)


class Listeners:
    def __init__(self) -> None:
        self._named: dict[str, Listener] = {}

    async def listen(self, request: Listen, stream: Stream) -> None:
        if earlier := self._named.get(request.name):
            earlier.close()
        listener = self._named[request.name] = Listener()
        try:
            with _explained("listen on", request.address):
                address = await listener.start(request.address)
            await stream.send(address)
            await stream.closed()
        finally:
            listener.close()
            if self._named.get(request.name) is listener:
                del self._named[request.name]

    async def accept(self, request: Accept, stream: Stream) -> None:
        if not (listener := self._named.get(request.name)):
            raise NotFoundError("That listener has ended.")
        arrival = asyncio.create_task(listener.waiting.get())
        await first_of(arrival, stream.closed())
        if arrival.cancelled():
            return
        reader, writer = arrival.result()
        with contextlib.closing(writer):
            peer = writer.get_extra_info("peername")
            await stream.send(Address(*peer[:2]) if isinstance(peer, tuple) else Address())
            await splice(stream, reader, writer)


async def serve() -> None:
    services, listeners = Services(), Listeners()
    services.stream(ConnectSocket, connect)
    services.stream(Listen, listeners.listen)
    services.stream(Accept, listeners.accept)
    await answer_init(services)


if __name__ == "__main__":
    asyncio.run(serve())
