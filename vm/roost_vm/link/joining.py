"""Joining a stream to a socket, or to another stream."""

import asyncio
import contextlib

from roost_vm.errors import RoostError
from roost_vm.link.stream import LinkLostError, Stream
from roost_vm.tasks import Tasks


async def splice(stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Carry bytes both ways between a stream and a socket, passing on each end's EOF, until both are done.

    Closes the socket. A socket error or a lost link ends it quietly; any other error from the stream is raised.
    """

    async def outward() -> None:
        async for data in stream:
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof() and not writer.is_closing():
            writer.write_eof()

    async def inward() -> None:
        try:
            while data := await reader.read(256 * 1024):
                await stream.write(data)
            stream.write_eof()
        except OSError:
            stream.reset(LinkLostError("The connection was reset."))
        except RoostError:
            pass  # The stream is closed; `outward` delivers what it still holds.

    sending = asyncio.create_task(inward())
    sending_or_closed = [sending, asyncio.create_task(stream.closed())]
    try:
        await outward()
        await asyncio.wait(sending_or_closed, return_when=asyncio.FIRST_COMPLETED)
    except (OSError, RuntimeError, LinkLostError):  # uvloop raises RuntimeError for a write to a closed socket
        pass
    finally:
        for task in sending_or_closed:
            task.cancel()
        writer.close()


async def relay(stream: Stream, upstream: Stream) -> None:
    """Pass data, EOFs and errors both ways until `upstream` is closed."""
    async with Tasks() as tasks:
        tasks.spawn(_carry(stream, upstream))
        await _carry(upstream, stream)


async def _carry(source: Stream, sink: Stream) -> None:
    """Copy data, then the end of it, then the way `source` was closed."""
    try:
        async for data in source:
            with contextlib.suppress(RoostError):  # A closed sink: the other direction passes that on.
                await sink.write(data)
        if not source.is_closed:
            sink.write_eof()
        await source.closed()
        await source.read()
    except RoostError as error:
        sink.reset(error)
    sink.close()
