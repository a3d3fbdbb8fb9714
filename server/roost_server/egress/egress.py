"""Connections that the host's own code makes to an address that a user or a model chose."""

import asyncio
import contextlib
import socket

import aiohttp

from roost_server.accounts.active import ActiveUsers
from roost_server.egress.dialer import Dialer
from roost_server.egress.gate import Gate
from roost_server.egress.log import HOST_SOURCE, EgressLog
from roost_server.egress.names import HTTPS_PORT, checked_port, parse_host
from roost_server.egress.refusals import note_failure
from roost_server.egress.sealed import SERVER
from roost_server.egress.shapes import LogEntry
from roost_server.egress.trust import Trust
from roost_server.egress.tunnel import Tunnels
from roost_server.egress.upstream import DialingConnector
from roost_server.egress.wire.channel import READ_BYTES, Channel, SocketChannel
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks

MAX_SESSION_CONNECTIONS = 100
SESSION_TIMEOUT = aiohttp.ClientTimeout(total=300)


class Egress:
    def __init__(
        self, dialer: Dialer, trust: Trust, gate: Gate, users: ActiveUsers, tunnels: Tunnels, log: EgressLog
    ) -> None:
        self.extra_pem = trust.extra_pem
        """The authorities in `upstream_ca`, for those who set up TLS themselves over `dial`."""
        self._dialer = dialer
        self._trust = trust
        self._gate = gate
        self._users = users
        self._tunnels = tunnels
        self._log = log
        self._tasks = Tasks()

    async def dial(self, user_id: str | None, host: str, port: int, *, any_port: bool = False) -> socket.socket:
        """A connected, non-blocking socket, or a `RoostError` that says why not. No secret is put in.

        A user gets one end of a local pair, so that the bytes are counted in their egress log, and are cut when their
        policy turns against the host or they are suspended. With no user, only the address is checked.
        `any_port` passes the ports that the operator closed, and is never for an address that a model can choose.
        """
        host, port = parse_host(host), checked_port(port)
        if user_id is None:
            return await self._dialer.dial(SERVER, host, port)
        with contextlib.ExitStack() as held:
            entry = held.enter_context(self._log.entry(user_id, host, HOST_SOURCE, "tunnelled", port))
            try:
                await self._gate.admit(user_id, host, port, by_tool=True, any_port=any_port)
                connection = await self._dialer.dial(user_id, host, port)
            except RoostError as error:
                note_failure(entry, error)
                raise
            outside = held.enter_context(await _channel(connection))
            theirs, ours = socket.socketpair()
            with contextlib.ExitStack() as unless_given:
                unless_given.enter_context(theirs).setblocking(False)
                inside = held.enter_context(await _channel(ours))
                unless_given.pop_all()
            carried = held.pop_all()
        carrying = self._tasks.spawn(self._carry(user_id, inside, outside, entry, carried))
        carrying.add_done_callback(lambda _: carried.close())  # It may be cancelled before it starts.
        return theirs

    async def close(self) -> None:
        await self._tasks.close()

    async def _carry(
        self, user_id: str, inside: Channel, outside: Channel, entry: LogEntry, held: contextlib.ExitStack
    ) -> None:
        with contextlib.suppress(RoostError), held:
            async with self._users.while_active(user_id):
                await self._tunnels.carry(user_id, inside, outside, entry, lambda: None)

    def session(self, user_id: str | None, timeout: aiohttp.ClientTimeout = SESSION_TIMEOUT) -> aiohttp.ClientSession:
        """A session whose every request, redirects included, is judged as `dial` does. The caller closes it."""

        async def judge_again(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """A kept connection is not dialled again, and the policy may have changed since."""
            host, port = parse_host(request.url.raw_host or ""), request.url.port or HTTPS_PORT
            if user_id is not None:
                try:
                    await self._gate.admit(user_id, host, port, by_tool=True)
                except RoostError as error:
                    with self._log.entry(user_id, host, HOST_SOURCE, "refused", port) as entry:
                        note_failure(entry, error)
                    raise
            return await send(request)

        connector = DialingConnector(
            lambda host, port: self.dial(user_id, host, port), self._trust, MAX_SESSION_CONNECTIONS
        )
        return aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=timeout, middlewares=[judge_again]
        )


async def _channel(connection: socket.socket) -> SocketChannel:
    return SocketChannel(*await asyncio.open_connection(sock=connection, limit=READ_BYTES))
