"""Carries bytes unread between a machine and an upstream: whole TLS connections, and WebSockets once agreed."""

import asyncio
import contextlib
from collections.abc import Callable

import h11

from roost_server.egress.dialer import Dialer
from roost_server.egress.gate import Gate
from roost_server.egress.names import HTTPS_PORT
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


class Tunnels:
    def __init__(self, dialer: Dialer, trust: Trust, gate: Gate) -> None:
        self._dialer = dialer
        self._trust = trust
        self._gate = gate

    async def open(self, user_id: str, host: str, *, secure: bool = False) -> SocketChannel:
        connection = await self._dialer.dial(user_id, host, HTTPS_PORT)
        tls, name = (self._trust.context, host) if secure else (None, None)
        with upstream_errors(host):
            async with asyncio.timeout(CONNECT_SECONDS):
                ends = await asyncio.open_connection(sock=connection, ssl=tls, server_hostname=name, limit=READ_BYTES)
        return SocketChannel(*ends)

    async def carry(
        self, user_id: str, inside: Channel, outside: Channel, entry: LogEntry, touch: Callable[[], None]
    ) -> None:
        """Return when the upstream is done, or raise when either end breaks or the policy turns against the host."""

        def sent(count: int) -> None:
            entry.sent_bytes += count
            touch()

        def received(count: int) -> None:
            entry.received_bytes += count
            touch()

        async def outward() -> None:
            with contextlib.suppress(BrokenError):  # What the upstream said before it hung up is still delivered.
                await pump(inside, outside, sent)
            before = -1
            while entry.received_bytes > before:
                before = entry.received_bytes
                await asyncio.sleep(LINGER_SECONDS)

        await first_of(outward(), pump(outside, inside, received), self._gate.watch(user_id, entry.host))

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
