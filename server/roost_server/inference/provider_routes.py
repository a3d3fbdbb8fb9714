"""The routes for providers and their models."""

from roost_server.accounts.audit import AuditLog
from roost_server.egress.sealed import SERVER
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.inference.choosing import ModelChooser
from roost_server.inference.provider import parse_url
from roost_server.inference.providers import Providers
from roost_server.inference.shapes import ModelInfo, NewProvider, ProviderInfo


class ProviderRoutes:
    def __init__(self, providers: Providers, models: ModelChooser, feed: Feed, audit: AuditLog) -> None:
        self._providers = providers
        self._models = models
        self._feed = feed
        self._audit = audit

    @route("GET", "/api/v1/models")
    async def models(self, call: Call) -> list[ModelInfo]:
        """The models of the `provider`, or of all your providers that answer."""
        return await self._models.offered(call.user.id, call.query("provider"))

    @route("GET", "/api/v1/providers")
    async def all(self, call: Call) -> list[ProviderInfo]:
        """Your providers and the shared ones, without their keys. A model's name alone means the first."""
        return await self._providers.listed(call.user.id)

    @route("PUT", "/api/v1/providers/{name}")
    async def add(self, call: Call, name: str, body: NewProvider) -> list[ProviderInfo]:
        """Add or replace a provider of your own. Only an admin's may have a private address."""
        return await self._put(call, call.user.id, name, body)

    @route("DELETE", "/api/v1/providers/{name}")
    async def remove(self, call: Call, name: str) -> None:
        """Remove a provider of your own. Takes `version`."""
        await self._remove(call, call.user.id, name)

    @route("PUT", "/api/v1/admin/providers/{name}", access=Access.ADMIN)
    async def add_shared(self, call: Call, name: str, body: NewProvider) -> list[ProviderInfo]:
        """Add or replace a provider for every user. Its requests are screened, and count against budgets."""
        return await self._put(call, SERVER, name, body)

    @route("DELETE", "/api/v1/admin/providers/{name}", access=Access.ADMIN)
    async def remove_shared(self, call: Call, name: str) -> None:
        """Remove a shared provider. Takes `version`."""
        await self._remove(call, SERVER, name)

    async def _put(self, call: Call, owner: str, name: str, new: NewProvider) -> list[ProviderInfo]:
        await self._providers.put(owner, name, new)
        await self._changed(call, owner, "provider.set", f"{name} at {parse_url(new.url, new.api)}")
        return await self.all(call)

    async def _remove(self, call: Call, owner: str, name: str) -> None:
        await self._providers.remove(owner, name, call.query("version"))
        await self._changed(call, owner, "provider.remove", name)

    async def _changed(self, call: Call, owner: str, action: str, detail: str) -> None:
        await self._audit.record_call(call, action, f"shared {detail}" if owner == SERVER else detail)
        for part in ("model-key", "models", "agent"):
            self._feed.changed(call.user.id, f"/api/v1/{part}")
