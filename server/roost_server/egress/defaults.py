"""The server's policy and default budget: the operator's settings, and what an admin has added to them."""

import asyncio

import msgspec
from msgspec.structs import replace

from roost_server.egress import policies
from roost_server.egress.shapes import DefaultBudget, NewBudget, Policy, PolicyChange, ServerPolicy
from roost_server.egress.vault import SERVER, Vault
from roost_server.gateway.versions import require_version, version_of
from roost_vm.errors import ConflictError

_NAME = "defaults"


class _Stored(msgspec.Struct, frozen=True):
    policy: Policy = Policy()
    tokens: int | None = None


class Defaults:
    """Both hold, so that a change to either never undoes a limit in the other."""

    def __init__(self, vault: Vault, policy: Policy, tokens: int | None) -> None:
        """`policy` and `tokens` are from the settings."""
        self._vault = vault
        self._policy = policies.parse_policy(policy)
        self._tokens = tokens
        self._stored = _Stored()
        self._joined = self._policy
        self._changing = asyncio.Lock()

    async def load(self) -> None:
        if text := (await self._vault.of(SERVER)).get(_NAME):
            self._adopt(msgspec.json.decode(text, type=_Stored))

    @property
    def policy(self) -> ServerPolicy:
        return ServerPolicy(self._joined, self._policy)

    @property
    def budget(self) -> DefaultBudget:
        tokens = min((each for each in (self._tokens, self._stored.tokens) if each is not None), default=None)
        return DefaultBudget(tokens, self._tokens, version_of(tokens))

    async def change_policy(self, change: PolicyChange) -> None:
        policies.require_within(self._policy, change)
        async with self._changing:
            await self._save(replace(self._stored, policy=policies.changed(self._stored.policy, change)))

    async def set_budget(self, new: NewBudget) -> None:
        if self._tokens is not None and (new.tokens is None or new.tokens > self._tokens):
            raise ConflictError(
                f"The server's operator set a default of {self._tokens:,} tokens, and only they can raise it. "
                "You can give one user more in Settings, under Users."
            )
        async with self._changing:
            require_version(new.version, self.budget.version, "The default budget")
            await self._save(replace(self._stored, tokens=new.tokens))

    async def _save(self, stored: _Stored) -> None:
        await self._vault.put(SERVER, _NAME, msgspec.json.encode(stored).decode())
        self._adopt(stored)

    def _adopt(self, stored: _Stored) -> None:
        self._stored, self._joined = stored, policies.joined(self._policy, stored.policy)
