"""Carries an admitted request, or a WebSocket, between a browser and a port in a machine."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import WSMsgType, web
from multidict import CIMultiDict
from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Event, Ping, TextMessage
from wsproto.utilities import LocalProtocolError

from roost_server.previews.exchange import BadAnswerError, Exchange
from roost_server.previews.headers import Headers, Translation
from roost_vm.errors import RoostError
from roost_vm.link import Stream
from roost_vm.tasks import Tasks, first_of

MAX_MESSAGE_BYTES = 8 * 1024 * 1024
ANSWER_SECONDS = 300
PING_SECONDS = 20
HEARTBEAT_BYTES = 32  # A message this small from the page is taken for a heartbeat, which keeps no machine awake.
UNPACKED_BY_AIOHTTP = ("gzip", "deflate", "br", "zstd")
CLOSED_BY_PEER_ONLY = (1005, 1006, 1015)  # Close codes that describe a connection, and may not be sent on one.


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def forward(
    request: web.BaseRequest, stream: Stream, translation: Translation, touch: Callable[[], None]
) -> web.StreamResponse:
    """Raises `RoostError` only while an error page can still be sent. `touch` reports activity."""
    exchange = Exchange(stream)
    headers = translation.inbound(list(request.headers.items()))
    if is_websocket(request):
        headers = _without(headers, "sec-websocket-extensions")
        headers += [("Connection", "Upgrade"), ("Upgrade", "websocket")]
    else:
        headers.append(("Connection", "close"))
    if request.headers.get("Content-Encoding", "").lower() in UNPACKED_BY_AIOHTTP:
        headers = _without(headers, "content-encoding", "content-length")
    if request.body_exists and headers == _without(headers, "content-length"):
        headers.append(("Transfer-Encoding", "chunked"))
    await exchange.ask(request.method, request.raw_path, headers)
    async with Tasks() as tasks:
        tasks.spawn(_send_body(request, exchange, touch))  # Beside the answer, which may not wait for it.
        try:
            status, answer = await asyncio.wait_for(exchange.answer(), ANSWER_SECONDS)
        except TimeoutError:
            raise BadAnswerError(f"The server in the machine gave no answer in {ANSWER_SECONDS} seconds.") from None
        if status == 101:
            return await _join_sockets(request, exchange, answer, touch)
        if any(name.lower() == "transfer-encoding" for name, _ in answer):
            answer = _without(answer, "content-length")
        answer = translation.outbound(answer, is_page=request.headers.get("Accept", "").startswith("text/html,"))
        return await _pass_answer(request, exchange, status, answer, touch)


def _without(headers: Headers, *names: str) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


async def _send_body(request: web.BaseRequest, exchange: Exchange, touch: Callable[[], None]) -> None:
    try:
        async for chunk in request.content.iter_any():
            await exchange.send_body(chunk)
            touch()
        await exchange.end_body()
    except RoostError:
        pass  # The server has stopped reading. Its answer, or the lack of one, says why.
    except (OSError, web.RequestPayloadError):
        exchange.stream.reset(RoostError("The browser gave up the request."))


async def _pass_answer(
    request: web.BaseRequest, exchange: Exchange, status: int, headers: Headers, touch: Callable[[], None]
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers=CIMultiDict(headers))
    try:
        await response.prepare(request)
        async for chunk in exchange.body():
            await response.write(chunk)
            if len(chunk) > HEARTBEAT_BYTES:
                touch()
    except (RoostError, ConnectionError):
        if request.transport:
            request.transport.abort()  # So that half an answer does not look whole.
    return response


async def _join_sockets(
    request: web.BaseRequest, exchange: Exchange, answer: Headers, touch: Callable[[], None]
) -> web.StreamResponse:
    chosen = [value for name, value in answer if name.lower() == "sec-websocket-protocol"]
    page = web.WebSocketResponse(
        protocols=chosen, max_msg_size=MAX_MESSAGE_BYTES, heartbeat=PING_SECONDS, compress=False
    )
    await page.prepare(request)
    bridge = SocketBridge(page, exchange.stream, touch)
    with contextlib.suppress(RoostError, ConnectionError):
        await first_of(bridge.inward(), bridge.outward(exchange.after_upgrade))
    await page.close(code=bridge.code, message=bridge.reason.encode())
    return page


class SocketBridge:
    """`code` and `reason` are what the page is to be told at the end."""

    def __init__(self, page: web.WebSocketResponse, stream: Stream, touch: Callable[[], None]) -> None:
        self.code = 1001
        self.reason = ""
        self._page = page
        self._stream = stream
        self._touch = touch
        self._frames = Connection(ConnectionType.CLIENT)

    async def inward(self) -> None:
        while (message := await self._page.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            if len(message.data) > HEARTBEAT_BYTES:
                self._touch()
            await self._send((TextMessage if message.type is WSMsgType.TEXT else BytesMessage)(message.data))
        said = message.type is WSMsgType.CLOSE
        await self._send(CloseConnection((message.data or 1000) if said else 1001, message.extra if said else None))

    async def outward(self, data: bytes) -> None:
        message = bytearray()
        while data or (data := await self._stream.read()):
            self._frames.receive_data(data)
            data = b""
            for event in self._frames.events():
                await asyncio.sleep(0)  # A window full of tiny frames must not hold up the loop.
                if isinstance(event, CloseConnection):
                    self.code = 1000 if event.code in CLOSED_BY_PEER_ONLY else event.code
                    self.reason = event.reason or ""
                    await self._send(event.response())
                    return
                if isinstance(event, Ping):
                    await self._send(event.response())
                elif isinstance(event, TextMessage | BytesMessage):
                    message += event.data.encode() if isinstance(event, TextMessage) else event.data
                    if len(message) > MAX_MESSAGE_BYTES:
                        self.code, self.reason = 1009, f"A message is over the limit of {MAX_MESSAGE_BYTES} bytes."
                        return
                    if event.message_finished:
                        kind = WSMsgType.TEXT if isinstance(event, TextMessage) else WSMsgType.BINARY
                        await self._page.send_frame(bytes(message), kind)
                        message.clear()

    async def _send(self, event: Event) -> None:
        with contextlib.suppress(LocalProtocolError):  # Both ends closed at once.
            await self._stream.write(self._frames.send(event))
