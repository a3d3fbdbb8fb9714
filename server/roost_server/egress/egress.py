"""What the rest of the server uses of egress."""

import socket
from collections.abc import Awaitable, Callable

import aiohttp

from roost_server.egress.endpoint import LoopbackModel, ModelEndpoint
from roost_server.egress.gate import AskHost, Gate, WithdrawHosts
from roost_server.egress.keys import BootTokens, ModelKeys
from roost_server.egress.outbound import Outbound
from roost_server.egress.provisioning import Provisioning

SESSION_TIMEOUT = aiohttp.ClientTimeout(total=300)


class Egress:
    def __init__(
        self,
        outbound: Outbound,
        loopback: LoopbackModel,
        keys: ModelKeys,
        tokens: BootTokens,
        gate: Gate,
        provisioning: Provisioning,
        extra_pem: str,
    ) -> None:
        self.extra_pem = extra_pem
        """The authorities in `upstream_ca`, for those who set up TLS themselves over `dial`."""
        self._outbound = outbound
        self._loopback = loopback
        self._keys = keys
        self._tokens = tokens
        self._gate = gate
        self._provisioning = provisioning

    async def dial(self, user_id: str | None, host: str, port: int) -> socket.socket:
        """A connected, non-blocking socket, or a `RoostError` that says why not. No secret is put in.

        A user's connection is counted in their egress log, and ends when their policy turns against it or they are
        suspended. With no user, only the address is checked: no policy applies and nothing is logged.
        """
        return await self._outbound.dial(user_id, host, port)

    def session(self, user_id: str | None, timeout: aiohttp.ClientTimeout = SESSION_TIMEOUT) -> aiohttp.ClientSession:
        """A session whose every request, redirects included, is judged as `dial` does. The caller closes it."""
        return self._outbound.session(user_id, timeout)

    async def model_endpoint(self, user_id: str) -> ModelEndpoint:
        return await self._loopback.endpoint(user_id)

    async def has_model_key(self, user_id: str) -> bool:
        return await self._keys.is_set(user_id)

    async def allow_host(self, user_id: str, host: str) -> None:
        """Add the host to the user's allowed ones."""
        await self._gate.allow(user_id, host)

    async def refresh(self, user_id: str) -> None:
        """Apply a change of `guest_may_infer` to the user's running machines."""
        await self._provisioning.refresh(user_id)

    @property
    def ask_host(self) -> AskHost:
        """Until it is set, the answer is no."""
        return self._gate.ask_host

    @ask_host.setter
    def ask_host(self, ask: AskHost) -> None:
        self._gate.ask_host = ask

    @property
    def withdraw_hosts(self) -> WithdrawHosts:
        return self._gate.withdraw_hosts

    @withdraw_hosts.setter
    def withdraw_hosts(self, withdraw: WithdrawHosts) -> None:
        self._gate.withdraw_hosts = withdraw

    @property
    def guest_may_infer(self) -> Callable[[str], Awaitable[bool]]:
        """Whether a user's machines get a token and a route to the model. Asked at each request."""
        return self._tokens.may_infer

    @guest_may_infer.setter
    def guest_may_infer(self, decide: Callable[[str], Awaitable[bool]]) -> None:
        self._tokens.may_infer = decide
