"""Applies the policies to a user's connections, and asks the user where they say to."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from roost_server.egress.dialer import refusal
from roost_server.egress.names import parse_patterns
from roost_server.egress.preferences import Chosen, Preferences
from roost_server.egress.shapes import MAX_RULES, Policies, Policy
from roost_server.egress.verdicts import Verdict, judge
from roost_vm.errors import LimitError
from roost_vm.tasks import Tasks

MAX_QUESTIONS = 10
"""For each user, so that a machine cannot bury its phone in approvals."""
DECLINED_SECONDS = 600
"""How long a "no" stands, so that a program's retries do not ask again."""


class Gate:
    def __init__(self, default: Policy, preferences: Preferences, ask_seconds: float) -> None:
        self.ask_host: Callable[[str, str], Awaitable[bool]] = _nobody_to_ask
        self._default = default
        self._preferences = preferences
        self._ask_seconds = ask_seconds
        self._tasks = Tasks()
        self._questions: defaultdict[str, dict[str, asyncio.Task[None]]] = defaultdict(dict)
        self._declined_until: dict[tuple[str, str], float] = {}
        self._changed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def policies(self, user_id: str) -> Policies:
        chosen = await self._preferences.of(user_id)
        return Policies(chosen.server_policy or self._default, chosen.policy)

    async def is_unrestricted(self, user_id: str) -> bool:
        policies = await self.policies(user_id)
        return all(policy.mode == "open" and not policy.deny for policy in (policies.server, policies.user))

    async def admit(self, user_id: str, host: str) -> None:
        """Raise unless the user may reach the host. No name is resolved before this, since a query carries data out."""
        verdict = judge(await self.policies(user_id), host)
        if verdict is Verdict.MUST_ASK:
            if not self._is_declined(user_id, host):
                await asyncio.wait([self._question(user_id, host)], timeout=self._ask_seconds)
            verdict = judge(await self.policies(user_id), host)
            if verdict is Verdict.MUST_ASK and self._is_declined(user_id, host):
                verdict = Verdict.DECLINED
        if verdict is not Verdict.ALLOWED:
            raise refusal(host, verdict.value)

    async def revoked(self, user_id: str, host: str) -> Verdict:
        """Wait until the user may no longer reach the host."""
        while True:
            changed = self._changed[user_id]
            if (verdict := judge(await self.policies(user_id), host)) is not Verdict.ALLOWED:
                return verdict
            await changed.wait()

    async def set_policy(self, user_id: str, policy: Policy) -> None:
        await self._change(user_id, lambda chosen: replace(chosen, policy=parse_policy(policy)))

    async def set_server_policy(self, user_id: str, policy: Policy | None) -> None:
        await self._change(user_id, lambda chosen: replace(chosen, server_policy=policy and parse_policy(policy)))

    async def allow(self, user_id: str, host: str) -> None:
        def add(chosen: Chosen) -> Chosen:
            allowed = parse_patterns([*chosen.policy.allow, host])
            if len(allowed) > MAX_RULES:
                raise LimitError(f"The limit of {MAX_RULES} allowed hosts is reached. Remove some, or use wildcards.")
            return replace(chosen, policy=replace(chosen.policy, allow=allowed))

        await self._change(user_id, add)

    async def close(self) -> None:
        await self._tasks.close()

    async def _change(self, user_id: str, edit: Callable[[Chosen], Chosen]) -> None:
        await self._preferences.change(user_id, edit)
        if changed := self._changed.pop(user_id, None):
            changed.set()

    def _is_declined(self, user_id: str, host: str) -> bool:
        return self._declined_until.get((user_id, host), 0) > time.monotonic()

    def _question(self, user_id: str, host: str) -> asyncio.Task[None]:
        """One for all connections to the host. It stays open after they give up, and its answer holds for the next."""
        questions = self._questions[user_id]
        if host not in questions:
            if len(questions) >= MAX_QUESTIONS:
                raise LimitError(
                    f"roost refused {host}: the limit of {MAX_QUESTIONS} hosts awaiting approval is reached."
                )
            questions[host] = self._tasks.spawn(self._ask(user_id, host))
        return questions[host]

    async def _ask(self, user_id: str, host: str) -> None:
        try:
            if await self.ask_host(user_id, host):
                await self.allow(user_id, host)
            else:
                now = time.monotonic()
                self._declined_until = {key: until for key, until in self._declined_until.items() if until > now}
                self._declined_until[user_id, host] = now + DECLINED_SECONDS
        finally:
            del self._questions[user_id][host]


def parse_policy(policy: Policy) -> Policy:
    return Policy(policy.mode, parse_patterns(policy.allow), parse_patterns(policy.deny))


async def _nobody_to_ask(user_id: str, host: str) -> bool:
    return False
