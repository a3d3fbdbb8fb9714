"""A pipe over anything that carries whole messages, such as a WebSocket."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable

from roost_vm.link.pipe import Shortcut
from roost_vm.tasks import first_of

MAX_MESSAGE_BYTES = 256 * 1024
MUCH_QUEUED_BYTES = 256 * 1024


class MessagePipe:
    """Whoever owns the connection runs `carry`, and closes the connection when that returns."""

    def __init__(self) -> None:
        self.is_closed = False
        self._unsent = bytearray()
        self._unread = b""
        self._changed = asyncio.Event()

    async def carry(self, incoming: AsyncIterable[object], send: Callable[[bytes], Awaitable[object]]) -> None:
        """Move bytes both ways until the pipe is closed or `incoming` ends. The connection's errors pass through."""
        try:
            await first_of(self._receive(incoming), self._send(send), self.closed())
        finally:
            self.close()

    async def _receive(self, incoming: AsyncIterable[object]) -> None:
        async for message in incoming:
            if isinstance(message, bytes):  # Text is for whoever owns the connection, or for nobody.
                self._unread = message
                self._announce()
                await self._until(lambda: not self._unread)

    async def _send(self, send: Callable[[bytes], Awaitable[object]]) -> None:
        while True:
            await self._until(lambda: self._unsent)
            if self.is_closed:
                return
            message = bytes(self._unsent[:MAX_MESSAGE_BYTES])
            del self._unsent[: len(message)]
            await send(message)
            self._announce()

    def _announce(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not (self.is_closed or condition()):
            await self._changed.wait()

    @property
    def buffered(self) -> int:
        return len(self._unsent)

    async def read(self, shortcut: Shortcut | None = None) -> bytes:
        await self._until(lambda: self._unread)
        message, self._unread = self._unread, b""
        self._announce()
        return message

    def write(self, data: bytes) -> None:
        if not self.is_closed:
            self._unsent += data
            self._announce()

    async def drain(self) -> None:
        await self._until(lambda: len(self._unsent) < MUCH_QUEUED_BYTES)

    def close(self) -> None:
        self.is_closed = True
        self._unsent.clear()
        self._announce()

    async def closed(self) -> None:
        await self._until(lambda: False)
