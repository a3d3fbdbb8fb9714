"""Carries the SDK's HTTP requests over an egress session, with the user's token."""

from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
import httpx2
from yarl import URL

from roost_server.egress.upstream import upstream_errors
from roost_server.tools.mcp.oauth import read_challenge, read_scopes
from roost_server.tools.mcp.records import ScopeNeededError, SignInNeededError
from roost_vm.errors import RoostError, TooLargeError

MAX_RESPONSE_BYTES = 16 * 1024 * 1024
_SET_BY_AIOHTTP = ("host", "connection", "content-length", "content-encoding", "accept-encoding", "transfer-encoding")

Token = Callable[[str | None], Awaitable[str]]
"""Gives the bearer token, or nothing. Given the one that was just refused, it gives another or raises."""


class EgressTransport(httpx2.AsyncBaseTransport):
    def __init__(self, session: aiohttp.ClientSession, token: Token) -> None:
        self.failure: RoostError | None = None
        """The SDK does not pass on why a request failed."""
        self._session = session
        self._token = token

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # A stream of notifications, which nothing here would read.
        try:
            response = await self._send(request, token := await self._token(None))
            if response.status == 401 and read_challenge(response).get("error") != "insufficient_scope":
                response.close()
                response = await self._send(request, await self._token(token))
            challenge = read_challenge(response)
            if response.status in (401, 403) and challenge.get("error") == "insufficient_scope":
                response.close()
                raise ScopeNeededError(read_scopes(challenge.get("scope", "")))
            if response.status == 401:
                response.close()
                raise SignInNeededError
        except RoostError as error:
            raise self.failed(error) from None
        headers = [pair for pair in response.raw_headers if pair[0].decode("latin-1").lower() not in _SET_BY_AIOHTTP]
        return httpx2.Response(response.status, headers=headers, stream=_Body(self, response))

    def failed(self, error: RoostError) -> httpx2.RequestError:
        self.failure = error
        return httpx2.ReadError(str(error))

    async def _send(self, request: httpx2.Request, token: str) -> aiohttp.ClientResponse:
        url, body = URL(str(request.url), encoded=True), await request.aread()
        headers = {name: value for name, value in request.headers.items() if name not in _SET_BY_AIOHTTP}
        headers |= {"authorization": f"Bearer {token}"} if token else {}
        with upstream_errors(url.host or ""):
            return await self._session.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, transport: EgressTransport, response: aiohttp.ClientResponse) -> None:
        self._transport = transport
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            with upstream_errors(self._response.url.host or ""):
                async for chunk in self._response.content.iter_any():
                    if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                        raise TooLargeError(f"The server's answer is over the limit of {MAX_RESPONSE_BYTES >> 20} MiB.")
                    yield chunk
        except RoostError as error:
            raise self._transport.failed(error) from None

    async def aclose(self) -> None:
        self._response.release()
