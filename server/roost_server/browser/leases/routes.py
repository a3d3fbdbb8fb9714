"""The routes with which a user sees their leases and profiles, watches a lease, and takes it over."""

from collections import Counter
from typing import Annotated

import msgspec
from aiohttp import web

from roost_server.accounts.audit import AuditLog
from roost_server.browser.engine.chromium import Chromium
from roost_server.browser.leases.leases import Leases, LeaseView
from roost_server.browser.leases.profiles import Profile, Profiles
from roost_server.browser.leases.viewing import FromViewer, LiveView, ToViewer
from roost_server.http.routing import Call, route, socket_route
from roost_vm.errors import LimitError

MAX_VIEWERS_PER_USER = 8


class BrowserOverview(msgspec.Struct):
    unavailable: str | None
    leases: list[LeaseView]
    profiles: list[Profile]


class NewLease(msgspec.Struct, forbid_unknown_fields=True):
    profile: Annotated[str, msgspec.Meta(max_length=200)] = "default"


class BrowserRoutes:
    def __init__(self, chromium: Chromium, leases: Leases, profiles: Profiles, audit: AuditLog) -> None:
        self._chromium = chromium
        self._leases = leases
        self._profiles = profiles
        self._audit = audit
        self._viewers: Counter[str] = Counter()

    @route("GET", "/api/v1/browser")
    async def overview(self, call: Call) -> BrowserOverview:
        """Your browser leases and profiles."""
        leases = [self._leases.view(lease) for lease in self._leases.of(call.user.id)]
        return BrowserOverview(await self._chromium.obstacle(), leases, await self._profiles.all(call.user.id))

    @route("POST", "/api/v1/browser/leases")
    async def acquire(self, call: Call, body: NewLease) -> LeaseView:
        """Open a profile yourself, to sign in for your agent. The lease begins taken over."""
        lease = await self._leases.acquire(call.user.id, body.profile, "write")
        lease.holds.take_over()
        return self._leases.view(lease)

    @route("DELETE", "/api/v1/browser/leases/{id}")
    async def release(self, call: Call, id: str) -> None:
        """Release a lease. A write lease saves its cookies."""
        await self._leases.release(self._leases.find(call.user.id, id), "the user closed it")

    @route("DELETE", "/api/v1/browser/profiles/{name}")
    async def remove_profile(self, call: Call, name: str) -> None:
        """Remove a profile with its cookies and its guidance."""
        await self._leases.remove_profile(call.user.id, name)
        await self._audit.record_call(call, "browser.remove_profile", name)

    @socket_route("/api/v1/browser/leases/{id}/screen", sends=ToViewer, receives=FromViewer)
    async def screen(self, call: Call, socket: web.WebSocketResponse, id: str) -> None:
        """Watch a lease, and take it over."""
        user_id = call.user.id
        lease = self._leases.find(user_id, id)
        if self._viewers[user_id] >= MAX_VIEWERS_PER_USER:
            raise LimitError(f"The limit of {MAX_VIEWERS_PER_USER} browser viewers is reached. Close one.")
        self._viewers[user_id] += 1
        try:
            await LiveView(self._leases, lease, socket).run()
        finally:
            self._viewers[user_id] -= 1
