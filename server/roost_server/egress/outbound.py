"""Connections that the host's own code makes to an address that a user or a model chose."""

import socket

import aiohttp

from roost_server.egress.dialer import Dialer
from roost_server.egress.gate import Gate
from roost_server.egress.journal import HOST_SOURCE, Journal
from roost_server.egress.names import parse_host
from roost_server.egress.refusals import note_failure
from roost_server.egress.trust import Trust
from roost_server.egress.upstream import DialingConnector
from roost_server.egress.vault import SERVER
from roost_vm.errors import RoostError

MAX_SESSION_CONNECTIONS = 100


class Outbound:
    def __init__(self, dialer: Dialer, trust: Trust, gate: Gate, journal: Journal) -> None:
        self._dialer = dialer
        self._trust = trust
        self._gate = gate
        self._journal = journal

    async def dial(self, user_id: str | None, host: str, port: int) -> socket.socket:
        host = parse_host(host)
        if not 0 < port < 2**16:
            raise RoostError(f"{port} is not a port. Use a number from 1 to 65535.")
        if user_id is None:
            return await self._dialer.dial(SERVER, host, port)
        with self._journal.entry(user_id, host, HOST_SOURCE, "tunnelled") as entry:
            try:
                await self._gate.admit(user_id, host)
                return await self._dialer.dial(user_id, host, port)
            except RoostError as error:
                note_failure(entry, error)
                raise

    def session(self, user_id: str | None, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientSession:
        async def judge_again(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """A kept connection is not dialled again, and the policy may have changed since."""
            host = parse_host(request.url.raw_host or "")
            if user_id is not None:
                try:
                    await self._gate.admit(user_id, host)
                except RoostError as error:
                    with self._journal.entry(user_id, host, HOST_SOURCE, "refused") as entry:
                        note_failure(entry, error)
                    raise
            return await send(request)

        connector = DialingConnector(
            lambda host, port: self.dial(user_id, host, port), self._trust, MAX_SESSION_CONNECTIONS
        )
        return aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout, middlewares=[judge_again]
        )
