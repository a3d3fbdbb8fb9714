"""Fields of a request that are newer than this server: which were refused, and which an admin lets pass."""

import asyncio
import re
import time
from collections.abc import Iterable

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.egress.sealed import SERVER, SealedValues
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.inference.formats import UNSAFE_FIELDS
from roost_server.inference.shapes import RequestField
from roost_vm.errors import ForbiddenError, RoostError

PATH = "/api/v1/admin/model-fields"
KEPT_REFUSALS = 20
_STORED = "passed-fields"
_NAME = re.compile(r"[A-Za-z][\w-]{0,59}", re.ASCII)


class RequestFields:
    def __init__(
        self, configured: Iterable[str], sealed: SealedValues, accounts: Accounts, feed: Feed, audit: AuditLog
    ) -> None:
        self._configured = frozenset(configured)
        self._sealed = sealed
        self._accounts = accounts
        self._feed = feed
        self._audit = audit
        self._refused_at: dict[str, float] = {}
        self._changing = asyncio.Lock()

    async def passed(self) -> frozenset[str]:
        return self._configured | await self._chosen()

    async def note_refused(self, names: Iterable[str]) -> None:
        known = set(self._refused_at)
        for name in filter(_NAME.fullmatch, names):
            self._refused_at.pop(name, None)
            self._refused_at[name] = time.time()
        self._refused_at = dict(list(self._refused_at.items())[-KEPT_REFUSALS:])
        if known != set(self._refused_at):
            await self._tell_admins()

    @route("GET", PATH, access=Access.ADMIN)
    async def all(self, call: Call) -> list[RequestField]:
        """The fields that an admin passes on the shared key, and those refused lately."""
        chosen = await self._chosen()
        names = sorted({*chosen, *self._refused_at})
        return [RequestField(name, name in chosen, self._refused_at.get(name)) for name in names]

    @route("PUT", PATH + "/{name}", access=Access.ADMIN)
    async def allow(self, call: Call, name: str) -> list[RequestField]:
        """Pass a field unchecked. If it reaches what is stored at the provider, users can read each other's data."""
        if not _NAME.fullmatch(name):
            raise RoostError("A field's name has up to 60 letters, digits, hyphens and underscores.")
        if name in UNSAFE_FIELDS:
            raise ForbiddenError(f"{name} is known to reach past one user, so only the server's operator can pass it.")
        return await self._change(call, name, passed=True)

    @route("DELETE", PATH + "/{name}", access=Access.ADMIN)
    async def refuse(self, call: Call, name: str) -> list[RequestField]:
        """Refuse that field again."""
        return await self._change(call, name, passed=False)

    async def _change(self, call: Call, name: str, *, passed: bool) -> list[RequestField]:
        async with self._changing:
            chosen = await self._chosen()
            await self._sealed.put(SERVER, _STORED, " ".join(chosen | {name} if passed else chosen - {name}))
        await self._audit.record_call(call, "model-field.pass" if passed else "model-field.refuse", name)
        await self._tell_admins()
        return await self.all(call)

    async def _chosen(self) -> frozenset[str]:
        return frozenset((await self._sealed.of(SERVER)).get(_STORED, "").split())

    async def _tell_admins(self) -> None:
        for user in await self._accounts.users():
            if user.admin:
                self._feed.changed(user.id, PATH)
