"""The providers that each user has: the built-in one, those that the server shares, and their own."""

import asyncio
import re
import time
from ipaddress import ip_address
from urllib.parse import urlsplit

import msgspec

from roost_harness.models import DEFAULT_MODEL
from roost_server.accounts.accounts import Accounts
from roost_server.egress.addresses import classify
from roost_server.egress.injection import MODEL_HOST, parse_value
from roost_server.egress.names import is_address
from roost_server.egress.sealed import SERVER, SealedValues, Seen
from roost_server.inference.catalog import Catalog, KeyRefusedError, NoModelListError
from roost_server.inference.client import ADMINS_ONLY
from roost_server.inference.keys import NO_KEY, ModelKeys, NoModelKeyError
from roost_server.inference.provider import Provider, ProviderKey, parse_name, parse_url
from roost_server.inference.settings import InferenceSettings
from roost_server.inference.shapes import NewModelKey, NewProvider, ProviderInfo
from roost_vm.errors import ForbiddenError, LimitError, NotFoundError, RoostError
from roost_vm.link.messages.providers import BUILT_IN, Api, provider_host

MAX_PROVIDERS = 20
"""For each user, and for the server."""
_PREFIX = "provider/"
_CANNOT_CHAT = re.compile(r"embed|rerank|moderation|whisper|tts|transcribe|realtime|dall-e|image|sora|davinci|babbage")


class NoProviderError(NotFoundError):
    code = "no_provider"


class _Stored(msgspec.Struct, frozen=True):
    api: Api
    url: str
    key: str
    model: str
    added_at: float


class Providers:
    def __init__(
        self, settings: InferenceSettings, sealed: SealedValues, accounts: Accounts, keys: ModelKeys, catalog: Catalog
    ) -> None:
        self._takes_own = settings.own_model_keys is not False
        self._sealed = sealed
        self._accounts = accounts
        self._keys = keys
        self._catalog = catalog
        self._adding = asyncio.Lock()

    async def has_any(self, user_id: str) -> bool:
        return await self._keys.is_set(user_id) or bool(await self.added(user_id))

    async def added(self, user_id: str) -> dict[str, Provider]:
        """By name: the user's own and then the shared ones, each oldest first. An own one hides a shared namesake."""
        own = await self._stored(user_id) if self._takes_own else {}
        trusted = bool(own) and await self._is_trusted(user_id)
        found = {name: _provider(user_id, name, stored, trusted) for name, stored in own.items()}
        for name, stored in (await self._stored(SERVER)).items():
            found.setdefault(name, _provider(SERVER, name, stored, trusted=True))
        return found

    async def all(self, user_id: str) -> list[Provider]:
        """The built-in one comes first, if it has a key."""
        built_in = await self._keys.find(user_id)
        return [*([built_in] if built_in else []), *(await self.added(user_id)).values()]

    async def require(self, user_id: str, name: str) -> Provider:
        if name == BUILT_IN:
            if built_in := await self._keys.find(user_id):
                return built_in
            raise NoModelKeyError(NO_KEY)
        if provider := (await self.added(user_id)).get(name):
            return provider
        names = ", ".join(each.name for each in await self.all(user_id)) or "none"
        raise NoProviderError(
            f"There is no provider named {name[:60]!a}; you have {names}. Choose another model, or add the provider "
            "in Settings, under Providers, or with `roost provider add`."
        )

    async def listed(self, user_id: str) -> list[ProviderInfo]:
        admin = await self._is_trusted(user_id)
        listed = []
        if (keys := await self._keys.status(user_id)).ready:
            version = keys.own_version if keys.own else keys.server_version
            url = self._keys.keyless.url if admin else ""
            machine_url = f"https://{MODEL_HOST}"
            listed.append(
                ProviderInfo(BUILT_IN, "anthropic", url, machine_url, not keys.own, True, True, "", False, version)
            )
        own = await self._stored(user_id) if self._takes_own else {}
        for owner, stored in ((user_id, own), (SERVER, await self._stored(SERVER))):
            versions, shared = await self._sealed.versions(owner), owner == SERVER
            listed += [
                ProviderInfo(
                    name=name,
                    api=each.api,
                    url=each.url if admin or not shared else "",
                    machine_url=f"https://{provider_host(name)}{'/v1' if each.api.startswith('openai') else ''}",
                    shared=shared,
                    built_in=False,
                    has_key=bool(each.key),
                    model=each.model,
                    overridden=shared and name in own,
                    version=versions.get(_PREFIX + name, ""),
                )
                for name, each in stored.items()
            ]
        return listed

    async def put(self, owner: str, name: str, new: NewProvider) -> None:
        """What it replaces is replaced whole, so a stored key can never be sent to a new address."""
        url = parse_url(new.url, new.api)
        if parse_name(name) == BUILT_IN:
            await self._put_built_in(owner, url, new)
            return
        if owner != SERVER and not self._takes_own:
            raise ForbiddenError("This server takes no providers but its own. Ask an admin to add this one.")
        trusted = await self._is_trusted(owner)
        if not trusted and _is_private(url):
            raise ForbiddenError(f"{ADMINS_ONLY} Ask one to share it.")
        if not new.model.isprintable():
            raise RoostError("A model's name may not have control characters.")
        key = parse_value(new.key) if new.key and new.key.strip() else ""
        stored = _Stored(new.api, url, key, new.model.strip(), time.time())
        if new.check:
            model = await self._check(owner, _provider(owner, name, stored, trusted))
            stored = msgspec.structs.replace(stored, model=stored.model or model)
        async with self._adding:
            if earlier := (others := await self._stored(owner)).pop(name, None):
                stored = msgspec.structs.replace(stored, added_at=earlier.added_at)
            if len(others) >= MAX_PROVIDERS:
                raise LimitError(f"There are {MAX_PROVIDERS} providers already, which is the limit. Remove one first.")
            value = msgspec.json.encode(stored).decode()
            await self._sealed.put(owner, _PREFIX + name, value, Seen(new.version, f"The provider {name}"))

    async def remove(self, owner: str, name: str, version: str | None) -> None:
        if name == BUILT_IN:
            await self._keys.remove(owner, version)
        elif name in await self._stored(owner):
            await self._sealed.remove(owner, _PREFIX + name, Seen(version, f"The provider {name}"))
        else:
            whose = "The server shares" if owner == SERVER else "You have added"
            raise NotFoundError(f"{whose} no provider of that name. `roost provider list` shows whose each is.")

    async def _put_built_in(self, owner: str, url: str, new: NewProvider) -> None:
        if (new.api, url) != ("anthropic", self._keys.keyless.url) or not new.key:
            raise RoostError(f"{BUILT_IN} is the provider that takes the model key. Give this one another name.")
        await self._keys.put(owner, NewModelKey(new.key, new.check, new.version))

    async def _check(self, owner: str, provider: Provider) -> str:
        """Return the model to start with."""
        try:
            ids = [each.id for each in await self._catalog.list_anew(owner, provider)]
        except KeyRefusedError as error:
            fix = "Check that all of it was copied and that it is active." if provider.key.value else "Add it with one."
            raise KeyRefusedError(f"{error} {fix}") from None
        except NoModelListError as error:
            if provider.model:  # Not every gateway has a list.
                return provider.model
            raise RoostError(
                f"{error} roost asked {provider.url}/models. Check the address, or name a model if it has no list."
            ) from None
        return DEFAULT_MODEL if DEFAULT_MODEL in ids else next((one for one in ids if not _CANNOT_CHAT.search(one)), "")

    async def _is_trusted(self, owner: str) -> bool:
        """Asked at each use, so that a former admin's own providers lose the private network."""
        return owner == SERVER or (await self._accounts.user(owner)).admin

    async def _stored(self, owner: str) -> dict[str, _Stored]:
        found = {
            name.removeprefix(_PREFIX): msgspec.json.decode(value, type=_Stored)
            for name, value in (await self._sealed.of(owner)).items()
            if name.startswith(_PREFIX)
        }
        return dict(sorted(found.items(), key=lambda each: each[1].added_at))


def _provider(owner: str, name: str, stored: _Stored, trusted: bool) -> Provider:
    key = ProviderKey(stored.key)
    return Provider(name, stored.api, stored.url, key, "server" if owner == SERVER else "user", trusted, stored.model)


def _is_private(url: str) -> bool:
    """As far as the address itself shows. What a name stands for is judged at each connection."""
    host = urlsplit(url).hostname or ""
    return host == "localhost" or (is_address(host) and classify(ip_address(host)) is not None)
