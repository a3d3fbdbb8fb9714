"""Models that import the SDK when told to or on first use, in a thread, so that nothing else waits for it."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from roost_harness.contract import Model, Prompt, Show
from roost_vm.link.messages.agent_events import Reply

if TYPE_CHECKING:
    import httpx2


class Models:
    """They share one HTTP client."""

    def __init__(self) -> None:
        self._http: httpx2.AsyncClient | None = None
        self._loading = asyncio.Lock()

    def at(self, base_url: str, api_key: str) -> Model:
        return _LazyModel(self, base_url, api_key)

    async def prepare(self) -> "httpx2.AsyncClient":
        async with self._loading:
            self._http = self._http or await asyncio.to_thread(_import_sdk)
        return self._http

    async def load(self, base_url: str, api_key: str) -> Model:
        http = await self.prepare()
        from roost_harness.model import AnthropicModel

        return AnthropicModel(base_url, api_key, http)

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()


@dataclass
class _LazyModel:
    models: Models
    base_url: str
    api_key: str
    loaded: Model | None = None

    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        self.loaded = self.loaded or await self.models.load(self.base_url, self.api_key)
        return await self.loaded.reply(prompt, show)


def _import_sdk() -> "httpx2.AsyncClient":
    from roost_harness.model import new_http_client

    return new_http_client()
