"""Serves HTTP/1.1 on a channel."""

import asyncio
import contextlib

import h11

from roost_server.egress.wire.channel import BrokenError, Channel
from roost_server.egress.wire.exchange import (
    IDLE_SECONDS,
    MAX_HEADER_BYTES,
    Exchange,
    Handler,
    Headers,
    decode_headers,
    encode_headers,
)
from roost_vm.tasks import first_of

DISCARD_SECONDS = 30
"""How long the rest of a refused upload is read. Closing on it would reset the client before it saw the refusal."""


async def serve_http1(channel: Channel, handler: Handler) -> None:
    connection = h11.Connection(h11.SERVER, MAX_HEADER_BYTES)
    try:
        while True:
            async with asyncio.timeout(IDLE_SECONDS):
                request = await _next_event(connection, channel)
            if not isinstance(request, h11.Request):
                return
            await _Exchange(connection, channel, request).run(handler)
            if (connection.our_state, connection.their_state) != (h11.DONE, h11.DONE):
                return
            connection.start_next_cycle()
    except h11.RemoteProtocolError as error:
        if connection.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            status = error.error_status_hint
            reason = f"Headers over the limit of {MAX_HEADER_BYTES} bytes" if status == 431 else "Not valid HTTP"
            headers = [("connection", "close"), ("content-length", "0")]
            await channel.write(connection.send(h11.Response(status_code=status, headers=headers, reason=reason)))
    except TimeoutError:
        return


async def _next_event(connection: h11.Connection, channel: Channel) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await channel.read())
    return event


class _Exchange(Exchange):
    def __init__(self, connection: h11.Connection, channel: Channel, request: h11.Request) -> None:
        headers = decode_headers(request.headers)
        chunked = any(name == "transfer-encoding" for name, _ in headers)
        if chunked:  # h11 reads the chunks, so a length passed on beside them could smuggle a second request.
            headers = [header for header in headers if header[0] != "content-length"]
        has_body = chunked or any(name == "content-length" and int(value) for name, value in headers)
        super().__init__(request.method.decode(), request.target.decode("latin-1"), headers, has_body)
        self._connection = connection
        self._channel = channel
        self._body: asyncio.Queue[bytes] = asyncio.Queue(1)

    async def run(self, handler: Handler) -> None:
        async def handle() -> None:
            await handler(self)

        if self._connection.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        await first_of(handle(), self._receive())
        async with asyncio.timeout(DISCARD_SECONDS):
            while self._connection.their_state is h11.SEND_BODY and self._connection.our_state in _ANSWERED:
                await _next_event(self._connection, self._channel)

    async def _receive(self) -> None:
        """Pass the body on, and then return only if the client hangs up."""
        while isinstance(event := await _next_event(self._connection, self._channel), h11.Data):
            if event.data:
                await self._body.put(bytes(event.data))
        await self._body.put(b"")
        early = 0
        while not self.header("upgrade") and early <= MAX_HEADER_BYTES:
            data = await self._channel.read()
            self._connection.receive_data(data)
            if not data:
                return
            early += len(data)
        await asyncio.Future()

    async def read(self) -> bytes:
        return await self._body.get()

    async def respond(self, status: int, headers: Headers, reason: str = "") -> None:
        printable = "".join(char for char in reason if " " <= char <= "~")
        with contextlib.suppress(h11.LocalProtocolError):
            response = h11.Response(status_code=status, headers=encode_headers(headers), reason=printable)
            self.status = status
            return await self._send(response)
        raise BrokenError("The upstream's response has headers that are not valid.")

    async def write(self, data: bytes) -> None:
        await self._send(h11.Data(data=data))

    async def finish(self) -> None:
        await self._send(h11.EndOfMessage())

    async def switch_protocols(self, headers: Headers) -> Channel:
        self.status = 101
        await self._send(h11.InformationalResponse(status_code=101, headers=encode_headers(headers)))
        return _Switched(self._channel, self._connection.trailing_data[0])

    async def _send(self, event: h11.Event) -> None:
        try:
            data = self._connection.send(event)
        except h11.LocalProtocolError as error:
            raise BrokenError("The upstream's response is not valid HTTP.") from error
        if data:
            await self._channel.write(data)


_ANSWERED = (h11.DONE, h11.MUST_CLOSE)


class _Switched:
    """The connection after an upgrade, beginning with what the client sent ahead."""

    def __init__(self, channel: Channel, ahead: bytes) -> None:
        self._channel = channel
        self._ahead = ahead

    async def read(self) -> bytes:
        ahead, self._ahead = self._ahead, b""
        return ahead or await self._channel.read()

    async def write(self, data: bytes) -> None:
        await self._channel.write(data)

    def write_eof(self) -> None:
        self._channel.write_eof()
