"""Serves the requests of a connection whose TLS ends on the host."""

from roost_server.allowance import Allowance
from roost_server.egress.dialer import refusal
from roost_server.egress.gate import Gate
from roost_server.egress.injection import MODEL_HOST, inject, is_model_host, secrets_for
from roost_server.egress.log import EgressLog
from roost_server.egress.names import HTTPS_PORT, parse_authority, parse_host
from roost_server.egress.refusals import answering, check_request
from roost_server.egress.secrets import Secrets
from roost_server.egress.shapes import LogEntry
from roost_server.egress.tunnel import Tunnels
from roost_server.egress.upstream import (
    Upstream,
    relay_response,
    request_body,
)
from roost_server.egress.wire.exchange import Exchange
from roost_server.inference.catalog import DOMAIN_PATH
from roost_server.inference.keys import sort_keys
from roost_server.inference.relay import InferenceRelay
from roost_server.machines.machine import Machine
from roost_server.proxy.tokens import BootTokens
from roost_vm.errors import ForbiddenError, UnauthorizedError
from roost_vm.link.messages.providers import BUILT_IN, provider_at
from roost_vm.tasks import first_of

MAX_OPEN_REQUESTS = 256
_REACHABILITY_PATH = "/api/hello"
"""Claude Code asks for it, with no key, to learn whether it is online."""


class MisdirectedError(ForbiddenError):
    status = 421


class Inspector:
    def __init__(
        self,
        gate: Gate,
        secrets: Secrets,
        tokens: BootTokens,
        inference: InferenceRelay,
        upstream: Upstream,
        tunnels: Tunnels,
        log: EgressLog,
    ) -> None:
        self._gate = gate
        self._secrets = secrets
        self._tokens = tokens
        self._inference = inference
        self._upstream = upstream
        self._tunnels = tunnels
        self._log = log
        self._requests = Allowance(MAX_OPEN_REQUESTS, "inspected requests at once")

    async def serve(self, machine: Machine, host: str, exchange: Exchange) -> None:
        with self._log.entry(machine.user_id, host, machine.id, "inspected") as entry:
            async with answering(exchange, entry):
                check_request(exchange)
                entry.method = exchange.method
                _check_host(exchange, host)
                machine.touch()
                with self._requests.take(machine.user_id):
                    if is_model_host(host):
                        await self._serve_model(machine, host, exchange, entry)
                    else:
                        await self._serve_other(machine, host, exchange, entry)

    async def _serve_model(self, machine: Machine, host: str, exchange: Exchange, entry: LogEntry) -> None:
        if not await self._tokens.may_infer(machine.user_id):
            raise refusal(host, "your agent runs on the host, so this machine has no route to the model.")
        if exchange.path == _REACHABILITY_PATH:
            await exchange.reply(200, [("content-type", "application/json")], b"{}")
            return
        if exchange.path == DOMAIN_PATH:
            await self._inference.serve_domain_info(machine.user_id, exchange)
            return
        tokens, brought = sort_keys(exchange.headers)
        if brought and host == MODEL_HOST:
            # Under a stranger's key the API is a way to send data out, so it is judged like any other host.
            await self._gate.admit(machine.user_id, MODEL_HOST)
            with machine.hold("inference"):
                headers = [header for header in exchange.headers if header not in tokens]
                await self._inference.serve_unchanged(machine.user_id, exchange, headers, entry)
            return
        if not await self._tokens.are_current(machine, tokens):
            raise UnauthorizedError(
                "This request lacks the machine's current token. Use $ANTHROPIC_API_KEY from a new terminal: "
                "it is the token for every provider, and changes at each cold boot."
            )
        with machine.hold("inference"):
            await self._inference.serve(machine.user_id, provider_at(host) or BUILT_IN, exchange, entry)

    async def _serve_other(self, machine: Machine, host: str, exchange: Exchange, entry: LogEntry) -> None:
        await self._gate.admit(machine.user_id, host)
        headers, used = inject(exchange.headers, secrets_for(await self._secrets.of(machine.user_id), host))
        entry.secret = ", ".join(used)
        if exchange.header("upgrade").lower() == "websocket" and not exchange.has_body:
            await self._tunnels.upgrade(machine, exchange, headers, entry)
            return
        body = request_body(exchange, entry, lambda _: machine.touch()) if exchange.has_body else None
        url = f"https://{host}{exchange.target}"

        async def relay() -> None:
            async with await self._upstream.send(machine.user_id, exchange.method, url, headers, body) as response:
                await relay_response(response, exchange, entry, lambda _: machine.touch())

        await first_of(relay(), self._gate.watch(machine.user_id, host))


def _check_host(exchange: Exchange, host: str) -> None:
    """A server that hosts many names would otherwise hand this host's secret to whoever the header names."""
    name, port = parse_authority(exchange.header("host") or host)
    if parse_host(name) != host or port not in (None, HTTPS_PORT):
        raise MisdirectedError(f"roost refused {host}: the request's Host header names another server.")
