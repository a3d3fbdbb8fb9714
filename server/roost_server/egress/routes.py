"""The routes for policies and the egress log."""

import msgspec

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.egress.gate import Gate
from roost_server.egress.log import EgressLog, destination_of
from roost_server.egress.server_policy import ServerPolicy
from roost_server.egress.shapes import (
    LogEntryView,
    NewPolicy,
    PoliciesView,
    Policy,
    PolicyChange,
    ServerPolicyView,
)
from roost_server.egress.verdicts import Verdict
from roost_server.http.routing import Access, Call, route

LOG_PAGE_ENTRIES = 100
MAX_LOG_PAGE_ENTRIES = 1000
MAX_SUMMARY_CHARACTERS = 300


class PolicyRoutes:
    def __init__(self, gate: Gate, server: ServerPolicy, log: EgressLog, accounts: Accounts, audit: AuditLog) -> None:
        self._server = server
        self._gate = gate
        self._log = log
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
    async def log(self, call: Call) -> list[LogEntryView]:
        """Your egress log, newest first. Takes `limit`, and `before` (an entry's id) for the next page."""
        limit = min(call.number("limit") or LOG_PAGE_ENTRIES, MAX_LOG_PAGE_ENTRIES)
        entries = await self._log.read(call.user.id, call.number("before"), limit)
        views = [LogEntryView(**msgspec.structs.asdict(entry)) for entry in entries]
        refused = [view for view in views if view.reason.startswith(f"roost refused {destination_of(view)}: ")]
        verdicts = await self._gate.verdicts(call.user.id, map(destination_of, refused))
        for view in refused:
            if verdicts[to := destination_of(view)] in (Verdict.MUST_ASK, Verdict.NOT_ON_USER_LIST):
                view.allowance = str(to)
        return views

    @route("GET", "/api/v1/admin/policy", access=Access.ADMIN)
    async def server_policy(self, call: Call) -> ServerPolicyView:
        """The server's policy, and the part of it that comes from the settings."""
        return self._server.view()

    @route("PATCH", "/api/v1/admin/policy", access=Access.ADMIN)
    async def change_server_policy(self, call: Call, body: PolicyChange) -> ServerPolicyView:
        """Change the server's policy. What the settings give cannot be undone here."""
        await self._server.change(body)
        await self._audit.record_call(call, "policy.set", f"for the server: {_summary(body)}")
        await self._gate.apply(*(user.id for user in await self._accounts.users()))
        return self._server.view()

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
        await self._audit.record_call(call, "policy.set", f"{user.name} {_summary(body)}")
        return await self._gate.view(user.id, for_admin=True)

    @route("DELETE", "/api/v1/admin/users/{id}/policy", access=Access.ADMIN)
    async def reset_policy_of_user(self, call: Call, id: str) -> PoliciesView:
        """Return that user to the server's policy. Takes `version`."""
        return await self._impose(call, id, None, call.query("version"))

    async def _impose(self, call: Call, user_id: str, policy: Policy | None, seen: str | None) -> PoliciesView:
        user = await self._accounts.user(user_id)
        await self._gate.set_server_policy(user.id, policy, seen)
        await self._audit.record_call(call, "policy.set", f"{user.name} {policy.mode if policy else 'default'}")
        return await self._gate.view(user.id, for_admin=True)


def _summary(change: PolicyChange) -> str:
    lists = (("allow", change.allow), ("deny", change.deny))
    edits = [
        f"{name}{sign}{host}"
        for name, each in lists
        for sign, hosts in (("+", each.add), ("-", each.remove))
        for host in hosts
    ]
    return " ".join([change.mode or "", *edits]).strip()[:MAX_SUMMARY_CHARACTERS]
