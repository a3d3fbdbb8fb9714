"""A lease's only way out: a SOCKS5 proxy that dials through the user's egress policy, and sees each request."""

import asyncio
import contextlib
import functools
import ipaddress
import itertools
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import h11

from roost_server.browser.engine.confinement import PROXY_PORT
from roost_server.browser.engine.holds import HeldRequests
from roost_server.browser.engine.relay import RequestRelay
from roost_server.egress.names import parse_host
from roost_server.egress.upstream import CONNECT_SECONDS, upstream_errors
from roost_server.egress.wire.channel import BrokenError, Channel, SocketChannel, TlsChannel, Turns
from roost_server.proxy.authority import CertificateAuthority
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks

MAX_CONNECTIONS = 256
MAX_REFUSALS = 8
GREETING_SECONDS = 30

_NO_LOGIN = b"\x05\x00"
_CONNECT = b"\x05\x01\x00"
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_REFUSED = b"\x05\x02\x00\x01" + bytes(6)
_NAME = 3
_TLS_HANDSHAKE = b"\x16"
_ADDRESS_BYTES = {1: 4, 4: 16}

Dial = Callable[[str, int], Awaitable[socket.socket]]


class BrowserTls:
    """Both ends of the proxy. Only this server's browsers trust the authority, whose key is never stored."""

    def __init__(self, extra_pem: str) -> None:
        self.authority = CertificateAuthority(CertificateAuthority.create())
        self._extra_pem = extra_pem

    @functools.cached_property
    def to_sites(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._extra_pem:
            context.load_verify_locations(cadata=self._extra_pem)
        return context


class SharedListener:
    """Shares a browser's one listener among its leases' proxies, by the loopback address that was dialled."""

    def __init__(self) -> None:
        self._proxies: dict[str, BrowserProxy] = {}
        self._addresses = itertools.count(int(ipaddress.ip_address("127.1.0.1")))

    @contextlib.contextmanager
    def line(self, proxy: "BrowserProxy") -> Iterator[str]:
        """Gives the proxy's URL, as Chromium takes it."""
        self._proxies[address := str(ipaddress.ip_address(next(self._addresses)))] = proxy
        try:
            yield f"socks5://{address}:{PROXY_PORT}"
        finally:
            del self._proxies[address]

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if (own := writer.get_extra_info("sockname")) and (proxy := self._proxies.get(own[0])):
            proxy.accept(reader, writer)
        else:
            writer.close()


class BrowserProxy:
    def __init__(self, dial: Dial, tls: BrowserTls, holds: HeldRequests) -> None:
        self._dial = dial
        self._tls = tls
        self._holds = holds
        self._refusals: dict[str, None] = {}
        self._turns = Turns()
        self._tasks = Tasks()

    async def close(self) -> None:
        """Cut every connection."""
        await self._tasks.close()

    def take_refusals(self) -> list[str]:
        """Why connections failed since the last call. Chromium itself says only that the proxy refused."""
        refusals, self._refusals = self._refusals, {}
        return list(refusals)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._tasks) >= MAX_CONNECTIONS:
            self._note(f"The limit of {MAX_CONNECTIONS} connections for a lease is reached.")
            writer.close()
        else:
            self._tasks.spawn(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        dialled: list[socket.socket] = []
        quietly = contextlib.suppress(OSError, EOFError, BrokenError, h11.RemoteProtocolError)
        with quietly, SocketChannel(reader, writer) as inside:
            try:
                async with asyncio.timeout(GREETING_SECONDS):
                    await reader.readexactly((await reader.readexactly(2))[1])
                    await inside.write(_NO_LOGIN)
                    host, port = await _destination(reader)
                dialled.append(await self._dial(host, port))
            except RoostError as error:
                self._note(str(error))
                await inside.write(_REFUSED)
                return
            try:
                await inside.write(_GRANTED)
                await self._relay(inside, parse_host(host), port, dialled)
            finally:
                for unused in dialled:
                    unused.close()

    async def _relay(self, inside: Channel, host: str, port: int, dialled: list[socket.socket]) -> None:
        @contextlib.asynccontextmanager
        async def connect() -> AsyncIterator[Channel]:
            tls, name = (self._tls.to_sites, host) if is_tls else (None, None)
            try:
                connection = dialled.pop() if dialled else await self._dial(host, port)
                with upstream_errors(host):
                    async with asyncio.timeout(CONNECT_SECONDS):
                        reader, writer = await asyncio.open_connection(sock=connection, ssl=tls, server_hostname=name)
            except RoostError as error:
                self._note(str(error))
                raise BrokenError(str(error)) from None
            try:
                yield SocketChannel(reader, writer)
            finally:
                writer.transport.abort()

        received = await inside.read()
        if is_tls := received.startswith(_TLS_HANDSHAKE):
            inside = TlsChannel(inside, self._tls.authority.context(host, http2=False), received, self._turns)
            await inside.accept()
        scheme, usual_port = ("https", 443) if is_tls else ("http", 80)
        origin = f"{scheme}://{host}" + ("" if port == usual_port else f":{port}")
        await RequestRelay(inside, b"" if is_tls else received, host, origin, self._holds).run(connect)

    def _note(self, refusal: str) -> None:
        self._refusals[refusal] = None
        if len(self._refusals) > MAX_REFUSALS:
            del self._refusals[next(iter(self._refusals))]


async def _destination(reader: asyncio.StreamReader) -> tuple[str, int]:
    command, (kind,) = await reader.readexactly(3), await reader.readexactly(1)
    if command != _CONNECT or kind not in (_NAME, *_ADDRESS_BYTES):
        raise RoostError("The browser may only make TCP connections.")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("latin-1")
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2), "big")
