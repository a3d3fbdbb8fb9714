"""roost's own questions to the provider, such as which models a key may use."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from urllib.parse import urlencode, urlsplit

import msgspec

from roost_server.egress.injection import MODEL_HOST
from roost_server.egress.sealed import SERVER
from roost_server.egress.upstream import Upstream, upstream_errors
from roost_server.inference.shapes import ModelInfo
from roost_vm.errors import RoostError, UnavailableError

ANSWER_SECONDS = 20
KEEP_SECONDS = 60
PAGE_MODELS = 1000
MAX_PAGES = 10
MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_REASON_CHARACTERS = 300
_MODELS_PATH = "/v1/models"
_NO_SUCH_KEY = "roost-no-such-key"
_REFUSALS = (401, 403)
WORKSPACE_HEADER = "anthropic-workspace-id"
DOMAIN_PATH = "/api/web/domain_info"


class KeyRefusedError(RoostError):
    """Not a 401, which would tell a client that its own token is bad."""

    code = "model_key_refused"


class ProviderKey(msgspec.Struct, frozen=True):
    value: str
    workspace: str = ""

    def __repr__(self) -> str:
        return f"ProviderKey(workspace={self.workspace!r})"


class _Model(msgspec.Struct):
    id: str
    display_name: str | None = None


class _Page(msgspec.Struct):
    data: list[_Model]
    has_more: bool = False


class _Reason(msgspec.Struct):
    message: str


class _Failure(msgspec.Struct):
    error: _Reason


class Provider:
    def __init__(self, url: str, upstream: Upstream, clock: Callable[[], float] = time.monotonic) -> None:
        self._url = url.rstrip("/")
        self._upstream = upstream
        self._clock = clock
        self._is_anthropic = urlsplit(url).hostname == MODEL_HOST
        self._checks_keys = True if self._is_anthropic else None
        self._kept: dict[bytes, tuple[float, list[ModelInfo]]] = {}

    async def models(self, owner: str, key: ProviderKey) -> list[ModelInfo]:
        """In the provider's order. A list is kept for a minute, and a failure not at all."""
        self._kept = {digest: kept for digest, kept in self._kept.items() if kept[0] > self._clock()}
        digest = hashlib.sha256(msgspec.json.encode(key)).digest()
        if digest not in self._kept:
            models = await self._list(owner, key)
            self._kept[digest] = self._clock() + KEEP_SECONDS, models
        return self._kept[digest][1]

    async def check(self, owner: str, key: ProviderKey) -> None:
        """Raise unless the provider takes the key. Listing the models costs nothing."""
        await self._get(owner, key, "")

    async def checks_keys(self) -> bool:
        """Whether the provider refuses a key that it never gave out. It is asked until it has answered once."""
        if self._checks_keys is None:
            status, body = await self._send(SERVER, ProviderKey(_NO_SUCH_KEY), _MODELS_PATH)
            if status == 429 or status >= 500:
                raise _failed(status, body, _NO_SUCH_KEY)
            self._checks_keys = status in _REFUSALS
        return self._checks_keys

    async def domain_info(self, owner: str, domain: str) -> tuple[int, bytes]:
        """Anthropic's word on whether Claude Code may fetch from a domain. Other providers keep no such list."""
        status, body = await self._send(owner, None, f"{DOMAIN_PATH}?{urlencode({'domain': domain})}")
        if status == 200 or self._is_anthropic:
            return status, body
        return 200, msgspec.json.encode({"domain": domain, "can_fetch": True})

    async def _list(self, owner: str, key: ProviderKey) -> list[ModelInfo]:
        models: dict[str, ModelInfo] = {}
        query = {"limit": str(PAGE_MODELS)}
        for _ in range(MAX_PAGES):
            try:
                page = msgspec.json.decode(await self._get(owner, key, "?" + urlencode(query)), type=_Page)
            except (msgspec.MsgspecError, UnicodeError):
                raise UnavailableError("The provider's answer is not a list of models.") from None
            models |= {each.id: ModelInfo(each.id, each.display_name or each.id) for each in page.data}
            if not (page.has_more and page.data):
                break
            query["after_id"] = page.data[-1].id
        return list(models.values())

    async def _get(self, owner: str, key: ProviderKey, query: str) -> bytes:
        status, body = await self._send(owner, key, _MODELS_PATH + query)
        # A missing or malformed workspace is a 400, and one that the key may not use a 404.
        if status in (400, *_REFUSALS) or (status == 404 and key.workspace):
            raise KeyRefusedError(f"The provider refused this key{_reason(body, key.value)}.")
        if status != 200:
            raise _failed(status, body, key.value)
        return body

    async def _send(self, owner: str, key: ProviderKey | None, target: str) -> tuple[int, bytes]:
        headers = [("anthropic-version", "2023-06-01")]
        if key:
            headers += [("x-api-key", key.value)] + [(WORKSPACE_HEADER, key.workspace)] * bool(key.workspace)
        body = b""
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                await self._upstream.send(owner, "GET", self._url + target, headers) as response,
            ):
                with upstream_errors(response.url.host or ""):
                    while len(body) < MAX_PAGE_BYTES and (data := await response.content.readany()):
                        body += data
        except TimeoutError:
            raise UnavailableError("The provider did not answer in time. Try again.") from None
        except UnavailableError as error:
            raise out_of_reach(error) from None
        return response.status, body


def _failed(status: int, body: bytes, key: str) -> UnavailableError:
    return UnavailableError(f"The provider answered {status}{_reason(body, key)}. Try again later.")


def out_of_reach(error: UnavailableError) -> UnavailableError:
    cause = str(error).removesuffix(".")
    return UnavailableError(f"The model is out of reach ({cause}). If that lasts, tell the server's admin.")


def _reason(body: bytes, key: str) -> str:
    """A provider may quote the key that it refuses."""
    try:
        message = msgspec.json.decode(body, type=_Failure).error.message
    except (msgspec.MsgspecError, UnicodeError):
        message = body.decode(errors="replace")
    if not message.strip():
        return ""
    return f" ({' '.join(message.replace(key, '[the key]').split())[:MAX_REASON_CHARACTERS].removesuffix('.')})"
