"""Which provider a model's name means, and which names there are."""

import asyncio
import contextlib
import math

import msgspec

from roost_harness.models import DEFAULT_MODEL
from roost_server.inference.catalog import Catalog, KeyRefusedError, is_anthropic
from roost_server.inference.keys import NO_KEY
from roost_server.inference.provider import Provider
from roost_server.inference.providers import NoProviderError, Providers
from roost_server.inference.shapes import ModelInfo
from roost_server.inference.windows import Windows
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.providers import BUILT_IN

USABLE_SHARE = 0.75
"""Of a model's window. The rest is for the next results of tools, and for the summary."""
LEAST_CLAUDE_WINDOW = 200_000


class Choice(msgspec.Struct, frozen=True):
    provider: Provider
    model: str
    """As the provider knows it."""

    @property
    def name(self) -> str:
        return self.provider.qualified(self.model)


class ModelChooser:
    def __init__(self, providers: Providers, catalog: Catalog, windows: Windows, configured: str) -> None:
        """`configured` is the operator's `model`."""
        self._providers = providers
        self._catalog = catalog
        self._windows = windows
        self._configured = configured

    async def choose(self, user_id: str, name: str, *, begun: bool = False) -> Choice:
        """`[PROVIDER/]MODEL`. A model alone is the built-in provider's or, if that has no key, the first other's.

        In a conversation that has `begun` it is only ever the built-in provider's, so that taking a key away never
        sends what was said to someone else.
        """
        prefix, _, rest = name.partition("/")
        if rest and (named := (await self._providers.added(user_id)).get(prefix)):
            if named.api == "gemini":
                raise RoostError(f"Only Gemini CLI speaks the format of {prefix}. Choose that agent, or another model.")
            return Choice(named, rest)
        usable = [each for each in await self._spoken(user_id) if each.built_in or not begun]
        if rest and not (usable and await self._is_one_name(user_id, usable[0], name)):
            return Choice(await self._providers.require(user_id, prefix), rest)
        first = usable[0] if usable else await self._providers.require(user_id, BUILT_IN)
        if first.built_in or name != DEFAULT_MODEL:
            return Choice(first, name)
        if not first.model:
            raise NoProviderError(
                f"No model of {first.name} is chosen. Choose one in this conversation's details, or with "
                f"`roost send --model {first.name}/MODEL`."
            )
        return Choice(first, first.model)

    async def room(self, user_id: str, choice: Choice, most: int) -> int:
        """The tokens, `most` or fewer, that a conversation on this model may grow to before it needs a summary."""
        if is_anthropic(choice.provider) and most <= LEAST_CLAUDE_WINDOW * USABLE_SHARE:
            return most
        window = await self._windows.of(user_id, choice.provider, choice.model)
        return math.ceil(window * USABLE_SHARE) if window and window < most / USABLE_SHARE else most

    async def usual(self, user_id: str, preferred: str) -> str:
        """What a new conversation would get, for a user whose preferences name that model."""
        if preferred == DEFAULT_MODEL:
            with contextlib.suppress(RoostError):
                return (await self.choose(user_id, preferred)).name
        return preferred

    async def offered(self, user_id: str, provider_name: str | None) -> list[ModelInfo]:
        """Of one provider, or of all that answer."""
        if provider_name:
            providers = [await self._providers.require(user_id, provider_name)]
        elif not (providers := await self._spoken(user_id)):
            raise ConflictError(NO_KEY)
        answers = await asyncio.gather(*(self._offer(user_id, each) for each in providers))
        if isinstance(answers[0], RoostError) and all(isinstance(each, RoostError) for each in answers):
            raise answers[0]
        return [model for answer in answers if isinstance(answer, list) for model in answer]

    async def _spoken(self, user_id: str) -> list[Provider]:
        """Those in a format that roost's own agent speaks."""
        return [each for each in await self._providers.all(user_id) if each.api != "gemini"]

    async def _offer(self, user_id: str, provider: Provider) -> list[ModelInfo] | RoostError:
        try:
            models = await self._catalog.models(user_id, provider)
        except KeyRefusedError as error:
            own = provider.payer == "user"
            fix = "Replace yours" if own else "Ask an admin to replace the server's, or add your own"
            page = "Model key" if provider.built_in else "Providers"
            return KeyRefusedError(f"{error} {fix} in Settings, under {page}.")
        except RoostError as error:
            return error
        return [ModelInfo(provider.qualified(each.id), each.name) for each in models]

    async def _is_one_name(self, user_id: str, provider: Provider, name: str) -> bool:
        """Whether the slash is the model's own, as in `Qwen/Qwen3-8B`, and not that of a provider which is gone."""
        if is_anthropic(provider):
            return False
        if provider.built_in and name == self._configured:
            return True
        try:
            return any(each.id == name for each in await self._catalog.models(user_id, provider))
        except RoostError:
            return provider.built_in  # The gateway at `inference_url` need not have a list.
