"""Passes a user's requests to the model: the real key goes in, and the tokens are counted."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator
from urllib.parse import parse_qs

import aiohttp

from roost_server.allowance import Allowance
from roost_server.egress.gate import Gate
from roost_server.egress.names import parse_host
from roost_server.egress.shapes import LogEntry
from roost_server.egress.upstream import UPLOAD_CHUNK_BYTES, Upstream, relay_response, request_body
from roost_server.egress.wire.exchange import Exchange, Headers
from roost_server.inference import screening
from roost_server.inference.fields import RequestFields
from roost_server.inference.keys import KEY_HEADERS, ModelKey, ModelKeys
from roost_server.inference.metering import CHARACTERS_PER_TOKEN, Meter
from roost_server.inference.provider import WORKSPACE_HEADER, Provider, out_of_reach
from roost_server.inference.screening import MESSAGES_PATH, ModelRequest, UnknownFieldsError
from roost_server.inference.settings import InferenceSettings
from roost_server.inference.spending import Spending
from roost_vm.errors import RoostError, TooLargeError, UnavailableError

MAX_REQUEST_BYTES = 32_000_000
MAX_OPEN_REQUESTS = 128
MAX_HELD_BYTES = 4 * MAX_REQUEST_BYTES
INLINE_SCREENING_BYTES = 128 * 1024
"""Larger bodies are screened on a thread, so that other users' events keep flowing."""

_SHARED_KEY_HEADERS = ("accept", "content-type", "user-agent", "anthropic-", "x-stainless-", "x-app", "x-claude-")
_GZIP = ("content-encoding", "gzip")
_ACCOUNT_HEADERS = (WORKSPACE_HEADER, "anthropic-user-profile-id", "anthropic-organization-id")


class InferenceRelay:
    def __init__(
        self,
        settings: InferenceSettings,
        upstream: Upstream,
        keys: ModelKeys,
        spending: Spending,
        gate: Gate,
        fields: RequestFields,
        provider: Provider,
    ) -> None:
        self._url = settings.inference_url.rstrip("/")
        self._fields = fields
        self._provider = provider
        self._upstream = upstream
        self._keys = keys
        self._spending = spending
        self._gate = gate
        self._requests = Allowance(MAX_OPEN_REQUESTS, "model requests at once")
        self._held = Allowance(MAX_HELD_BYTES, "bytes of model requests waiting to be sent")
        self._screening = asyncio.Lock()

    async def serve(self, user_id: str, exchange: Exchange, entry: LogEntry) -> None:
        """For a request whose token the caller has checked."""
        if screening.is_inference(exchange.method, exchange.path):
            entry.path = exchange.path
        key = await self._keys.require(user_id)
        if key.payer == "server":
            screening.screen_endpoint(exchange.method, exchange.path)
        entry.secret = "the shared model key" if key.payer == "server" else "your model key"
        headers = _with_key(exchange.headers, key)
        with self._requests.take(user_id):
            if exchange.method == "POST" and exchange.path.startswith(MESSAGES_PATH) and entry.path:
                await self._infer(user_id, key, exchange, headers, entry)
            else:
                has_body = exchange.has_body and key.payer == "user"
                await self._pass(user_id, exchange, headers, has_body, entry)

    async def serve_unchanged(self, user_id: str, exchange: Exchange, headers: Headers, entry: LogEntry) -> None:
        """For a request with a key that the program brought itself."""
        await self._keys.check_own_allowed()
        await self._pass(user_id, exchange, headers, exchange.has_body, entry)

    async def serve_domain_info(self, user_id: str, exchange: Exchange) -> None:
        """Claude Code asks this, with no key, before it fetches a page. Only the domain's name goes out."""
        domain = parse_host(parse_qs(exchange.target.partition("?")[2]).get("domain", [""])[0])
        with self._requests.take(user_id):
            status, body = await self._provider.domain_info(user_id, domain)
        await exchange.reply(status, [("content-type", "application/json")], body)

    async def _pass(self, user_id: str, exchange: Exchange, headers: Headers, has_body: bool, entry: LogEntry) -> None:
        body = request_body(exchange, entry) if has_body else None
        async with await self._send(user_id, exchange, headers, body) as response:
            await relay_response(response, exchange, entry)

    async def _infer(self, user_id: str, key: ModelKey, exchange: Exchange, headers: Headers, entry: LogEntry) -> None:
        billed = exchange.path == MESSAGES_PATH
        meter: Meter | None = None
        async with contextlib.AsyncExitStack() as reserved:
            held = reserved.enter_context(contextlib.ExitStack())
            request = await self._screen(user_id, key, await self._read(user_id, exchange, held))
            if billed and key.payer == "server":
                most = request.characters // CHARACTERS_PER_TOKEN + request.max_tokens
                await reserved.enter_async_context(self._spending.reserve(user_id, most))
            headers = [
                each for each in headers if each[0] not in ("content-length", "accept-encoding") and each != _GZIP
            ]
            headers += [("content-length", str(len(request.body))), ("accept-encoding", "identity")]
            opened = None
            if billed:
                unseen = _meter(request, streamed=request.streamed)
                opened = self._spending.open(user_id, unseen.model, key.payer, unseen.finish())
            try:
                try:
                    response = await self._send(user_id, exchange, headers, _chunks(request.body, entry))
                except asyncio.CancelledError:
                    if entry.sent_bytes == len(request.body):  # The provider has it, and will charge for it.
                        meter = _meter(request, streamed=request.streamed)
                    raise
                request.body = b""
                held.close()
                async with response:
                    if response.status == 200:
                        meter = _meter(request, streamed=response.content_type == "text/event-stream")
                    await relay_response(response, exchange, entry, meter.feed if meter else len)
            finally:
                if opened and meter:
                    tokens = meter.finish()
                    self._spending.record(user_id, meter.model, key.payer, tokens, opened)
                elif opened:
                    self._spending.cancel(user_id, opened)

    async def _read(self, user_id: str, exchange: Exchange, held: contextlib.ExitStack) -> bytes:
        declared = exchange.header("content-length")
        if declared.isdecimal() and int(declared) > MAX_REQUEST_BYTES:
            raise _too_large()
        body, allowed = bytearray(), 0
        while data := await exchange.read():
            body += data
            if len(body) > MAX_REQUEST_BYTES:
                raise _too_large()
            while allowed < len(body):
                held.enter_context(self._held.take(user_id, UPLOAD_CHUNK_BYTES))
                allowed += UPLOAD_CHUNK_BYTES
        if _GZIP in exchange.headers:
            with self._held.take(user_id, MAX_REQUEST_BYTES):
                body = bytearray(await asyncio.to_thread(_inflate, body))
            held.enter_context(self._held.take(user_id, len(body)))
        return bytes(body)

    async def _screen(self, user_id: str, key: ModelKey, body: bytes) -> ModelRequest:
        may_fetch = await self._gate.is_unrestricted(user_id)
        passed = await self._fields.passed()

        def screen() -> ModelRequest:
            if key.payer == "user":
                return screening.read_request(body)
            return screening.screen_request(body, passed, may_fetch=may_fetch)

        try:
            if len(body) <= INLINE_SCREENING_BYTES:
                return screen()
            async with self._screening:  # One parsed body in memory at a time.
                return await asyncio.to_thread(screen)
        except UnknownFieldsError as error:
            await self._fields.note_refused(error.names)
            raise

    async def _send(
        self, user_id: str, exchange: Exchange, headers: Headers, body: AsyncIterator[bytes] | None
    ) -> aiohttp.ClientResponse:
        if body is None:
            headers = [header for header in headers if header[0] != "content-length"]
        try:
            return await self._upstream.send(user_id, exchange.method, self._url + exchange.target, headers, body)
        except UnavailableError as error:
            raise out_of_reach(error) from None


def _meter(request: ModelRequest, *, streamed: bool) -> Meter:
    return Meter(request.model, request.characters, streamed=streamed, max_tokens=request.max_tokens)


def _with_key(headers: Headers, key: ModelKey) -> Headers:
    """Put the key wherever the token was. On the shared key, drop what could choose an account or a method."""
    result = []
    for name, value in headers:
        if name in KEY_HEADERS:
            result.append((name, f"Bearer {key.key.value}" if name == "authorization" else key.key.value))
        elif key.payer == "user" or (name.startswith(_SHARED_KEY_HEADERS) and name not in _ACCOUNT_HEADERS):
            result.append((name, value))
    if key.key.workspace and all(name != WORKSPACE_HEADER for name, _ in result):
        result.append((WORKSPACE_HEADER, key.key.workspace))
    return result


async def _chunks(body: bytes, entry: LogEntry) -> AsyncIterator[bytes]:
    for start in range(0, len(body), UPLOAD_CHUNK_BYTES):
        chunk = body[start : start + UPLOAD_CHUNK_BYTES]
        entry.sent_bytes += len(chunk)
        yield chunk


def _inflate(body: bytearray) -> bytes:
    try:
        inflated = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MAX_REQUEST_BYTES + 1)
    except zlib.error:
        raise RoostError("The request's body is not valid gzip.") from None
    if len(inflated) > MAX_REQUEST_BYTES:
        raise _too_large()
    return inflated


def _too_large() -> RoostError:
    return TooLargeError(f"The request is over roost's limit of {MAX_REQUEST_BYTES // 10**6} MB for inference.")
