"""Models that import their SDK when told to or on first use, in a thread, so that nothing else waits for it."""

import asyncio
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from roost_harness.contract import Model, Prompt, Show
from roost_vm.link.messages.agent_events import Reply
from roost_vm.link.messages.providers import Api

if TYPE_CHECKING:
    import httpx2

_Kind: TypeAlias = "Callable[[str, str, httpx2.AsyncClient], Model]"
_CLASSES: dict[Api, tuple[str, str]] = {
    "anthropic": ("roost_harness.model", "AnthropicModel"),
    "openai": ("roost_harness.openai_apis.model", "ChatModel"),
    "openai-responses": ("roost_harness.openai_apis.model", "ResponsesModel"),
}


class Models:
    """They share one HTTP client."""

    def __init__(self) -> None:
        self._http: httpx2.AsyncClient | None = None
        self._kinds: dict[Api, _Kind] = {}
        self._loading = asyncio.Lock()

    def at(self, base_url: str, api_key: str, api: Api = "anthropic") -> Model:
        """`base_url` lacks `/v1`, in every format."""
        return _LazyModel(self, base_url, api_key, api)

    async def prepare(self, api: Api = "anthropic") -> "httpx2.AsyncClient":
        async with self._loading:
            if api not in self._kinds:
                module, name = _CLASSES[api]
                self._kinds[api] = getattr(await asyncio.to_thread(importlib.import_module, module), name)
            self._http = self._http or await asyncio.to_thread(_new_http_client)
        return self._http

    async def load(self, base_url: str, api_key: str, api: Api) -> Model:
        http = await self.prepare(api)
        return self._kinds[api](base_url, api_key, http)

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()


@dataclass
class _LazyModel:
    models: Models
    base_url: str
    api_key: str
    api: Api
    loaded: Model | None = None

    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        self.loaded = self.loaded or await self.models.load(self.base_url, self.api_key, self.api)
        return await self.loaded.reply(prompt, show)


def _new_http_client() -> "httpx2.AsyncClient":
    from roost_harness.connection import new_http_client

    return new_http_client()
