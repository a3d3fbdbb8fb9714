"""Takes each connection that a machine makes, and on port 443 tunnels, inspects or refuses it by its TLS hello."""

import asyncio
import contextlib
import functools
from collections import defaultdict

from roost_server.accounts.active import ActiveUsers
from roost_server.allowance import Allowance
from roost_server.egress.gate import Gate
from roost_server.egress.injection import is_model_host, secrets_for
from roost_server.egress.log import EgressLog
from roost_server.egress.names import HTTPS_PORT, is_address, matches_any, parse_host
from roost_server.egress.refusals import note_failure, refuse
from roost_server.egress.secrets import Secrets
from roost_server.egress.tunnel import Tunnels
from roost_server.egress.wire.channel import TlsChannel, Turns
from roost_server.egress.wire.exchange import Exchange, Handler
from roost_server.egress.wire.hello import HelloError, HelloReader
from roost_server.egress.wire.http1 import serve_http1
from roost_server.egress.wire.http2 import serve_http2
from roost_server.machines.machine import Machine
from roost_server.proxy.authority import CertificateAuthority
from roost_server.proxy.inspection import Inspector
from roost_server.proxy.ports import OtherPorts
from roost_server.proxy.sign_ins import SignIns
from roost_vm.errors import ForbiddenError, RoostError
from roost_vm.link import LinkLostError, Stream
from roost_vm.link.messages.egress import Connect
from roost_vm.redirection import CAPTURE_ADDRESS
from roost_vm.tasks import Tasks, first_of

MAX_CONNECTIONS = 192
"""For each machine. Below the link's own limit, so that the agent and refusals still get through."""
HANDSHAKE_SECONDS = 30


class Proxy:
    def __init__(
        self,
        authority: CertificateAuthority,
        gate: Gate,
        users: ActiveUsers,
        secrets: Secrets,
        tunnels: Tunnels,
        inspector: Inspector,
        log: EgressLog,
        sign_ins: SignIns,
        *,
        inspect_all: bool,
        tunnelled: tuple[str, ...],
    ) -> None:
        self._authority = authority
        self._gate = gate
        self._users = users
        self._secrets = secrets
        self._tunnels = tunnels
        self._inspector = inspector
        self._log = log
        self._sign_ins = sign_ins
        self._inspect_all = inspect_all
        self._tunnelled = tunnelled
        self._connections = Allowance(MAX_CONNECTIONS, "connections from one machine")
        self._other_ports = OtherPorts(users, tunnels, log, self._connections)
        self._serving = Tasks()
        self._turns: defaultdict[str, Turns] = defaultdict(Turns)

    async def serve(self, machine: Machine, request: Connect, stream: Stream) -> None:
        is_https = request.port == HTTPS_PORT
        serving = self._serve(machine, stream) if is_https else self._other_ports.serve(machine, request, stream)
        work = self._serving.spawn(serving)

        async def finished() -> None:
            await asyncio.wait([work])

        try:
            # After a half-close, a stream that the guest has closed may still hold bytes for the upstream.
            await (first_of(finished(), stream.closed()) if is_https else finished())
        finally:
            work.cancel()

    async def close(self) -> None:
        """End every connection, so that each is metered and logged before the database closes."""
        await self._serving.close()

    async def _serve(self, machine: Machine, stream: Stream) -> None:
        reader = HelloReader()
        with contextlib.suppress(RoostError, TimeoutError):
            try:
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    while not (hello := reader.feed(data := await stream.read())):
                        if not data:
                            return
            except HelloError as error:
                self._log_refusal(machine, "", error)
                await stream.write(f"HTTP/1.1 400 {error}\r\nConnection: close\r\n\r\n{error}\n".encode())
            else:
                await self._route(machine, stream, hello.server_name, bytes(reader.received))

    async def _route(self, machine: Machine, stream: Stream, name: str | None, received: bytes) -> None:
        host, carries_login = CAPTURE_ADDRESS, False
        async with contextlib.AsyncExitStack() as held:
            try:
                host = _destination(name)
                carries_login = await self._sign_ins.covers(machine.user_id, host)
                await held.enter_async_context(self._users.while_active(machine.user_id))
                held.enter_context(self._connections.take(machine.id))
                if carries_login:
                    await self._sign_ins.require_unread(machine.user_id, [host])
                    await self._gate.admit(machine.user_id, host)
                inspected = not carries_login and await self._must_inspect(machine.user_id, host)
                if not inspected:
                    outside = held.enter_context(await self._tunnels.open(machine.user_id, host))
            except RoostError as error:
                self._log_refusal(machine, host, error)
                if not carries_login:  # To explain is to read the request.
                    await self._explain(machine, stream, host, received, error)
                return
            if inspected:
                await self._inspect(machine, stream, host, received)
                return
            with self._log.entry(machine.user_id, host, machine.id, "tunnelled") as entry:
                entry.sent_bytes = len(received)
                await outside.write(received)
                await self._tunnels.carry(machine.user_id, stream, outside, entry, machine.touch)

    async def _must_inspect(self, user_id: str, host: str) -> bool:
        """Raises if the host would be tunnelled, and the policy refuses it."""
        if self._inspect_all or await self._gets_secret(user_id, host):
            return True
        await self._gate.admit(user_id, host)
        return await self._could_lead_elsewhere(user_id, host)

    async def _gets_secret(self, user_id: str, host: str) -> bool:
        return is_model_host(host) or bool(secrets_for(await self._secrets.of(user_id), host))

    async def _could_lead_elsewhere(self, user_id: str, host: str) -> bool:
        """In a tunnel to an allowed content network, a program could name any other site on it in `Host`."""
        return await self._gate.is_confined(user_id) and not matches_any(self._tunnelled, host)

    async def _inspect(self, machine: Machine, stream: Stream, host: str, received: bytes) -> None:
        try:
            channel = await self._accept(machine, stream, host, received, http2=True)
        except RoostError as error:
            if not isinstance(error, LinkLostError):
                self._log_refusal(machine, host, error)
            return
        await _serve_http(channel, functools.partial(self._inspector.serve, machine, host))

    async def _explain(self, machine: Machine, stream: Stream, host: str, received: bytes, error: RoostError) -> None:
        """Stand in for the host just long enough to say why not. Only HTTP/1.1 has a status line to say it in."""

        async def answer(exchange: Exchange) -> None:
            await refuse(exchange, host, error, closing=True)

        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await _serve_http(await self._accept(machine, stream, host, received, http2=False), answer)

    async def _accept(self, machine: Machine, stream: Stream, host: str, received: bytes, *, http2: bool) -> TlsChannel:
        turns = self._turns[machine.id]
        await turns.take()
        channel = TlsChannel(stream, self._authority.context(host, http2=http2), received, turns)
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await channel.accept()
        return channel

    def _log_refusal(self, machine: Machine, host: str, error: RoostError) -> None:
        with self._log.entry(machine.user_id, host, machine.id, "refused") as entry:
            note_failure(entry, error)


async def _serve_http(channel: TlsChannel, handler: Handler) -> None:
    await (serve_http2 if channel.is_http2 else serve_http1)(channel, handler)
    await channel.say_goodbye()


def _destination(name: str | None) -> str:
    if name is None or is_address(name):
        raise ForbiddenError(
            "roost refused a connection with no server name (SNI). Use a host's name, not its address."
        )
    return parse_host(name)
