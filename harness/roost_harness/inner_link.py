"""A pipe over one stream, so that the host and the harness's daemon can have a link of their own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from roost_vm.errors import RoostError
from roost_vm.link import Stream
from roost_vm.link.pipe import Shortcut
from roost_vm.tasks import Tasks

HIGH_WATER_BYTES = 256 * 1024


class StreamPipe:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._queued = bytearray()
        self._has_data = asyncio.Event()
        self._has_room = asyncio.Event()

    @property
    def buffered(self) -> int:
        return len(self._queued)

    async def read(self, shortcut: Shortcut | None = None) -> bytes:
        try:
            return await self._stream.read()
        except RoostError:
            return b""

    def write(self, data: bytes) -> None:
        if not self._stream.is_closed:
            self._queued += data
            self._has_data.set()

    async def drain(self) -> None:
        while len(self._queued) > HIGH_WATER_BYTES:
            self._has_room.clear()
            await self._has_room.wait()

    def close(self) -> None:
        self._stream.close()
        self._queued.clear()
        self._has_room.set()

    async def pump(self) -> None:
        with contextlib.suppress(RoostError):
            while await self._has_data.wait():
                data, self._queued = bytes(self._queued), bytearray()
                self._has_data.clear()
                self._has_room.set()
                await self._stream.write(data)
        self.close()


@contextlib.asynccontextmanager
async def pipe_over(stream: Stream) -> AsyncIterator[StreamPipe]:
    pipe = StreamPipe(stream)
    with contextlib.closing(pipe):
        async with Tasks() as tasks:
            tasks.spawn(pipe.pump())
            yield pipe
