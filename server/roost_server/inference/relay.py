"""Passes a user's requests to a provider: the real key goes in, and the tokens are counted."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator, Callable
from urllib.parse import parse_qs

import aiohttp

from roost_server.allowance import Allowance
from roost_server.egress.gate import Gate
from roost_server.egress.names import parse_host
from roost_server.egress.shapes import LogEntry
from roost_server.egress.upstream import UPLOAD_CHUNK_BYTES, end_to_end, relay_response, request_body, upstream_errors
from roost_server.egress.wire.exchange import Exchange, Headers, decode_headers
from roost_server.inference import screening
from roost_server.inference.catalog import Catalog, is_anthropic
from roost_server.inference.client import ProviderClient
from roost_server.inference.fields import RequestFields
from roost_server.inference.formats import FORMATS, model_in
from roost_server.inference.keys import ModelKeys
from roost_server.inference.metering import CHARACTERS_PER_TOKEN, Meter
from roost_server.inference.provider import Provider
from roost_server.inference.providers import Providers
from roost_server.inference.screening import ModelRequest, UnknownFieldsError
from roost_server.inference.spending import Spending
from roost_vm.errors import RoostError, TooLargeError

MAX_REQUEST_BYTES = 32_000_000
MAX_OPEN_REQUESTS = 128
MAX_HELD_BYTES = 4 * MAX_REQUEST_BYTES
INLINE_SCREENING_BYTES = 128 * 1024
"""Larger bodies are screened on a thread, so that other users' events keep flowing."""
MAX_FAILURE_BYTES = 256 * 1024

_GZIP = ("content-encoding", "gzip")


class InferenceRelay:
    def __init__(
        self,
        client: ProviderClient,
        catalog: Catalog,
        keys: ModelKeys,
        providers: Providers,
        spending: Spending,
        gate: Gate,
        fields: RequestFields,
    ) -> None:
        self._client = client
        self._catalog = catalog
        self._keys = keys
        self._providers = providers
        self._fields = fields
        self._spending = spending
        self._gate = gate
        self._requests = Allowance(MAX_OPEN_REQUESTS, "model requests at once")
        self._held = Allowance(MAX_HELD_BYTES, "bytes of model requests waiting to be sent")
        self._screening = asyncio.Lock()

    async def serve(self, user_id: str, name: str, exchange: Exchange, entry: LogEntry) -> None:
        """For a request to the provider of that name, whose token the caller has checked."""
        provider = await self._providers.require(user_id, name)
        wire, shared = FORMATS[provider.api], provider.payer == "server"
        if wire.is_inference(exchange.method, exchange.path):
            entry.path = exchange.path
        if shared:
            screening.screen_endpoint(exchange.method, exchange.path, wire)
            screening.screen_query(exchange.target.partition("?")[2], wire)
        if provider.key.value:
            entry.secret = "the shared model key" if shared else "your model key"
        headers = [each for each in provider.with_key(exchange.headers) if each[0] != "accept-encoding"]
        headers.append(("accept-encoding", "identity"))
        with self._requests.take(user_id):
            if exchange.method == "POST" and entry.path:
                await self._infer(user_id, provider, exchange, headers, entry)
            else:
                await self._pass(user_id, provider, exchange, headers, entry)

    async def serve_unchanged(self, user_id: str, exchange: Exchange, headers: Headers, entry: LogEntry) -> None:
        """For a request with a key that the program brought itself."""
        await self._keys.check_own_allowed()
        await self._pass(user_id, self._keys.keyless, exchange, headers, entry)

    async def serve_domain_info(self, user_id: str, exchange: Exchange) -> None:
        """Claude Code asks this, with no key, before it fetches a page. Only the domain's name goes out."""
        domain = parse_host(parse_qs(exchange.target.partition("?")[2]).get("domain", [""])[0])
        with self._requests.take(user_id):
            status, body = await self._catalog.domain_info(user_id, self._keys.keyless, domain)
        await exchange.reply(status, [("content-type", "application/json")], body)

    async def _pass(
        self, user_id: str, provider: Provider, exchange: Exchange, headers: Headers, entry: LogEntry
    ) -> None:
        body = request_body(exchange, entry) if exchange.has_body and provider.payer == "user" else None
        if body is None:
            headers = [header for header in headers if header[0] != "content-length"]
        response = await self._client.send(user_id, provider, exchange.method, exchange.target, headers, body)
        async with response:
            await _relay(provider, response, exchange, entry)

    async def _infer(
        self, user_id: str, provider: Provider, exchange: Exchange, headers: Headers, entry: LogEntry
    ) -> None:
        billed = FORMATS[provider.api].is_billed(exchange.path)
        meter: Meter | None = None
        async with contextlib.AsyncExitStack() as reserved:
            held = reserved.enter_context(contextlib.ExitStack())
            request = await self._screen(user_id, provider, exchange.path, await self._read(user_id, exchange, held))
            request.model = model_in(exchange.path) or request.model
            if billed and provider.payer == "server":
                most = request.characters // CHARACTERS_PER_TOKEN + request.max_tokens
                await reserved.enter_async_context(self._spending.reserve(user_id, most))
            headers = [each for each in headers if each[0] != "content-length" and each != _GZIP]
            headers.append(("content-length", str(len(request.body))))
            opened = None
            if billed:
                unseen = _meter(provider, request, streamed=request.streamed)
                opened = self._spending.open(user_id, provider.qualified(unseen.model), provider.payer, unseen.finish())
            try:
                try:
                    chunks = _chunks(request.body, entry)
                    response = await self._client.send(user_id, provider, "POST", exchange.target, headers, chunks)
                except asyncio.CancelledError:
                    if entry.sent_bytes == len(request.body):  # The provider has it, and will charge for it.
                        meter = _meter(provider, request, streamed=request.streamed)
                    raise
                request.body = b""
                held.close()
                async with response:
                    if 200 <= response.status < 300:
                        meter = _meter(provider, request, streamed=response.content_type == "text/event-stream")
                    await _relay(provider, response, exchange, entry, meter.feed if meter else len)
            finally:
                if opened and meter:
                    tokens = meter.finish()
                    self._spending.record(user_id, provider.qualified(meter.model), provider.payer, tokens, opened)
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

    async def _screen(self, user_id: str, provider: Provider, path: str, body: bytes) -> ModelRequest:
        wire = FORMATS[provider.api]
        # In Messages an address is a type of source. A server at home would fetch it from inside its own network.
        is_home = provider.api == "anthropic" and not (provider.built_in or is_anthropic(provider))
        may_fetch = not is_home and await self._gate.is_unrestricted(user_id)
        passed = await self._fields.passed()

        def screen() -> ModelRequest:
            if provider.payer == "user":
                return screening.read_request(body, wire)
            return screening.screen_request(body, passed, may_fetch=may_fetch, wire=wire, path=path)

        try:
            if len(body) <= INLINE_SCREENING_BYTES:
                return screen()
            async with self._screening:  # One parsed body in memory at a time.
                return await asyncio.to_thread(screen)
        except UnknownFieldsError as error:
            await self._fields.note_refused(error.names)
            raise


def _meter(provider: Provider, request: ModelRequest, *, streamed: bool) -> Meter:
    wire = FORMATS[provider.api]
    return Meter(request.model, request.characters, streamed=streamed, max_tokens=request.max_tokens, wire=wire)


async def _relay(
    provider: Provider,
    response: aiohttp.ClientResponse,
    exchange: Exchange,
    entry: LogEntry,
    observe: Callable[[bytes], object] = len,
) -> None:
    """A failure is read whole, so that a key which it quotes can be taken out."""
    if response.status < 400 or not provider.key.value:
        await relay_response(response, exchange, entry, observe)
        return
    body = b""
    with upstream_errors(entry.host):
        while len(body) < MAX_FAILURE_BYTES and (data := await response.content.readany()):
            body += data
    entry.received_bytes += len(body)
    headers = [each for each in end_to_end(decode_headers(response.raw_headers)) if each[0] != "content-length"]
    await exchange.reply(response.status, headers, provider.key.hidden_in(body), response.reason or "")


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
