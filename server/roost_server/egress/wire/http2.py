"""Serves HTTP/2 on a channel, with flow control that reaches from the client to the upstream and back."""

import asyncio
import contextlib
from collections.abc import Iterator

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from h2.errors import ErrorCodes
from h2.settings import SettingCodes, Settings

from roost_server.egress.wire.channel import BrokenError, Channel
from roost_server.egress.wire.exchange import (
    MAX_HEADER_BYTES,
    Exchange,
    Handler,
    Headers,
    decode_headers,
    encode_headers,
)
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks, first_of

MAX_STREAMS = 128
CONNECTION_WINDOW_BYTES = 512 * 1024
"""Several streams' worth, so that one stalled upload leaves room for the others."""


async def serve_http2(channel: Channel, handler: Handler) -> None:
    await _Connection(channel, handler).run()


class _Connection:
    """One task writes to the channel, so a handler can be cancelled at any moment without tearing a frame."""

    def __init__(self, channel: Channel, handler: Handler) -> None:
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        limits = {SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS, SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES}
        self.state.local_settings = Settings(client=False, initial_values=limits)
        self.window_opened = asyncio.Event()
        self._channel = channel
        self._handler = handler
        self._tasks = Tasks()
        self._open: dict[int, tuple[_Exchange, asyncio.Task[None]]] = {}
        self._unsent = asyncio.Event()
        self._keeping_up = asyncio.Event()

    async def run(self) -> None:
        self.state.initiate_connection()
        self.state.increment_flow_control_window(CONNECTION_WINDOW_BYTES)
        self._unsent.set()
        async with self._tasks:
            await first_of(self._receive(), self._transmit())
        await self._channel.write(self.state.data_to_send())

    async def flush(self) -> None:
        self._unsent.set()
        await self._keeping_up.wait()

    async def _transmit(self) -> None:
        while True:
            await self._unsent.wait()
            self._unsent.clear()
            if data := self.state.data_to_send():
                self._keeping_up.clear()
                await self._channel.write(data)
            self._keeping_up.set()

    async def _receive(self) -> None:
        with contextlib.suppress(h2.exceptions.ProtocolError):  # h2 has queued a GOAWAY that says why.
            while data := await self._channel.read():
                for event in self.state.receive_data(data):
                    if isinstance(event, h2.events.ConnectionTerminated):
                        return
                    self._dispatch(event)
                await self.flush()

    def _dispatch(self, event: h2.events.Event) -> None:
        match event:
            case h2.events.RequestReceived(stream_id=number):
                exchange = _Exchange(self, number, decode_headers(event.headers), event.stream_ended is None)
                task = self._tasks.spawn(self._handle(exchange))
                self._open[number] = exchange, task
                task.add_done_callback(lambda _: self._retire(exchange))
            case h2.events.DataReceived(stream_id=number) if number in self._open:
                self._open[number][0].deliver(event.data, event.flow_controlled_length)
            case h2.events.DataReceived(stream_id=number):
                self.state.acknowledge_received_data(event.flow_controlled_length, number)
            case h2.events.StreamEnded(stream_id=number) if number in self._open:
                self._open[number][0].end()
            case h2.events.StreamReset(stream_id=number) if number in self._open:
                self._open[number][1].cancel()
            case h2.events.WindowUpdated() | h2.events.RemoteSettingsChanged():
                self.window_opened.set()

    async def _handle(self, exchange: Exchange) -> None:
        with contextlib.suppress(RoostError):
            await self._handler(exchange)

    def _retire(self, exchange: "_Exchange") -> None:
        del self._open[exchange.number]
        with contextlib.suppress(h2.exceptions.ProtocolError):
            exchange.release()
            if not exchange.finished:
                self.state.reset_stream(exchange.number, ErrorCodes.INTERNAL_ERROR)
        self._unsent.set()


class _Exchange(Exchange):
    def __init__(self, connection: _Connection, number: int, headers: Headers, has_body: bool) -> None:
        pseudo = {name: value for name, value in headers if name.startswith(":")}
        headers = [(name, value) for name, value in headers if name not in pseudo]
        if ":authority" in pseudo:  # h2 has checked that any `host` agrees with it.
            headers = [("host", pseudo[":authority"]), *(header for header in headers if header[0] != "host")]
        if not has_body:  # h2 does not hold the length against a request that ends with its headers.
            headers = [header for header in headers if header[0] != "content-length"]
        super().__init__(pseudo[":method"], pseudo.get(":path", ""), headers, has_body)
        self.number = number
        self.finished = False
        self._connection = connection
        self._state = connection.state
        self._body = bytearray()
        self._unacknowledged = 0
        self._ended = False
        self._arrived = asyncio.Event()

    def deliver(self, data: bytes, window_used: int) -> None:
        self._body += data
        self._unacknowledged += window_used
        self._arrived.set()

    def end(self) -> None:
        self._ended = True
        self._arrived.set()

    def release(self) -> None:
        """Let the client send as much again as was delivered."""
        used, self._unacknowledged = self._unacknowledged, 0
        self._state.acknowledge_received_data(used, self.number)

    async def read(self) -> bytes:
        while not (self._body or self._ended):
            self._arrived.clear()
            await self._arrived.wait()
        data = bytes(self._body)
        self._body.clear()
        with _stream_errors():
            self.release()
        await self._connection.flush()
        return data

    async def respond(self, status: int, headers: Headers, reason: str = "") -> None:
        self.status = status
        with _stream_errors():
            self._state.send_headers(self.number, encode_headers([(":status", str(status)), *headers]))
        await self._connection.flush()

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        with _stream_errors():
            while rest:
                room = min(self._state.local_flow_control_window(self.number), self._state.max_outbound_frame_size)
                if room > 0:
                    self._state.send_data(self.number, bytes(rest[:room]))
                    rest = rest[room:]
                    await self._connection.flush()
                else:
                    self._connection.window_opened.clear()
                    await self._connection.window_opened.wait()

    async def finish(self) -> None:
        with _stream_errors():
            self._state.end_stream(self.number)
        self.finished = True
        await self._connection.flush()


@contextlib.contextmanager
def _stream_errors() -> Iterator[None]:
    try:
        yield
    except h2.exceptions.ProtocolError as error:
        raise BrokenError("The HTTP/2 stream was closed.") from error
