"""The byte pipes that can carry a link."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol, cast

READ_BYTES = 256 * 1024
SHORTCUT_BYTES = 1024

Shortcut = Callable[[bytes], None]


class Pipe(Protocol):
    """An ordered, reliable, two-way flow of bytes: a socket, a serial port or a WebSocket."""

    @property
    def buffered(self) -> int:
        """Bytes written and not yet taken by the other end."""

    async def read(self, shortcut: Shortcut | None = None) -> bytes:
        """Return the next bytes, or none when the pipe has ended. May raise `OSError`.

        While it waits, a pipe may hand up to `SHORTCUT_BYTES` at a time to `shortcut`, in order, and wait on. That
        saves a key a turn of the event loop.
        """

    def write(self, data: bytes) -> None:
        """Queue `data` without blocking. Does nothing once the pipe has ended."""

    async def drain(self) -> None:
        """Wait while much is queued. May raise `OSError`."""

    def close(self) -> None: ...


class _Tap(asyncio.Protocol):
    """Stands between a transport and the protocol of asyncio's streams."""

    def __init__(self, streams: asyncio.Protocol) -> None:
        self.shortcut: Shortcut | None = None
        self._streams = streams

    def data_received(self, data: bytes) -> None:
        if self.shortcut and len(data) <= SHORTCUT_BYTES:
            self.shortcut(data)
        else:
            self.shortcut = None  # Nothing may overtake this.
            self._streams.data_received(data)

    def eof_received(self) -> bool | None:
        return self._streams.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._streams.connection_lost(error)

    def pause_writing(self) -> None:
        self._streams.pause_writing()

    def resume_writing(self) -> None:
        self._streams.resume_writing()


class SocketPipe:
    """A pipe over asyncio's streams. Bytes that `reader` already holds are kept."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._transport = transport = writer.transport
        self._tap = _Tap(cast(asyncio.Protocol, transport.get_protocol()))
        if not transport.is_closing():
            transport.set_protocol(self._tap)

    @property
    def buffered(self) -> int:
        return 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()

    async def read(self, shortcut: Shortcut | None = None) -> bytes:
        self._tap.shortcut = shortcut
        try:
            return await self._reader.read(READ_BYTES)
        finally:
            self._tap.shortcut = None

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        await self._writer.drain()

    def close(self) -> None:
        # A plain close would wait for ever on a peer that has stopped reading.
        with contextlib.suppress(OSError, RuntimeError):
            self._transport.abort()
