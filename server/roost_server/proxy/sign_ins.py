"""Which hosts carry a user's own login to a vendor. Those are tunnelled or refused, and never read."""

from collections.abc import Iterable

from msgspec.structs import replace

from roost_server.conversations.known_agents import KNOWN, KnownAgent
from roost_server.egress.gate import Gate
from roost_server.egress.names import matches_any
from roost_server.egress.preferences import EgressPreferences
from roost_vm.errors import ForbiddenError


class SignInRefusedError(ForbiddenError):
    code = "sign_in_refused"


class SignIns:
    """It holds for all of a user's machines, since a fork or a checkpoint takes the login with it."""

    def __init__(
        self,
        preferences: EgressPreferences,
        gate: Gate,
        *,
        allowed: bool,
        inspect_all: bool,
        tunnelled: tuple[str, ...],
    ) -> None:
        self._preferences = preferences
        self._gate = gate
        self._allowed = allowed
        self._inspect_all = inspect_all
        self._tunnelled = tunnelled

    async def of(self, user_id: str) -> tuple[str, ...]:
        return (await self._preferences.of(user_id)).sign_ins

    async def covers(self, user_id: str, host: str) -> bool:
        return any(host in KNOWN[name].login.hosts for name in await self.of(user_id) if name in KNOWN)

    async def require_unread(self, user_id: str, hosts: Iterable[str]) -> None:
        """Raise where the operator wants to see such traffic. A user's sign-in does not loosen the server's policy."""
        if not self._allowed:
            raise SignInRefusedError("This server takes no keys or sign-ins but its own (`own_model_keys`).")
        if self._inspect_all:
            raise SignInRefusedError("This server inspects all traffic (`egress_inspect_all`), and would read a login.")
        inspected = [host for host in hosts if not matches_any(self._tunnelled, host)]
        if inspected and (await self._gate.policies(user_id)).server.mode != "open":
            raise SignInRefusedError(
                "Under this server's network policy, roost would read a login. Ask its operator to allow these hosts "
                f"and list them in `egress_tunnelled`: {', '.join(inspected)}."
            )

    async def begin(self, user_id: str, agent: KnownAgent) -> None:
        await self.require_unread(user_id, agent.login.hosts)
        await self._change(user_id, {agent.name}, set())

    async def notice(self, user_id: str, agent: KnownAgent) -> None:
        """A machine has a login. On that word alone, nothing is tunnelled that a policy would have inspected."""
        await self.require_unread(user_id, agent.login.hosts)
        if agent.name in await self.of(user_id):
            return
        if await self._gate.is_confined(user_id):
            raise SignInRefusedError(
                f"{agent.title} has a login that was made without roost, and your network policy would have it read. "
                f"Sign it in or out in Settings, under Agents, or with `roost agent sign-in {agent.name}`."
            )
        await self.begin(user_id, agent)

    async def end(self, user_id: str, agent: KnownAgent) -> None:
        await self._change(user_id, set(), {agent.name})

    async def _change(self, user_id: str, added: set[str], removed: set[str]) -> None:
        await self._preferences.change(
            user_id, lambda chosen: replace(chosen, sign_ins=tuple(sorted({*chosen.sign_ins, *added} - removed)))
        )
        await self._gate.apply(user_id)  # The machines hear of it from there.
