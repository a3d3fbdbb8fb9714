"""The routes of the vault. None returns a secret that it holds."""

import asyncio

import msgspec

from roost_server.accounts.audit import AuditLog
from roost_server.browser.vault.entries import VaultAnswer, VaultEntryChange, VaultEntryView
from roost_server.browser.vault.exports import ImportProblem, read_export
from roost_server.browser.vault.requests import Requests, VaultRequest
from roost_server.browser.vault.store import Vault
from roost_server.http.routing import Call, route

MAX_EXPORT_BYTES = 8 * 1024 * 1024
MAX_PROBLEMS = 200


class Imported(msgspec.Struct):
    added: int
    already_there: int
    problems: list[ImportProblem]
    more_problems: int


class VaultRoutes:
    def __init__(self, vault: Vault, requests: Requests, audit: AuditLog) -> None:
        self._vault = vault
        self._requests = requests
        self._audit = audit

    @route("GET", "/api/v1/vault/entries")
    async def entries(self, call: Call) -> list[VaultEntryView]:
        """The names in your vault, with their sites and user names."""
        entries = await self._vault.entries(call.user.id)
        return await asyncio.to_thread(lambda: [self._vault.listed(call.user.id, *each) for each in entries.items()])

    @route("PUT", "/api/v1/vault/entries/{name}")
    async def put(self, call: Call, name: str, body: VaultEntryChange) -> VaultEntryView:
        """Add an entry or change one. A value that is left out stays as it was, unless `clear` names it."""
        entry = await self._vault.put(call.user.id, name, body)
        await self._audit.record_call(call, "vault.set", name)
        return self._vault.listed(call.user.id, name, entry)

    @route("DELETE", "/api/v1/vault/entries/{name}")
    async def remove(self, call: Call, name: str) -> None:
        """Remove an entry."""
        await self._vault.remove(call.user.id, name)
        await self._audit.record_call(call, "vault.remove", name)

    @route("POST", "/api/v1/vault/import", max_body_bytes=MAX_EXPORT_BYTES)
    async def import_(self, call: Call) -> Imported:
        """Add the logins of a password manager's CSV export, sent as the body. No entry is replaced."""
        export = await asyncio.to_thread(read_export, await call.read(MAX_EXPORT_BYTES))
        added = len(await self._vault.add_all(call.user.id, export.logins))
        await self._audit.record_call(call, "vault.import", f"{added} entries")
        shown = export.problems[:MAX_PROBLEMS]
        return Imported(added, len(export.logins) - added, shown, len(export.problems) - len(shown))

    @route("GET", "/api/v1/vault/requests")
    async def requests(self, call: Call) -> list[VaultRequest]:
        """The requests for a secret that await your answer."""
        return await self._requests.waiting(call.user.id)

    @route("GET", "/api/v1/vault/requests/{id}")
    async def request(self, call: Call, id: str) -> VaultRequest:
        """One request for a login."""
        return await self._requests.find(call.user.id, id)

    @route("POST", "/api/v1/vault/requests/{id}")
    async def answer(self, call: Call, id: str, body: VaultAnswer) -> VaultRequest:
        """Answer a request, once, with the secret."""
        request = await self._requests.answer(call.user.id, id, body)
        await self._audit.record_call(call, "vault.set", request.name)
        return request

    @route("DELETE", "/api/v1/vault/requests/{id}")
    async def decline(self, call: Call, id: str) -> None:
        """Decline a request."""
        await self._requests.answer(call.user.id, id, None)
