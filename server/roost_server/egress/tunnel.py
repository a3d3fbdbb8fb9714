"""Carries bytes unread between a machine and an upstream: whole connections, and WebSockets once agreed."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import h11

from roost_server.egress.dialer import Dialer
from roost_server.egress.gate import Gate
from roost_server.egress.log import EgressLog, destination_of
from roost_server.egress.names import HTTPS_PORT, checked_port, parse_host
from roost_server.egress.refusals import note_failure
from roost_server.egress.shapes import LogEntry
from roost_server.egress.trust import Trust
from roost_server.egress.upstream import CONNECT_SECONDS, end_to_end, upstream_errors
from roost_server.egress.wire.channel import READ_BYTES, BrokenError, Channel, SocketChannel, pump
from roost_server.egress.wire.exchange import MAX_HEADER_BYTES, Exchange, Headers, decode_headers, encode_headers
from roost_server.machines.machine import Machine
from roost_vm.errors import RoostError
from roost_vm.tasks import first_of

LINGER_SECONDS = 60
"""How long an upstream may go on after the program has finished sending and nothing more arrives."""
HALF_CLOSED_SECONDS = 900
"""The same for either end on other ports than 443, where programs do half-close and then wait for a slow answer."""


@dataclass(frozen=True)
class Tunnel:
    """A connection that was admitted and made."""

    tunnels: "Tunnels"
    user_id: str
    outside: Channel
    entry: LogEntry

    async def carry(self, inside: Channel, touch: Callable[[], None]) -> None:
        await self.tunnels.carry(self.user_id, inside, self.outside, self.entry, touch)


class Tunnels:
    def __init__(self, dialer: Dialer, trust: Trust, gate: Gate, log: EgressLog) -> None:
        self._dialer = dialer
        self._trust = trust
        self._gate = gate
        self._log = log

    @contextlib.asynccontextmanager
    async def admitted(self, user_id: str, host: str, port: int, source: str) -> AsyncIterator[Tunnel]:
        """Judge and dial as for a machine, which may wait for the user. A refusal is logged, and raised on entry."""
        host, port = parse_host(host), checked_port(port)
        try:
            await self._gate.admit(user_id, host, port)
            outside = await self.open(user_id, host, port)
        except RoostError as error:
            with self._log.entry(user_id, host, source, "refused", port) as entry:
                note_failure(entry, error)
            raise
        with outside, self._log.entry(user_id, host, source, "tunnelled", port) as entry:
            yield Tunnel(self, user_id, outside, entry)

    async def open(self, user_id: str, host: str, port: int = HTTPS_PORT, *, secure: bool = False) -> SocketChannel:
        connection = await self._dialer.dial(user_id, host, port)
        tls, name = (self._trust.context, host) if secure else (None, None)
        with upstream_errors(host):
            async with asyncio.timeout(CONNECT_SECONDS):
                ends = await asyncio.open_connection(sock=connection, ssl=tls, server_hostname=name, limit=READ_BYTES)
        return SocketChannel(*ends)

    async def carry(
        self, user_id: str, inside: Channel, outside: Channel, entry: LogEntry, touch: Callable[[], None]
    ) -> None:
        """Return when the connection is over, or raise when either end breaks or the policy turns against it.

        On port 443 it is over once the upstream is done. On the others, each end can finish sending before the other.
        """
        to, is_https = destination_of(entry), entry.port == HTTPS_PORT
        flowing = 2

        def sent(count: int) -> None:
            entry.sent_bytes += count
            touch()

        def received(count: int) -> None:
            entry.received_bytes += count
            touch()

        async def outward() -> None:
            with contextlib.suppress(BrokenError):  # What the upstream said before it hung up is still delivered.
                await pump(inside, outside, sent)

        async def then_linger(flow: Callable[[], Awaitable[None]]) -> None:
            nonlocal flowing
            await flow()
            flowing -= 1
            before = -1
            while flowing and (carried := entry.sent_bytes + entry.received_bytes) > before:
                before = carried
                await asyncio.sleep(LINGER_SECONDS if is_https else HALF_CLOSED_SECONDS)

        inward = functools.partial(pump, outside, inside, received)
        await first_of(
            then_linger(outward),
            inward() if is_https else then_linger(inward),
            self._gate.watch(user_id, to.host, to.port, by_tool=to.by_tool),
        )

    async def upgrade(self, machine: Machine, exchange: Exchange, headers: Headers, entry: LogEntry) -> None:
        """Pass on a WebSocket's opening request. Bytes flow unread only if the upstream agrees to it."""
        upgrade = [("connection", "upgrade"), ("upgrade", "websocket")]
        client = h11.Connection(h11.CLIENT, MAX_HEADER_BYTES)
        with await self.open(machine.user_id, entry.host, secure=True) as outside:
            try:
                sending = encode_headers([("host", entry.host), *upgrade, *end_to_end(headers)])
                request = h11.Request(method=exchange.method, target=exchange.target, headers=sending)
                await outside.write(client.send(request) + (client.send(h11.EndOfMessage()) or b""))
                while client.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
                    match event := client.next_event():
                        case h11.NEED_DATA:
                            client.receive_data(await outside.read())
                        case h11.InformationalResponse(status_code=101):
                            inside = await exchange.switch_protocols(
                                upgrade + end_to_end(decode_headers(event.headers))
                            )
                            await inside.write(client.trailing_data[0])
                            await self.carry(machine.user_id, inside, outside, entry, machine.touch)
                        case h11.Response():
                            await exchange.respond(event.status_code, end_to_end(decode_headers(event.headers)))
                        case h11.Data():
                            await exchange.write(bytes(event.data))
                        case h11.EndOfMessage():
                            await exchange.finish()
            except h11.ProtocolError:
                raise RoostError(f"The WebSocket's opening exchange with {entry.host} is not valid HTTP.") from None
