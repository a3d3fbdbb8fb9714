"""The providers on a loopback port, for the host's own code: metered and screened as it is for a machine."""

import asyncio
import contextlib
import hmac

import msgspec

from roost_server.accounts.active import ActiveUsers
from roost_server.egress.injection import MODEL_HOST
from roost_server.egress.log import HOST_SOURCE, EgressLog
from roost_server.egress.refusals import answering, check_request, refuse
from roost_server.egress.wire.channel import SocketChannel
from roost_server.egress.wire.exchange import Exchange
from roost_server.egress.wire.http1 import serve_http1
from roost_server.inference.keys import credential, new_token, sort_keys
from roost_server.inference.relay import InferenceRelay
from roost_vm.errors import RoostError, UnauthorizedError
from roost_vm.link.messages.providers import BUILT_IN, provider_host
from roost_vm.tasks import Tasks


class ModelEndpoint(msgspec.Struct, frozen=True):
    """Where paths that begin with `/v1/` reach one provider, for one user. It lasts as long as the server's process."""

    base_url: str
    api_key: str


class LoopbackModel:
    def __init__(self, inference: InferenceRelay, users: ActiveUsers, log: EgressLog) -> None:
        self._inference = inference
        self._users = users
        self._log = log
        self._tokens: dict[tuple[str, str], str] = {}
        """By user and provider."""
        self._tasks = Tasks()
        self._server: asyncio.Server | None = None
        self._starting = asyncio.Lock()

    async def endpoint(self, user_id: str, provider: str = BUILT_IN) -> ModelEndpoint:
        async with self._starting:
            self._server = self._server or await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        return ModelEndpoint(f"http://127.0.0.1:{port}", self._tokens.setdefault((user_id, provider), new_token()))

    def forget(self, user_id: str) -> None:
        self._tokens = {key: token for key, token in self._tokens.items() if key[0] != user_id}

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self._tasks.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.spawn(self._serve(SocketChannel(reader, writer)))

    async def _serve(self, channel: SocketChannel) -> None:
        with contextlib.suppress(RoostError), channel:
            await serve_http1(channel, self._handle)

    async def _handle(self, exchange: Exchange) -> None:
        tokens, _ = sort_keys(exchange.headers)
        offered = credential(tokens[0][1]) if tokens else b""
        found = next((key for key, token in self._tokens.items() if hmac.compare_digest(token.encode(), offered)), None)
        if found is None:
            await refuse(exchange, MODEL_HOST, UnauthorizedError("The token is not valid."), closing=True)
            return
        user_id, provider = found
        host = MODEL_HOST if provider == BUILT_IN else provider_host(provider)
        with self._log.entry(user_id, host, HOST_SOURCE, "inspected") as entry:
            async with answering(exchange, entry), self._users.while_active(user_id):
                check_request(exchange)
                entry.method = exchange.method
                await self._inference.serve(user_id, provider, exchange, entry)
