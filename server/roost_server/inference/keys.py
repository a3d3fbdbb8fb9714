"""The keys of the built-in provider, which stay on the host, and telling them from the tokens that stand for them."""

import contextlib
import secrets

from roost_server.egress.injection import parse_value
from roost_server.egress.sealed import SERVER, SealedValues, Seen
from roost_server.egress.wire.exchange import Headers
from roost_server.inference.catalog import Catalog, KeyRefusedError
from roost_server.inference.provider import KEY_HEADERS, Provider, ProviderKey
from roost_server.inference.settings import InferenceSettings
from roost_server.inference.shapes import ModelKeyStatus, NewModelKey, Payer
from roost_vm.errors import ConflictError, ForbiddenError, RoostError, UnavailableError
from roost_vm.link.messages.egress import TOKEN_ENDING
from roost_vm.link.messages.providers import BUILT_IN

TOKEN_PREFIX = "roost-token-"
NO_KEY = (
    "No model key is set. Add one in Settings, under Model key, or with `roost secret set model`. "
    "For a model that is served elsewhere, add its provider."
)
_KEY = "model-key"
"""Its value is the key, and on a second line any workspace."""
_NONE = ProviderKey("")


class NoModelKeyError(RoostError):
    code = "no_model_key"
    status = 401


class ModelKeys:
    def __init__(self, settings: InferenceSettings, sealed: SealedValues, catalog: Catalog) -> None:
        self._settings = settings
        self._configured = (settings.anthropic_api_key or "").strip()
        self._sealed = sealed
        self._catalog = catalog
        self.keyless = Provider(BUILT_IN, "anthropic", settings.inference_url.rstrip("/") + "/v1", _NONE, "user")
        """For requests that need no key, or bring their own."""

    async def is_set(self, user_id: str) -> bool:
        """Whether `find` has a key, without asking the provider."""
        own = self._settings.own_model_keys is not False and _KEY in await self._sealed.of(user_id)
        return own or await self._shared() is not None

    async def find(self, user_id: str) -> Provider | None:
        if (own := (await self._sealed.of(user_id)).get(_KEY)) and await self._takes_own_keys():
            return self._with(_unpack(own), "user")
        shared = await self._shared()
        return self._with(shared, "server") if shared else None

    async def status(self, user_id: str) -> ModelKeyStatus:
        own, stored = [(await self._sealed.versions(owner)).get(_KEY, "") for owner in (user_id, SERVER)]
        in_use = bool(own)
        with contextlib.suppress(UnavailableError):
            in_use = in_use and await self._takes_own_keys()
        return ModelKeyStatus(
            ready=await self.is_set(user_id),
            server="settings" if self._configured else "stored" if stored else None,
            own=in_use,
            own_version=own,
            server_version=stored,
        )

    async def put(self, owner: str, new: NewModelKey) -> None:
        if owner == SERVER:
            self._check_not_configured()
        else:
            await self.check_own_allowed()
        value = f"{parse_value(new.key)}\n{new.workspace}".strip()
        if new.check:
            try:
                await self._catalog.check(owner, self._with(_unpack(value), "user"))
            except KeyRefusedError as error:
                fix = "Check that all of it was copied and that it is active."
                if "workspace" in str(error):
                    fix = "Give it with the id of its workspace, which the provider's console shows under Workspaces."
                raise KeyRefusedError(f"{error} {fix}") from None
            except UnavailableError as error:
                raise UnavailableError(f"The key could not be checked. {error}") from None
        await self._sealed.put(owner, _KEY, value, Seen(new.version, "The key"))

    async def remove(self, owner: str, version: str | None) -> None:
        if owner == SERVER:
            self._check_not_configured()
        await self._sealed.remove(owner, _KEY, Seen(version, "The key"))

    async def check_own_allowed(self) -> None:
        if not await self._takes_own_keys():
            why = ", since its provider does not check keys" if self._settings.own_model_keys is None else ""
            raise ForbiddenError(f"This server takes no model keys but its own{why}. Your machine has that already.")

    def _with(self, key: ProviderKey, payer: Payer) -> Provider:
        return Provider(BUILT_IN, "anthropic", self.keyless.url, key, payer)

    async def _shared(self) -> ProviderKey | None:
        if self._configured:
            return ProviderKey(self._configured, self._settings.anthropic_workspace_id.strip())
        stored = (await self._sealed.of(SERVER)).get(_KEY)
        return _unpack(stored) if stored else None

    async def _takes_own_keys(self) -> bool:
        """At a provider that takes any key, a made-up one would avoid the shared key's screening and budget."""
        if self._settings.own_model_keys is not None:
            return self._settings.own_model_keys
        return await self._shared() is None or await self._catalog.checks_keys(self.keyless)

    def _check_not_configured(self) -> None:
        if self._configured:
            raise ConflictError(
                "The server's key was given when the server started, so only its operator can change it. "
                "You can add your own in Settings, under Model key."
            )


def _unpack(stored: str) -> ProviderKey:
    value, _, workspace = stored.partition("\n")
    return ProviderKey(value, workspace)


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_urlsafe(32) + TOKEN_ENDING


def credential(header_value: str) -> bytes:
    scheme, _, rest = header_value.partition(" ")
    return (rest.strip() if scheme.lower() == "bearer" else header_value).encode(errors="replace")


def sort_keys(headers: Headers) -> tuple[Headers, Headers]:
    """The headers that hold one of roost's tokens, and those with a key that the program brought."""
    keys = [(name, value) for name, value in headers if name in KEY_HEADERS and credential(value)]
    tokens = [(name, value) for name, value in keys if credential(value).startswith(TOKEN_PREFIX.encode())]
    return tokens, [header for header in keys if header not in tokens]
