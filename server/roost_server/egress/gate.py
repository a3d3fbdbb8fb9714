"""Applies the policies to a user's connections, and asks the user where they say to."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from roost_server.accounts.active import ActiveUsers
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.asking import Ask
from roost_server.egress.dialer import refusal
from roost_server.egress.names import HTTPS_PORT
from roost_server.egress.policies import changed, parse_policy
from roost_server.egress.preferences import Chosen, EgressPreferences
from roost_server.egress.rules import split
from roost_server.egress.server_policy import ServerPolicy
from roost_server.egress.shapes import ListChange, NewPolicy, Policies, PoliciesView, Policy, PolicyChange
from roost_server.egress.verdicts import Destination, PortLimits, Verdict, judge
from roost_server.http.feed import Feed
from roost_server.http.versions import require_version, version_of
from roost_vm.errors import ForbiddenError, LimitError, RoostError
from roost_vm.link.messages.agent_chat import Approval
from roost_vm.tasks import Tasks

MAX_QUESTIONS = 10
"""For each user, so that a machine cannot bury its phone in approvals."""
DECLINED_SECONDS = 600
"""How long a "no" stands, so that a program's retries do not ask again."""


class Gate:
    def __init__(
        self,
        server: ServerPolicy,
        preferences: EgressPreferences,
        users: ActiveUsers,
        approvals: Approvals,
        feed: Feed,
        ask_seconds: float,
        limits: PortLimits,
    ) -> None:
        self.listeners: list[Callable[[str], Awaitable[None]]] = []
        """Each is told of a user whose policies changed."""
        self._limits = limits
        self._server = server
        self._preferences = preferences
        self._users = users
        self._approvals = approvals
        self._feed = feed
        self._ask_seconds = ask_seconds
        self._tasks = Tasks()
        self._questions: defaultdict[str, dict[str, asyncio.Task[bool]]] = defaultdict(dict)
        self._declined_until: dict[tuple[str, str], float] = {}
        self._changed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def policies(self, user_id: str) -> Policies:
        chosen = await self._preferences.of(user_id)
        return Policies(self._server_policy(chosen), chosen.policy)

    async def view(self, user_id: str, *, for_admin: bool = False) -> PoliciesView:
        """With the version of the policy that the user, or an admin, may replace."""
        chosen = await self._preferences.of(user_id)
        server = self._server_policy(chosen)
        version = version_of(server if for_admin else chosen.policy)
        return PoliciesView(server, chosen.policy, chosen.server_policy is not None, self._limits.https_only, version)

    async def is_unrestricted(self, user_id: str) -> bool:
        policies = await self.policies(user_id)
        return all(policy.mode == "open" and not policy.deny for policy in (policies.server, policies.user))

    async def is_confined(self, user_id: str) -> bool:
        """Whether the user reaches only hosts that someone has named."""
        policies = await self.policies(user_id)
        return any(policy.mode != "open" for policy in (policies.server, policies.user))

    async def verdicts(self, user_id: str, destinations: Iterable[Destination]) -> dict[Destination, Verdict]:
        """What the policies say now. Nobody is asked."""
        policies = await self.policies(user_id)
        return {to: judge(policies, to, self._limits) for to in dict.fromkeys(destinations)}

    async def admit(
        self, user_id: str, host: str, port: int = HTTPS_PORT, *, by_tool: bool = False, any_port: bool = False
    ) -> None:
        """Raise unless the user may reach the host. No name is resolved before this, since a query carries data out."""
        await self._users.require(user_id)
        to = Destination(host, port, by_tool, any_port)
        verdict = await self._judge(user_id, to)
        if verdict is Verdict.MUST_ASK:
            verdict = Verdict.DECLINED if self._is_declined(user_id, str(to)) else await self._answer(user_id, to)
        if verdict is not Verdict.ALLOWED:
            raise await self._refusal(user_id, to, verdict)

    async def watch(self, user_id: str, host: str, port: int = HTTPS_PORT, *, by_tool: bool = False) -> None:
        """Wait until the user may no longer reach the host, and then raise the refusal."""
        to = Destination(host, port, by_tool, any_port=True)  # It was admitted, and the limits on ports never change.
        while True:
            news = self._changed[user_id]
            if (verdict := await self._judge(user_id, to)) is not Verdict.ALLOWED:
                raise await self._refusal(user_id, to, verdict)
            await news.wait()

    async def set_policy(self, user_id: str, new: NewPolicy) -> None:
        def put(chosen: Chosen) -> Chosen:
            require_version(new.version, version_of(chosen.policy), "Your policy")
            return replace(chosen, policy=parse_policy(new))

        await self._change(user_id, put)

    async def change_policy(self, user_id: str, change: PolicyChange) -> None:
        await self._change(user_id, lambda chosen: replace(chosen, policy=changed(chosen.policy, change)))

    async def set_server_policy(self, user_id: str, policy: Policy | None, seen: str | None) -> None:
        def put(chosen: Chosen) -> Chosen:
            require_version(seen, version_of(self._server_policy(chosen)), "The policy")
            return replace(chosen, server_policy=policy and parse_policy(policy))

        await self._change(user_id, put)

    async def change_server_policy(self, user_id: str, change: PolicyChange) -> None:
        """A user for whom this changes nothing goes on following the server's policy."""

        def edit(chosen: Chosen) -> Chosen:
            after = changed(before := self._server_policy(chosen), change)
            return chosen if after == before else replace(chosen, server_policy=after)

        await self._change(user_id, edit)

    async def allow(self, user_id: str, host: str) -> None:
        await self.change_policy(user_id, PolicyChange(allow=ListChange(add=(host,))))

    async def apply(self, *user_ids: str) -> None:
        """After a change of policy: cut what it forbids, and withdraw the questions that it answers."""
        for user_id in user_ids:
            if news := self._changed.pop(user_id, None):
                news.set()
            self._feed.changed(user_id, "/api/v1/egress/policy")
            self._feed.changed(user_id, "/api/v1/egress/log")
        for user_id in user_ids:
            await self._withdraw_answered(user_id)
        await asyncio.gather(*(listener(user_id) for listener in self.listeners for user_id in user_ids))

    async def _withdraw_answered(self, user_id: str) -> None:
        for approval in await self._approvals.pending(user_id):
            if approval.kind != "host":
                continue
            host, port = split(approval.subject)
            if (verdict := await self._judge(user_id, Destination(host, port or HTTPS_PORT))) is not Verdict.MUST_ASK:
                why = f"The network policy now {'allows' if verdict is Verdict.ALLOWED else 'refuses'} it."
                await self._approvals.settle(user_id, "host", approval.subject, "withdrawn", why)

    def approval_changed(self, user_id: str, approval: Approval) -> None:
        """After a restart, no connection waits for a host's approval, and it must still count."""
        if approval.kind == "host" and approval.state == "allowed":
            self._tasks.spawn(self.allow(user_id, approval.subject))

    async def close(self) -> None:
        await self._tasks.close()

    def _server_policy(self, chosen: Chosen) -> Policy:
        return chosen.server_policy or self._server.policy

    async def _change(self, user_id: str, edit: Callable[[Chosen], Chosen]) -> None:
        await self._preferences.change(user_id, edit)
        await self.apply(user_id)

    async def _judge(self, user_id: str, to: Destination) -> Verdict:
        return judge(await self.policies(user_id), to, self._limits)

    async def _refusal(self, user_id: str, to: Destination, verdict: Verdict) -> RoostError:
        return refusal(str(to), verdict.explained(await self.policies(user_id), to))

    def _is_declined(self, user_id: str, host: str) -> bool:
        return self._declined_until.get((user_id, host), 0) > time.monotonic()

    async def _answer(self, user_id: str, to: Destination) -> Verdict:
        """A "no" holds for the connections that waited for it, whatever the policy has become meanwhile."""
        question = self._question(user_id, str(to))
        await asyncio.wait([question], timeout=self._ask_seconds)
        await self._users.require(user_id)
        if question.done() and not question.cancelled() and question.result():
            return Verdict.DECLINED
        return await self._judge(user_id, to)

    def _question(self, user_id: str, host: str) -> asyncio.Task[bool]:
        """One for all connections to `HOST[:PORT]`. It stays open after they give up, and its answer holds later."""
        questions = self._questions[user_id]
        if host not in questions:
            if len(questions) >= MAX_QUESTIONS:
                raise LimitError(
                    f"roost refused {host}: the limit of {MAX_QUESTIONS} hosts awaiting approval is reached."
                )
            questions[host] = self._tasks.spawn(self._ask(user_id, host))
        return questions[host]

    async def _ask(self, user_id: str, host: str) -> bool:
        """Return whether the user declined."""
        answer = None
        try:
            with contextlib.suppress(ForbiddenError):
                async with self._users.while_active(user_id):
                    decision = await self._approvals.ask(user_id, Ask("host", host, f"Let your machine reach {host}"))
                    answer = None if decision.state == "withdrawn" else decision.allowed
            if answer:
                await self.allow(user_id, host)
            elif answer is False:
                now = time.monotonic()
                self._declined_until = {key: until for key, until in self._declined_until.items() if until > now}
                self._declined_until[user_id, host] = now + DECLINED_SECONDS
            return answer is False
        finally:
            del self._questions[user_id][host]
