"""HTTP to the outside: aiohttp over the dialer, with certificates always verified."""

import asyncio
import contextlib
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from roost_server.egress.names import parse_host
from roost_server.egress.shapes import LogEntry
from roost_server.egress.trust import Trust
from roost_server.egress.wire.exchange import MAX_HEADER_BYTES, Exchange, Headers, decode_headers
from roost_vm.errors import RoostError, UnavailableError

CONNECT_SECONDS = 30
UPLOAD_CHUNK_BYTES = 256 * 1024
_HOP_BY_HOP = frozenset({
    "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding",
    "upgrade", "http2-settings", "expect", "host", "alt-svc",
})  # fmt: skip

Dial = Callable[[str, int], Awaitable[socket.socket]]


class DialingConnector(aiohttp.BaseConnector):
    """Makes every connection through `dial`, so that aiohttp resolves nothing itself."""

    def __init__(self, dial: Dial, trust: Trust, limit: int = 0) -> None:
        super().__init__(limit=limit)
        self._dial = dial
        self._trust = trust

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: object, timeout: object) -> ResponseHandler:
        host = parse_host(req.url.raw_host or "")
        connection = await self._dial(host, req.url.port or 0)
        tls, name = (self._trust.context, host) if req.is_ssl() else (None, None)
        with upstream_errors(host):
            async with asyncio.timeout(CONNECT_SECONDS):
                _, protocol = await self._loop.create_connection(
                    self._factory, sock=connection, ssl=tls, server_hostname=name
                )
        return protocol


@contextlib.contextmanager
def upstream_errors(host: str) -> Iterator[None]:
    """Turn a failure into a sentence. The cause's own text is left out, since it may quote headers."""
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise UnavailableError(f"roost could not verify the certificate of {host}: {error.verify_message}.") from None
    except ssl.SSLError as error:
        reason = error.reason or "it closed the connection"
        raise UnavailableError(f"roost could not set up TLS with {host} ({reason}).") from None
    except TimeoutError:
        raise UnavailableError(f"roost got no answer from {host} in time.") from None
    except (aiohttp.ClientError, OSError):
        raise UnavailableError(f"{host} broke off the connection or did not speak HTTP.") from None
    except ValueError:
        raise RoostError("The request has a method, path or header that is not valid.") from None


def end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name not in _HOP_BY_HOP]


class Upstream:
    """Sends requests on as they came: no redirects, cookies, decompression or headers of its own.

    Users share no connections, so one who confuses a server about where a request ends cannot get another's answer.
    """

    def __init__(self, dial: Callable[[str, str, int], Awaitable[socket.socket]], trust: Trust) -> None:
        """`dial` takes the user, the host and the port."""
        self._dial = dial
        self._trust = trust
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def send(
        self, user_id: str, method: str, url: str, headers: Headers, body: AsyncIterator[bytes] | None = None
    ) -> aiohttp.ClientResponse:
        """Return the response once its headers have come. Leaving it, as a context manager, cancels the request."""
        address = URL(url, encoded=True)
        with upstream_errors(address.raw_host or ""):
            return await self._session(user_id).request(
                method, address, headers=end_to_end(headers), data=body, allow_redirects=False
            )

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, user_id: str) -> aiohttp.ClientSession:
        if user_id not in self._sessions:
            self._sessions[user_id] = aiohttp.ClientSession(
                connector=DialingConnector(functools.partial(self._dial, user_id), self._trust),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                timeout=aiohttp.ClientTimeout(),  # None: the program chooses how long to wait.
                max_line_size=MAX_HEADER_BYTES,
                max_field_size=MAX_HEADER_BYTES,
            )
        return self._sessions[user_id]


async def request_body(
    exchange: Exchange, entry: LogEntry, observe: Callable[[bytes], object] = len
) -> AsyncIterator[bytes]:
    while data := await exchange.read():
        entry.sent_bytes += len(data)
        observe(data)
        yield data


async def relay_response(
    response: aiohttp.ClientResponse, exchange: Exchange, entry: LogEntry, observe: Callable[[bytes], object] = len
) -> None:
    """Pass each piece on as it arrives."""
    await exchange.respond(response.status, end_to_end(decode_headers(response.raw_headers)), response.reason or "")
    with upstream_errors(entry.host):
        while data := await response.content.readany():
            entry.received_bytes += len(data)
            observe(data)
            await exchange.write(data)
    await exchange.finish()
