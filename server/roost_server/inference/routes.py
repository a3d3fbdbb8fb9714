"""The routes for model keys, usage and budgets."""

import re

import msgspec

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.egress.sealed import SERVER
from roost_server.egress.shapes import (
    Budget,
)
from roost_server.http.routing import Access, Call, route
from roost_server.inference.keys import ModelKeys
from roost_server.inference.providers import Providers
from roost_server.inference.server_budget import ServerBudget
from roost_server.inference.shapes import DefaultBudget, ModelKeyStatus, NewBudget, NewModelKey, UsageReport
from roost_server.inference.spending import Spending
from roost_vm.errors import RoostError


class ModelKeyRoutes:
    def __init__(self, keys: ModelKeys, providers: Providers, audit: AuditLog) -> None:
        self._keys = keys
        self._providers = providers
        self._audit = audit

    @route("GET", "/api/v1/model-key")
    async def model_key(self, call: Call) -> ModelKeyStatus:
        """Whether you can reach a model, and whose key the built-in provider gets."""
        status = await self._keys.status(call.user.id)
        return msgspec.structs.replace(status, ready=await self._providers.has_any(call.user.id))

    @route("PUT", "/api/v1/model-key")
    async def set_own_model_key(self, call: Call, body: NewModelKey) -> ModelKeyStatus:
        """Use a model key of your own in place of the server's."""
        await self._keys.put(call.user.id, body)
        await self._audit.record_call(call, "model-key.set", "own")
        return await self.model_key(call)

    @route("DELETE", "/api/v1/model-key")
    async def remove_own_model_key(self, call: Call) -> ModelKeyStatus:
        """Go back to the server's model key. Takes `version`."""
        await self._keys.remove(call.user.id, call.query("version"))
        await self._audit.record_call(call, "model-key.remove", "own")
        return await self.model_key(call)

    @route("PUT", "/api/v1/admin/model-key", access=Access.ADMIN)
    async def set_shared_model_key(self, call: Call, body: NewModelKey) -> ModelKeyStatus:
        """Set the model key that users share. It takes effect at once."""
        await self._keys.put(SERVER, body)
        await self._audit.record_call(call, "model-key.set", "shared")
        return await self.model_key(call)

    @route("DELETE", "/api/v1/admin/model-key", access=Access.ADMIN)
    async def remove_shared_model_key(self, call: Call) -> ModelKeyStatus:
        """Remove the model key that users share. Takes `version`."""
        await self._keys.remove(SERVER, call.query("version"))
        await self._audit.record_call(call, "model-key.remove", "shared")
        return await self.model_key(call)


class UsageRoutes:
    def __init__(self, spending: Spending, default: ServerBudget, accounts: Accounts, audit: AuditLog) -> None:
        self._default = default
        self._spending = spending
        self._accounts = accounts
        self._audit = audit

    @route("GET", "/api/v1/usage")
    async def usage(self, call: Call) -> UsageReport:
        """Your tokens by model, and your budget. Takes `month` as YYYY-MM."""
        return await self._spending.report(call.user.id, self._month(call))

    @route("GET", "/api/v1/admin/usage", access=Access.ADMIN)
    async def all_usage(self, call: Call) -> list[UsageReport]:
        """Every user's tokens and budget. Takes `month` as YYYY-MM."""
        return [await self._spending.report(user.id, self._month(call)) for user in await self._accounts.users()]

    @route("GET", "/api/v1/admin/budget", access=Access.ADMIN)
    async def default_budget(self, call: Call) -> DefaultBudget:
        """The monthly budget of each user who has none of their own."""
        return await self._default.get()

    @route("PUT", "/api/v1/admin/budget", access=Access.ADMIN)
    async def set_default_budget(self, call: Call, body: NewBudget) -> DefaultBudget:
        """Set the default budget, to no more than the settings give."""
        await self._default.put(body)
        await self._audit.record_call(
            call, "budget.set", f"for the server: {'unlimited' if body.tokens is None else body.tokens}"
        )
        return await self._default.get()

    @route("GET", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def budget(self, call: Call, id: str) -> UsageReport:
        """That user's budget, and this month's tokens."""
        return await self._spending.report((await self._accounts.user(id)).id, self._spending.month)

    @route("PUT", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def set_budget(self, call: Call, id: str, body: NewBudget) -> UsageReport:
        """Set that user's monthly budget on the shared key."""
        return await self._set(call, id, Budget(body.tokens), body.version)

    @route("DELETE", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def reset_budget(self, call: Call, id: str) -> UsageReport:
        """Return that user to the server's default budget. Takes `version`."""
        return await self._set(call, id, None, call.query("version"))

    async def _set(self, call: Call, user_id: str, budget: Budget | None, seen: str | None) -> UsageReport:
        user = await self._accounts.user(user_id)
        await self._spending.set_budget(user.id, budget, seen)
        await self._audit.record_call(call, "budget.set", f"{user.name} {budget.tokens if budget else 'default'}")
        return await self._spending.report(user.id, self._spending.month)

    def _month(self, call: Call) -> str:
        month = call.query("month") or self._spending.month
        if not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise RoostError("The parameter month must look like 2031-04.")
        return month
