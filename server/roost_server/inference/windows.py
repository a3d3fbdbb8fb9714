"""How many tokens a model's context holds, where its provider tells."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec

from roost_server.inference.catalog import Catalog, start_of
from roost_server.inference.client import ProviderClient
from roost_server.inference.provider import Provider
from roost_vm.errors import RoostError, UnavailableError

ANSWER_SECONDS = 3
"""A turn waits for the answer, and can do without."""
LOAD_SECONDS = 300
"""Ollama gives up loading a model when whoever asked for it leaves."""


class _Loaded(msgspec.Struct):
    name: str
    context_length: int | None = None


class _Running(msgspec.Struct):
    models: list[_Loaded]


class Windows:
    def __init__(self, catalog: Catalog, client: ProviderClient) -> None:
        self._catalog = catalog
        self._client = client

    async def of(self, user_id: str, provider: Provider, model: str) -> int | None:
        """A provider that fails here is left to fail the turn's own request, which explains it."""
        with contextlib.suppress(RoostError, TimeoutError, msgspec.MsgspecError, UnicodeError, RecursionError):
            async with asyncio.timeout(ANSWER_SECONDS):
                listed = {each.id: each.window for each in await self._catalog.models(user_id, provider)}
            name = next((each for each in (model, f"{model}:latest") if each in listed), "")
            if not name and len(listed) == 1:  # llama.cpp answers with its one model, whichever is asked for.
                return next(iter(listed.values()))
            is_named_as_in_ollama = ":" in name and not provider.built_in and provider.url.endswith("/v1")
            if listed.get(name) or not is_named_as_in_ollama:
                return listed.get(name)
            return await self._at_ollama(user_id, provider, name)
        return None

    async def _at_ollama(self, user_id: str, provider: Provider, model: str) -> int | None:
        """It settles the window as it loads a model, which the turn is about to make it do anyway."""

        async def loaded() -> dict[str, int | None]:
            answer = await self._ask(user_id, provider, "ps", None, ANSWER_SECONDS)
            return {each.name: each.context_length for each in msgspec.json.decode(answer, type=_Running).models}

        if model not in (windows := await loaded()):
            await self._ask(user_id, provider, "generate", {"model": model}, LOAD_SECONDS)
            windows = await loaded()
        return max(windows.get(model) or 0, 0) or None

    async def _ask(self, user_id: str, provider: Provider, name: str, body: object, seconds: float) -> bytes:
        """Ollama's own API is at /api, beside the provider's /v1."""

        async def content() -> AsyncIterator[bytes]:
            yield msgspec.json.encode(body)

        own_api = msgspec.structs.replace(provider, url=f"{provider.url.removesuffix('/v1')}/api")
        request = "POST" if body else "GET", f"/v1/{name}", provider.with_key([]), content() if body else None
        async with asyncio.timeout(seconds), await self._client.send(user_id, own_api, *request) as response:
            if response.status != 200:
                raise UnavailableError(f"The provider answered {response.status}.")
            return await start_of(response)
