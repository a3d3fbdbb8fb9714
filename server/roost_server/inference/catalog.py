"""roost's own questions to a provider, such as which models a key may use."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import aiohttp
import msgspec

from roost_server.egress.injection import MODEL_HOST
from roost_server.egress.sealed import SERVER
from roost_server.egress.upstream import upstream_errors
from roost_server.inference.client import ProviderClient
from roost_server.inference.formats import FORMATS
from roost_server.inference.provider import Provider, ProviderKey
from roost_server.inference.shapes import MAX_MODEL_CHARACTERS
from roost_vm.errors import RoostError, UnavailableError

ANSWER_SECONDS = 20
KEEP_SECONDS = 60
PAGE_MODELS = 1000
MAX_PAGES = 10
MAX_MODELS = 2000
MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_REASON_CHARACTERS = 300
_MODELS_PATH = "/v1/models"
_PAGE_SIZES = {"anthropic": "limit", "gemini": "pageSize"}
_NO_SUCH_KEY = "roost-no-such-key"
_REFUSALS = (401, 403)
DOMAIN_PATH = "/api/web/domain_info"


class KeyRefusedError(RoostError):
    """Not a 401, which would tell a client that its own token is bad."""

    code = "model_key_refused"


class NoModelListError(UnavailableError):
    """Something answers at the address, but not as a provider does."""


class Listed(NamedTuple):
    id: str
    name: str
    window: int | None
    """The tokens that its context holds, if the list says."""


class _Model(msgspec.Struct):
    id: str
    display_name: str | None = None
    name: str | None = None
    # As Anthropic, vLLM, OpenRouter and llama.cpp give the window. An odd value must not spoil the list.
    max_input_tokens: Any = None
    max_model_len: Any = None
    context_length: Any = None
    meta: Any = None

    def window(self) -> int | None:
        served = self.meta.get("n_ctx") if isinstance(self.meta, dict) else None
        told = (self.max_input_tokens, self.max_model_len, self.context_length, served)
        return min((each for each in told if type(each) is int and each > 0), default=None)


class _Page(msgspec.Struct):
    data: list[_Model] | None
    """Null from an Ollama that has no model yet."""
    has_more: bool = False


class _GeminiModel(msgspec.Struct, rename="camel"):
    name: str
    display_name: str | None = None
    supported_generation_methods: list[str] = []


class _GeminiPage(msgspec.Struct):
    models: list[_GeminiModel]

    def usual(self) -> _Page:
        chatting = (each for each in self.models if "generateContent" in each.supported_generation_methods)
        return _Page([_Model(each.name.removeprefix("models/"), each.display_name) for each in chatting])


class _Reason(msgspec.Struct):
    message: str


class _Failure(msgspec.Struct):
    error: _Reason


class Catalog:
    def __init__(self, client: ProviderClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._checks_keys: dict[str, bool] = {}
        self._kept: dict[bytes, tuple[float, list[Listed]]] = {}

    async def models(self, owner: str, provider: Provider) -> list[Listed]:
        """In the provider's order, by its own ids. A list is kept for a minute, and a failure not at all."""
        self._kept = {digest: kept for digest, kept in self._kept.items() if kept[0] > self._clock()}
        digest = hashlib.sha256(msgspec.json.encode([owner, provider])).digest()
        if not (kept := self._kept.get(digest)):
            models = await self.list_anew(owner, provider)
            kept = self._kept[digest] = self._clock() + KEEP_SECONDS, models
        return kept[1]

    async def list_anew(self, owner: str, provider: Provider) -> list[Listed]:
        models: dict[str, Listed] = {}
        query = {_PAGE_SIZES[provider.api]: str(PAGE_MODELS)} if provider.api in _PAGE_SIZES else {}
        for _ in range(MAX_PAGES):
            try:
                page = _page(await self._get(owner, provider, query), provider)
            except (msgspec.MsgspecError, UnicodeError, RecursionError):
                raise NoModelListError("The provider's answer is not a list of models.") from None
            for each in page.data or ():
                if 0 < len(each.id) <= MAX_MODEL_CHARACTERS and each.id.isprintable() and len(models) < MAX_MODELS:
                    name = each.display_name or each.name or each.id
                    models[each.id] = Listed(each.id, name[:MAX_MODEL_CHARACTERS], each.window())
            if not (page.has_more and page.data and query):
                break
            query["after_id"] = page.data[-1].id
        return list(models.values())

    async def check(self, owner: str, provider: Provider) -> None:
        """Raise unless the provider takes the key. Listing the models costs nothing."""
        await self._get(owner, provider, {})

    async def checks_keys(self, provider: Provider) -> bool:
        """Whether the provider refuses a key that it never gave out. It is asked until it has answered once."""
        if is_anthropic(provider):
            return True
        if provider.url not in self._checks_keys:
            stranger = msgspec.structs.replace(provider, key=ProviderKey(_NO_SUCH_KEY))
            status, body = await self._send(SERVER, stranger, _MODELS_PATH)
            if status == 429 or status >= 500:
                raise _failed(status, body, stranger.key)
            self._checks_keys[provider.url] = status in _REFUSALS
        return self._checks_keys[provider.url]

    async def domain_info(self, owner: str, provider: Provider, domain: str) -> tuple[int, bytes]:
        """Anthropic's word on whether Claude Code may fetch from a domain. Other providers keep no such list."""
        status, body = await self._send(owner, provider, f"{DOMAIN_PATH}?{urlencode({'domain': domain})}")
        if status == 200 or is_anthropic(provider):
            return status, body
        return 200, msgspec.json.encode({"domain": domain, "can_fetch": True})

    async def _get(self, owner: str, provider: Provider, query: dict[str, str]) -> bytes:
        path = f"{FORMATS[provider.api].version}/models"
        status, body = await self._send(owner, provider, path + f"?{urlencode(query)}" * bool(query))
        key = provider.key
        # A missing or malformed workspace is a 400, and one that the key may not use a 404.
        if status in _REFUSALS or (status == 400 and key.value) or (status == 404 and key.workspace):
            refusal = "refused this key" if key.value else "wants a key"
            raise KeyRefusedError(f"The provider {refusal}{_reason(body, key)}.")
        if 300 <= status < 429:
            raise NoModelListError(f"The provider answered {status}{_reason(body, key)} for its list of models.")
        if status != 200:
            raise _failed(status, body, key)
        return body

    async def _send(self, owner: str, provider: Provider, target: str) -> tuple[int, bytes]:
        headers = provider.with_key([("anthropic-version", "2023-06-01")] if provider.api == "anthropic" else [])
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                await self._client.send(owner, provider, "GET", target, headers) as response,
            ):
                return response.status, await start_of(response)
        except TimeoutError:
            raise UnavailableError("The provider did not answer in time. Try again.") from None


async def start_of(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    with upstream_errors(response.url.host or ""):
        while len(body) < MAX_PAGE_BYTES and (data := await response.content.readany()):
            body += data
    return body


def is_anthropic(provider: Provider) -> bool:
    return urlsplit(provider.url).hostname == MODEL_HOST


def _page(body: bytes, provider: Provider) -> _Page:
    if provider.api == "gemini":
        return msgspec.json.decode(body, type=_GeminiPage).usual()
    return msgspec.json.decode(body, type=_Page)


def _failed(status: int, body: bytes, key: ProviderKey) -> UnavailableError:
    return UnavailableError(f"The provider answered {status}{_reason(body, key)}. Try again later.")


def _reason(body: bytes, key: ProviderKey) -> str:
    try:
        body = msgspec.json.decode(body, type=_Failure).error.message.encode()
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        body = b"" if body.lstrip().startswith(b"<") else body
    message = " ".join(key.hidden_in(body).decode(errors="replace").split())
    return f" ({message[:MAX_REASON_CHARACTERS].removesuffix('.')})" if message else ""
