"""Two-way flows of bytes: a link's stream, a socket, or TLS over either."""

import asyncio
import contextlib
import ssl
from collections.abc import Callable
from typing import Protocol, Self

from roost_vm.errors import UnavailableError

READ_BYTES = 256 * 1024
TLS_RECORD_BYTES = 16 * 1024


class Channel(Protocol):
    """One task reads and one writes. Failures are `RoostError`s, and a read is safe to cancel."""

    async def read(self) -> bytes:
        """The next bytes, or none at the end."""

    async def write(self, data: bytes) -> None: ...

    def write_eof(self) -> None: ...


class BrokenError(UnavailableError):
    """The connection failed; there may be nobody left to tell."""


class SocketChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        try:
            return await self._reader.read(READ_BYTES)
        except OSError as error:
            raise BrokenError("The connection was reset.") from error

    async def write(self, data: bytes) -> None:
        try:
            self._writer.write(data)
            await self._writer.drain()
        except (OSError, RuntimeError) as error:  # uvloop raises RuntimeError for a closed socket.
            raise BrokenError("The connection was reset.") from error

    def write_eof(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            self._writer.write_eof()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self._writer.close()
        else:
            self._writer.transport.abort()


class Turns:
    """Lets the connections of one machine work one at a time, each in its own round of the event loop.

    However many handshakes or tiny frames a machine sends at once, other users then wait for one piece at most.
    """

    def __init__(self) -> None:
        self._queue = asyncio.Lock()

    async def take(self) -> None:
        async with self._queue:
            await asyncio.sleep(0)


class TlsChannel:
    """The server's end of TLS. Call `accept` first."""

    def __init__(self, below: Channel, context: ssl.SSLContext, received: bytes, turns: Turns) -> None:
        self._below = below
        self._turns = turns
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(received)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    @property
    def is_http2(self) -> bool:
        return self._tls.selected_alpn_protocol() == "h2"

    async def accept(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return await self._flush()
            except ssl.SSLWantReadError:
                await self._flush()
            except ssl.SSLError as error:
                await self._flush()
                raise BrokenError(f"TLS with the program failed ({error.reason}). Does it trust roost's CA?") from None
            if not await self._fill():
                raise BrokenError("The program hung up in the TLS handshake. Does it trust roost's CA?")

    async def read(self) -> bytes:
        while True:
            await self._turns.take()
            try:
                return self._tls.read(TLS_RECORD_BYTES)
            except ssl.SSLWantReadError:
                if not await self._fill():
                    return b""
            except ssl.SSLZeroReturnError:
                return b""
            except ssl.SSLError as error:
                raise BrokenError(f"TLS with the program failed ({error.reason}).") from None

    async def write(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLError as error:
            raise BrokenError(f"TLS with the program failed ({error.reason}).") from None
        await self._flush()

    def write_eof(self) -> None:
        self._below.write_eof()

    async def say_goodbye(self) -> None:
        """Tell the client that nothing was cut off."""
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()

    async def _fill(self) -> bool:
        return self._incoming.write(await self._below.read()) > 0

    async def _flush(self) -> None:
        await self._below.write(self._outgoing.read())


async def pump(source: Channel, sink: Channel, count: Callable[[int], None]) -> None:
    """Copy until the source ends, and pass the end on."""
    while data := await source.read():
        count(len(data))
        await sink.write(data)
    sink.write_eof()
