"""The byte pipes that can carry a link."""

import asyncio
import contextlib
from typing import Protocol

READ_BYTES = 256 * 1024


class Pipe(Protocol):
    """An ordered, reliable, two-way flow of bytes: a socket, a serial port or a WebSocket."""

    @property
    def buffered(self) -> int:
        """Bytes written and not yet taken by the other end."""

    async def read(self) -> bytes:
        """Return the next bytes, or none when the pipe has ended. May raise `OSError`."""

    def write(self, data: bytes) -> None:
        """Queue `data` without blocking. Does nothing once the pipe has ended."""

    async def drain(self) -> None:
        """Wait while much is queued. May raise `OSError`."""

    def close(self) -> None: ...


class SocketPipe:
    """A pipe over asyncio's streams. Bytes that `reader` already holds are kept."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @property
    def buffered(self) -> int:
        return 0 if self._writer.is_closing() else self._writer.transport.get_write_buffer_size()

    async def read(self) -> bytes:
        return await self._reader.read(READ_BYTES)

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def drain(self) -> None:
        await self._writer.drain()

    def close(self) -> None:
        # A plain close would wait for ever on a peer that has stopped reading.
        with contextlib.suppress(OSError, RuntimeError):
            self._writer.transport.abort()
