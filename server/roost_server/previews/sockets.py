"""Relays a WebSocket byte for byte, so that each end sees the other's messages, close code or break as they were."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from aiohttp import StreamReader, web
from multidict import CIMultiDict

from roost_server.previews.exchange import Exchange
from roost_server.previews.frames import CLOSE_OPCODE, PING, PROTOCOL_ERROR, Frames
from roost_server.previews.headers import Headers
from roost_vm.errors import RoostError
from roost_vm.tasks import first_of

PING_SECONDS = 20
MAX_UNANSWERED_PINGS = 2
HEARTBEAT_BYTES = 32  # A message this small is taken for a heartbeat, which keeps no machine awake.
READ_BYTES = 16 * 1024  # This much of tiny frames does not hold up the loop that all users share.
BUFFER_BYTES = 256 * 1024


async def relay(
    request: web.BaseRequest, exchange: Exchange, answer: Headers, touch: Callable[[], None]
) -> web.StreamResponse:
    """`answer` has the headers with which the machine's server agreed."""
    response = web.StreamResponse(status=101, headers=CIMultiDict(answer, Connection="upgrade", Upgrade="websocket"))
    response.force_close()
    with contextlib.suppress(RoostError, ConnectionError):
        await response.prepare(request)
        await request.writer.write(b"")  # aiohttp holds the headers back until something is written.
        socket = _Socket(request, exchange, touch)
        await first_of(socket.inward(), socket.outward(), socket.keep_alive())
    request.protocol.force_close()
    return response


class _Socket:
    def __init__(self, request: web.BaseRequest, exchange: Exchange, touch: Callable[[], None]) -> None:
        self._to_page = request.writer
        self._exchange = exchange
        self._touch = touch
        self._sent = Frames()
        self._unanswered = 0
        self._from_page = StreamReader(request.protocol, BUFFER_BYTES, loop=asyncio.get_running_loop())
        parser: Any = self
        request.protocol.set_parser(parser)

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        """aiohttp calls this, and `feed_eof`, with what comes after the upgrade."""
        self._unanswered = 0
        self._from_page.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self._from_page.feed_eof()

    async def inward(self) -> None:
        received = Frames()
        while data := await self._from_page.read(READ_BYTES):
            frames = received.feed(data)
            if not all(frame.masked for frame in frames):
                await self._put_in(PROTOCOL_ERROR)
                return
            if any(frame.opcode < CLOSE_OPCODE and frame.length > HEARTBEAT_BYTES for frame in frames):
                self._touch()
            with contextlib.suppress(RoostError):  # What the server said before it hung up is still delivered.
                await self._exchange.stream.write(data)
            await asyncio.sleep(0)

    async def outward(self) -> None:
        data = self._exchange.after_upgrade
        while data or (data := await self._exchange.stream.read(READ_BYTES)):
            self._sent.feed(data)
            await self._to_page.write(data)
            data = b""
            await asyncio.sleep(0)

    async def keep_alive(self) -> None:
        """Return once the page has gone without a word. Its pongs go on to the server, which has to ignore them."""
        while self._unanswered <= MAX_UNANSWERED_PINGS:
            await asyncio.sleep(PING_SECONDS)
            self._unanswered += self._sent.between
            await self._put_in(PING)

    async def _put_in(self, frame: bytes) -> None:
        if self._sent.between:
            await self._to_page.write(frame)
