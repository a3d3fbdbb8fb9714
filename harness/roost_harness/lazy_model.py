"""A model that imports the SDK on first use, in a thread, so that nothing else waits for it."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from roost_harness.contract import Prompt, Show
from roost_vm.link.messages.agent_events import Reply

if TYPE_CHECKING:
    from roost_harness.model import AnthropicModel



class LazyModel:
    def __init__(self, base_url: str, api_key: str, socket_path: str | None = None) -> None:
        self._address = (base_url, api_key, socket_path)
        self._model: AnthropicModel | None = None
        self._loading = asyncio.Lock()

    async def reply(self, prompt: Prompt, show: Show) -> Reply:
        async with self._loading:
            model = self._model = self._model or await asyncio.to_thread(self._load)
        return await model.reply(prompt, show)

    def _load(self) -> "AnthropicModel":
        model: AnthropicModel = importlib.import_module("roost_harness.model").AnthropicModel(*self._address)
        return model

    async def close(self) -> None:
        if self._model:
            await self._model.close()
