"""The server's policy: the operator's settings, and what an admin has added to them."""

import asyncio

import msgspec

from roost_server.egress import policies
from roost_server.egress.sealed import SERVER, SealedValues
from roost_server.egress.shapes import Policy, PolicyChange, ServerPolicyView

_NAME = "policy"


class ServerPolicy:
    """Both hold, so that a change to either never undoes a limit in the other."""

    def __init__(self, sealed: SealedValues, configured: Policy, added: Policy) -> None:
        self._sealed = sealed
        self._configured = policies.parse_policy(configured)
        self._added = added
        self._changing = asyncio.Lock()
        self.policy = policies.joined(self._configured, added)

    @classmethod
    async def load(cls, sealed: SealedValues, configured: Policy) -> "ServerPolicy":
        return cls(sealed, configured, msgspec.json.decode((await sealed.of(SERVER)).get(_NAME, "{}"), type=Policy))

    def view(self) -> ServerPolicyView:
        return ServerPolicyView(self.policy, self._configured)

    async def change(self, change: PolicyChange) -> None:
        policies.require_within(self._configured, change)
        async with self._changing:
            added = policies.changed(self._added, change)
            await self._sealed.put(SERVER, _NAME, msgspec.json.encode(added).decode())
            self._added, self.policy = added, policies.joined(self._configured, added)
