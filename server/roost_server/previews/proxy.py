"""Carries an admitted request, or a WebSocket, between a browser and a port in a machine."""

from collections.abc import AsyncIterator, Callable

from aiohttp import web
from multidict import CIMultiDict

from roost_server.previews import script
from roost_server.previews.exchange import BadAnswerError, Channel, Exchange
from roost_server.previews.headers import Headers, Translation, is_navigation
from roost_server.previews.sockets import HEARTBEAT_BYTES, relay
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks, within

ANSWER_SECONDS = 300


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def forward(
    request: web.BaseRequest, stream: Channel, translation: Translation, touch: Callable[[], None]
) -> web.StreamResponse:
    """Raises `RoostError` only while an error page can still be sent. `touch` reports activity."""
    exchange = Exchange(stream)
    headers = translation.inbound(list(request.headers.items()))
    if is_websocket(request):
        headers = _without(headers, "sec-websocket-extensions")
        headers += [("Connection", "Upgrade"), ("Upgrade", "websocket")]
    else:
        headers.append(("Connection", "close"))
    # Only a page at the root of its origin can load the script.
    if wants_script := is_navigation(request.headers) and request.method != "HEAD" and not translation.prefix:
        headers = [*_without(headers, "accept-encoding"), ("Accept-Encoding", "identity")]
    if request.body_exists and headers == _without(headers, "content-length"):
        headers.append(("Transfer-Encoding", "chunked"))
    await exchange.ask(request.method, translation.target(request.raw_path), headers)
    async with Tasks() as tasks:
        tasks.spawn(_send_body(request, exchange, touch))  # Beside the answer, which may not wait for it.
        try:
            status, answer = await within(exchange.answer(), ANSWER_SECONDS)
        except TimeoutError:
            raise BadAnswerError(f"The server in the machine gave no answer in {ANSWER_SECONDS} seconds.") from None
        if status == 101:
            return await relay(request, exchange, translation.outbound(_without(answer, "content-length")), touch)
        if any(name.lower() == "transfer-encoding" for name, _ in answer):
            answer = _without(answer, "content-length")
        body = exchange.body()
        if wants_script and script.fits(status, answer):
            answer, body = _without(answer, "content-length"), script.added_to(body)
        answer = translation.outbound(answer, is_page=request.headers.get("Accept", "").startswith("text/html,"))
        return await _pass_answer(request, body, status, answer, touch)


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
    request: web.BaseRequest, body: AsyncIterator[bytes], status: int, headers: Headers, touch: Callable[[], None]
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers=CIMultiDict(headers))
    try:
        await response.prepare(request)
        async for chunk in body:
            await response.write(chunk)
            if len(chunk) > HEARTBEAT_BYTES:
                touch()
    except (RoostError, ConnectionError):
        if request.transport:
            request.transport.abort()  # So that half an answer does not look whole.
    return response
