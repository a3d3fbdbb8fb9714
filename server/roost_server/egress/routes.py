"""The routes for model keys, secrets, the git identity, policies, the log and budgets."""

import re

import msgspec

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import Audit
from roost_server.egress.gate import Gate
from roost_server.egress.journal import Journal
from roost_server.egress.keys import ModelKeys
from roost_server.egress.ledger import Ledger
from roost_server.egress.preferences import Preferences
from roost_server.egress.provisioning import Provisioning
from roost_server.egress.secrets import Secrets
from roost_server.egress.shapes import (
    Budget,
    GitIdentity,
    LogEntry,
    ModelInfo,
    ModelKeyStatus,
    NewModelKey,
    NewSecret,
    Policies,
    Policy,
    SecretInfo,
    UsageReport,
)
from roost_server.egress.vault import SERVER
from roost_server.gateway.routing import Access, Call, route
from roost_vm.errors import RoostError

LOG_PAGE_ENTRIES = 100
MAX_LOG_PAGE_ENTRIES = 1000


class SecretRoutes:
    def __init__(
        self, keys: ModelKeys, secrets: Secrets, preferences: Preferences, provisioning: Provisioning, audit: Audit
    ) -> None:
        self._keys = keys
        self._secrets = secrets
        self._preferences = preferences
        self._provisioning = provisioning
        self._audit = audit

    @route("GET", "/api/v1/models")
    async def models(self, call: Call) -> list[ModelInfo]:
        """The provider's models, for the key that your requests use."""
        return await self._keys.models(call.user.id)

    @route("GET", "/api/v1/model-key")
    async def model_key(self, call: Call) -> ModelKeyStatus:
        """Whether you can reach the model, and on whose key."""
        return await self._keys.status(call.user.id)

    @route("PUT", "/api/v1/model-key")
    async def set_own_model_key(self, call: Call, body: NewModelKey) -> ModelKeyStatus:
        """Use a model key of your own in place of the server's."""
        await self._keys.put(call.user.id, body)
        await _record(self._audit, call, "model-key.set", "own")
        return await self.model_key(call)

    @route("DELETE", "/api/v1/model-key")
    async def remove_own_model_key(self, call: Call) -> ModelKeyStatus:
        """Go back to the server's model key."""
        await self._keys.remove(call.user.id)
        await _record(self._audit, call, "model-key.remove", "own")
        return await self.model_key(call)

    @route("PUT", "/api/v1/admin/model-key", access=Access.ADMIN)
    async def set_shared_model_key(self, call: Call, body: NewModelKey) -> ModelKeyStatus:
        """Set the model key that users share. It takes effect at once."""
        await self._keys.put(SERVER, body)
        await _record(self._audit, call, "model-key.set", "shared")
        return await self.model_key(call)

    @route("DELETE", "/api/v1/admin/model-key", access=Access.ADMIN)
    async def remove_shared_model_key(self, call: Call) -> ModelKeyStatus:
        """Remove the model key that users share."""
        await self._keys.remove(SERVER)
        await _record(self._audit, call, "model-key.remove", "shared")
        return await self.model_key(call)

    @route("GET", "/api/v1/secrets")
    async def secrets(self, call: Call) -> list[SecretInfo]:
        """Your secrets and the shared ones, without their values."""
        return msgspec.convert(await self._secrets.of(call.user.id), list[SecretInfo], from_attributes=True)

    @route("PUT", "/api/v1/secrets/{name}")
    async def set_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret. A running machine gets its placeholder at once."""
        return await self._put(call, call.user.id, name, body)

    @route("DELETE", "/api/v1/secrets/{name}")
    async def remove_secret(self, call: Call, name: str) -> None:
        """Remove a secret of yours."""
        await self._remove(call, call.user.id, name)

    @route("PUT", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def set_shared_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret for every user."""
        return await self._put(call, SERVER, name, body)

    @route("DELETE", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def remove_shared_secret(self, call: Call, name: str) -> None:
        """Remove a shared secret."""
        await self._remove(call, SERVER, name)

    @route("GET", "/api/v1/git-identity")
    async def git_identity(self, call: Call) -> GitIdentity:
        """The name and email on the commits made in your machine."""
        return (await self._preferences.of(call.user.id)).git

    @route("PUT", "/api/v1/git-identity")
    async def set_git_identity(self, call: Call, body: GitIdentity) -> GitIdentity:
        """Set the name and email for commits."""
        identity = GitIdentity(body.name.strip(), body.email.strip())
        if re.search(r"[\x00-\x1f\x7f<>]", identity.name):
            raise RoostError("A git name is one line, without < or >.")
        if identity.email and not re.fullmatch(r"[^\x00-\x20<>@]+@[^\x00-\x20<>@]+", identity.email):
            raise RoostError("The git email must look like ada@example.com.")
        await self._preferences.change(call.user.id, lambda chosen: msgspec.structs.replace(chosen, git=identity))
        await self._provisioning.refresh(call.user.id)
        return identity

    async def _put(self, call: Call, owner: str, name: str, new: NewSecret) -> SecretInfo:
        secret = await self._secrets.put(owner, name, new)
        await self._changed(call, owner, "secret.set", f"{name} for {' '.join(secret.hosts)}")
        return msgspec.convert(secret, SecretInfo, from_attributes=True)

    async def _remove(self, call: Call, owner: str, name: str) -> None:
        await self._secrets.remove(owner, name)
        await self._changed(call, owner, "secret.remove", name)

    async def _changed(self, call: Call, owner: str, action: str, detail: str) -> None:
        await _record(self._audit, call, action, f"shared {detail}" if owner == SERVER else detail)
        await self._provisioning.refresh(None if owner == SERVER else owner)


class PolicyRoutes:
    def __init__(self, gate: Gate, journal: Journal, accounts: Accounts, audit: Audit) -> None:
        self._gate = gate
        self._journal = journal
        self._accounts = accounts
        self._audit = audit

    @route("GET", "/api/v1/egress/policy")
    async def policies(self, call: Call) -> Policies:
        """The server's policy and yours. A host must pass both."""
        return await self._gate.policies(call.user.id)

    @route("PUT", "/api/v1/egress/policy")
    async def set_policy(self, call: Call, body: Policy) -> Policies:
        """Replace your policy. Open tunnels that it forbids are cut."""
        await self._gate.set_policy(call.user.id, body)
        return await self.policies(call)

    @route("GET", "/api/v1/egress/log")
    async def log(self, call: Call) -> list[LogEntry]:
        """Your egress log, newest first. Takes `limit`, and `before` (an entry's id) for the next page."""
        limit = min(call.number("limit") or LOG_PAGE_ENTRIES, MAX_LOG_PAGE_ENTRIES)
        return await self._journal.read(call.user.id, call.number("before"), limit)

    @route("GET", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def policies_of_user(self, call: Call, id: str) -> Policies:
        """The policies that hold for that user."""
        return await self._gate.policies((await self._accounts.user(id)).id)

    @route("PUT", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def set_policy_of_user(self, call: Call, id: str, body: Policy) -> Policies:
        """Put a policy in place of the server's, for that user."""
        return await self._impose(call, id, body)

    @route("DELETE", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def reset_policy_of_user(self, call: Call, id: str) -> Policies:
        """Return that user to the server's policy."""
        return await self._impose(call, id, None)

    async def _impose(self, call: Call, user_id: str, policy: Policy | None) -> Policies:
        user = await self._accounts.user(user_id)
        await self._gate.set_server_policy(user.id, policy)
        await _record(self._audit, call, "policy.set", f"{user.name} {policy.mode if policy else 'default'}")
        return await self._gate.policies(user.id)


class UsageRoutes:
    def __init__(self, ledger: Ledger, accounts: Accounts, audit: Audit) -> None:
        self._ledger = ledger
        self._accounts = accounts
        self._audit = audit

    @route("GET", "/api/v1/usage")
    async def usage(self, call: Call) -> UsageReport:
        """Your tokens by model, and your budget. Takes `month` as YYYY-MM."""
        return await self._ledger.report(call.user.id, self._month(call))

    @route("GET", "/api/v1/admin/usage", access=Access.ADMIN)
    async def all_usage(self, call: Call) -> list[UsageReport]:
        """Every user's tokens and budget. Takes `month` as YYYY-MM."""
        return [await self._ledger.report(user.id, self._month(call)) for user in await self._accounts.users()]

    @route("PUT", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def set_budget(self, call: Call, id: str, body: Budget) -> UsageReport:
        """Set that user's monthly budget on the shared key."""
        return await self._set(call, id, body)

    @route("DELETE", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def reset_budget(self, call: Call, id: str) -> UsageReport:
        """Return that user to the server's default budget."""
        return await self._set(call, id, None)

    async def _set(self, call: Call, user_id: str, budget: Budget | None) -> UsageReport:
        user = await self._accounts.user(user_id)
        await self._ledger.set_budget(user.id, budget)
        await _record(self._audit, call, "budget.set", f"{user.name} {budget.tokens if budget else 'default'}")
        return await self._ledger.report(user.id, self._ledger.month)

    def _month(self, call: Call) -> str:
        month = call.query("month") or self._ledger.month
        if not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise RoostError("The parameter month must look like 2031-04.")
        return month


async def _record(audit: Audit, call: Call, action: str, detail: str) -> None:
    await audit.record(call.user.name, action, detail, call.address)
