"""The routes for model keys, secrets, the git identity, policies, the log and budgets."""

import re

import msgspec

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import Audit
from roost_server.egress.defaults import Defaults
from roost_server.egress.gate import Gate
from roost_server.egress.journal import Journal
from roost_server.egress.keys import ModelKeys
from roost_server.egress.ledger import Ledger
from roost_server.egress.preferences import Chosen, Preferences
from roost_server.egress.provisioning import Provisioning
from roost_server.egress.secrets import Secrets
from roost_server.egress.shapes import (
    Budget,
    DefaultBudget,
    GitIdentity,
    LogEntry,
    ModelInfo,
    ModelKeyStatus,
    NewBudget,
    NewModelKey,
    NewPolicy,
    NewSecret,
    PoliciesView,
    Policy,
    PolicyChange,
    SecretInfo,
    ServerPolicy,
    UsageReport,
    VersionedGitIdentity,
)
from roost_server.egress.vault import SERVER
from roost_server.gateway.routing import Access, Call, route
from roost_server.gateway.versions import require_version, version_of
from roost_vm.errors import RoostError

LOG_PAGE_ENTRIES = 100
MAX_LOG_PAGE_ENTRIES = 1000
MAX_SUMMARY_CHARACTERS = 300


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
        """Go back to the server's model key. Takes `version`."""
        await self._keys.remove(call.user.id, call.query("version"))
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
        """Remove the model key that users share. Takes `version`."""
        await self._keys.remove(SERVER, call.query("version"))
        await _record(self._audit, call, "model-key.remove", "shared")
        return await self.model_key(call)

    @route("GET", "/api/v1/secrets")
    async def secrets(self, call: Call) -> list[SecretInfo]:
        """Your secrets and the shared ones, without their values."""
        return await self._secrets.listed(call.user.id)

    @route("PUT", "/api/v1/secrets/{name}")
    async def set_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret. A running machine gets its placeholder at once."""
        return await self._put(call, call.user.id, name, body)

    @route("DELETE", "/api/v1/secrets/{name}")
    async def remove_secret(self, call: Call, name: str) -> None:
        """Remove a secret of yours. Takes `version`."""
        await self._remove(call, call.user.id, name)

    @route("PUT", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def set_shared_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret for every user."""
        return await self._put(call, SERVER, name, body)

    @route("DELETE", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def remove_shared_secret(self, call: Call, name: str) -> None:
        """Remove a shared secret. Takes `version`."""
        await self._remove(call, SERVER, name)

    @route("GET", "/api/v1/git-identity")
    async def git_identity(self, call: Call) -> VersionedGitIdentity:
        """The name and email on the commits made in your machine."""
        return _versioned((await self._preferences.of(call.user.id)).git)

    @route("PUT", "/api/v1/git-identity")
    async def set_git_identity(self, call: Call, body: VersionedGitIdentity) -> VersionedGitIdentity:
        """Set the name and email for commits."""
        identity = GitIdentity(body.name.strip(), body.email.strip())
        if re.search(r"[\x00-\x1f\x7f<>]", identity.name):
            raise RoostError("A git name is one line, without < or >.")
        if identity.email and not re.fullmatch(r"[^\x00-\x20<>@]+@[^\x00-\x20<>@]+", identity.email):
            raise RoostError("The git email must look like ada@example.com.")

        def put(chosen: Chosen) -> Chosen:
            require_version(body.version, version_of(chosen.git), "The git identity")
            return msgspec.structs.replace(chosen, git=identity)

        await self._preferences.change(call.user.id, put)
        await self._provisioning.refresh(call.user.id)
        return _versioned(identity)

    async def _put(self, call: Call, owner: str, name: str, new: NewSecret) -> SecretInfo:
        secret = await self._secrets.put(owner, name, new)
        await self._changed(call, owner, "secret.set", f"{name} for {' '.join(secret.hosts)}")
        return secret

    async def _remove(self, call: Call, owner: str, name: str) -> None:
        await self._secrets.remove(owner, name, call.query("version"))
        await self._changed(call, owner, "secret.remove", name)

    async def _changed(self, call: Call, owner: str, action: str, detail: str) -> None:
        await _record(self._audit, call, action, f"shared {detail}" if owner == SERVER else detail)
        await self._provisioning.refresh(None if owner == SERVER else owner)


class PolicyRoutes:
    def __init__(self, gate: Gate, defaults: Defaults, journal: Journal, accounts: Accounts, audit: Audit) -> None:
        self._defaults = defaults
        self._gate = gate
        self._journal = journal
        self._accounts = accounts
        self._audit = audit

    @route("GET", "/api/v1/egress/policy")
    async def policies(self, call: Call) -> PoliciesView:
        """The server's policy and yours. A host must pass both."""
        return await self._gate.view(call.user.id)

    @route("PUT", "/api/v1/egress/policy")
    async def set_policy(self, call: Call, body: NewPolicy) -> PoliciesView:
        """Replace your policy. Open connections that it forbids are cut."""
        await self._gate.set_policy(call.user.id, body)
        return await self.policies(call)

    @route("PATCH", "/api/v1/egress/policy")
    async def change_policy(self, call: Call, body: PolicyChange) -> PoliciesView:
        """Change your policy's mode, or add and remove hosts."""
        await self._gate.change_policy(call.user.id, body)
        return await self.policies(call)

    @route("GET", "/api/v1/egress/log")
    async def log(self, call: Call) -> list[LogEntry]:
        """Your egress log, newest first. Takes `limit`, and `before` (an entry's id) for the next page."""
        limit = min(call.number("limit") or LOG_PAGE_ENTRIES, MAX_LOG_PAGE_ENTRIES)
        return await self._journal.read(call.user.id, call.number("before"), limit)

    @route("GET", "/api/v1/admin/policy", access=Access.ADMIN)
    async def server_policy(self, call: Call) -> ServerPolicy:
        """The server's policy, and the part of it that comes from the settings."""
        return self._defaults.policy

    @route("PATCH", "/api/v1/admin/policy", access=Access.ADMIN)
    async def change_server_policy(self, call: Call, body: PolicyChange) -> ServerPolicy:
        """Change the server's policy. What the settings give cannot be undone here."""
        await self._defaults.change_policy(body)
        await _record(self._audit, call, "policy.set", f"for the server: {_summary(body)}")
        await self._gate.apply(*(user.id for user in await self._accounts.users()))
        return self._defaults.policy

    @route("GET", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def policies_of_user(self, call: Call, id: str) -> PoliciesView:
        """The policies that hold for that user."""
        return await self._gate.view((await self._accounts.user(id)).id, for_admin=True)

    @route("PUT", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def set_policy_of_user(self, call: Call, id: str, body: NewPolicy) -> PoliciesView:
        """Put a policy in place of the server's, for that user."""
        return await self._impose(call, id, body, body.version)

    @route("PATCH", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def change_policy_of_user(self, call: Call, id: str, body: PolicyChange) -> PoliciesView:
        """Change the policy in place of the server's for that user, which starts as a copy of it."""
        user = await self._accounts.user(id)
        await self._gate.change_server_policy(user.id, body)
        await _record(self._audit, call, "policy.set", f"{user.name} {_summary(body)}")
        return await self._gate.view(user.id, for_admin=True)

    @route("DELETE", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def reset_policy_of_user(self, call: Call, id: str) -> PoliciesView:
        """Return that user to the server's policy. Takes `version`."""
        return await self._impose(call, id, None, call.query("version"))

    async def _impose(self, call: Call, user_id: str, policy: Policy | None, seen: str | None) -> PoliciesView:
        user = await self._accounts.user(user_id)
        await self._gate.set_server_policy(user.id, policy, seen)
        await _record(self._audit, call, "policy.set", f"{user.name} {policy.mode if policy else 'default'}")
        return await self._gate.view(user.id, for_admin=True)


class UsageRoutes:
    def __init__(self, ledger: Ledger, defaults: Defaults, accounts: Accounts, audit: Audit) -> None:
        self._defaults = defaults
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

    @route("GET", "/api/v1/admin/budget", access=Access.ADMIN)
    async def default_budget(self, call: Call) -> DefaultBudget:
        """The monthly budget of each user who has none of their own."""
        return self._defaults.budget

    @route("PUT", "/api/v1/admin/budget", access=Access.ADMIN)
    async def set_default_budget(self, call: Call, body: NewBudget) -> DefaultBudget:
        """Set the default budget, to no more than the settings give."""
        await self._defaults.set_budget(body)
        await _record(
            self._audit, call, "budget.set", f"for the server: {'unlimited' if body.tokens is None else body.tokens}"
        )
        return self._defaults.budget

    @route("GET", "/api/v1/admin/users/{id}/budget", access=Access.ADMIN)
    async def budget(self, call: Call, id: str) -> UsageReport:
        """That user's budget, and this month's tokens."""
        return await self._ledger.report((await self._accounts.user(id)).id, self._ledger.month)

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
        await self._ledger.set_budget(user.id, budget, seen)
        await _record(self._audit, call, "budget.set", f"{user.name} {budget.tokens if budget else 'default'}")
        return await self._ledger.report(user.id, self._ledger.month)

    def _month(self, call: Call) -> str:
        month = call.query("month") or self._ledger.month
        if not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise RoostError("The parameter month must look like 2031-04.")
        return month


def _versioned(identity: GitIdentity) -> VersionedGitIdentity:
    return VersionedGitIdentity(identity.name, identity.email, version_of(identity))


def _summary(change: PolicyChange) -> str:
    lists = (("allow", change.allow), ("deny", change.deny))
    edits = [
        f"{name}{sign}{host}"
        for name, each in lists
        for sign, hosts in (("+", each.add), ("-", each.remove))
        for host in hosts
    ]
    return " ".join([change.mode or "", *edits]).strip()[:MAX_SUMMARY_CHARACTERS]


async def _record(audit: Audit, call: Call, action: str, detail: str) -> None:
    await audit.record(call.user.name, action, detail, call.address)
