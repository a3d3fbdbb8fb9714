"""Sends a request to a provider, by the way that whoever named its address is allowed."""

import functools
import socket
from collections.abc import AsyncIterator

import aiohttp
from yarl import URL

from roost_server.egress.dialer import Dialer
from roost_server.egress.gate import Gate
from roost_server.egress.names import parse_host
from roost_server.egress.trust import Trust
from roost_server.egress.upstream import Upstream
from roost_server.egress.wire.exchange import Headers
from roost_server.inference.provider import Provider
from roost_vm.errors import ForbiddenError, UnavailableError

ADMINS_ONLY = "Only an admin may name a provider at a private address."


class ProviderClient:
    def __init__(self, dialer: Dialer, trust: Trust, gate: Gate) -> None:
        self._dialer = dialer
        self._gate = gate
        # Apart, so that a connection which an admin's provider opened is never used for another.
        self._anywhere = Upstream(functools.partial(dialer.dial, trusted=True), trust)
        self._public = Upstream(self._dial_public, trust)

    async def send(
        self,
        user_id: str,
        provider: Provider,
        method: str,
        target: str,
        headers: Headers,
        body: AsyncIterator[bytes] | None = None,
    ) -> aiohttp.ClientResponse:
        url = provider.address_of(target)
        if provider.payer == "user" and not provider.built_in:
            await self._admit(user_id, provider)
        try:
            return await (self._anywhere if provider.trusted else self._public).send(
                user_id, method, url, headers, body
            )
        except UnavailableError as error:
            what = "The model" if provider.built_in else f"The provider {provider.name}"
            fix = "If that lasts, tell the server's admin." if provider.built_in else "Check that it is running."
            raise UnavailableError(f"{what} is out of reach ({str(error).removesuffix('.')}). {fix}") from None

    async def close(self) -> None:
        await self._anywhere.close()
        await self._public.close()

    async def _admit(self, user_id: str, provider: Provider) -> None:
        """An address that the user chose is a way to send data out, so it is judged like any other host.

        Naming it is the user's word for its port. Only an admin's can be on one that the operator closed.
        """
        base = URL(provider.url)
        host = parse_host(base.raw_host or "")
        await self._gate.admit(user_id, host, base.port or 0, by_tool=True, any_port=provider.trusted)

    async def _dial_public(self, user_id: str, host: str, port: int) -> socket.socket:
        try:
            return await self._dialer.dial(user_id, host, port)
        except ForbiddenError as error:
            raise ForbiddenError(f"{error} {ADMINS_ONLY}") from None
