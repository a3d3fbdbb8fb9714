"""Resolves a name once, classifies what came back, and dials that very address, itself or by the network's proxy."""

import asyncio
import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from http import HTTPStatus
from ipaddress import ip_address

import aiohappyeyeballs

from roost_server.egress.addresses import Address, classify, family_of, is_on_this_host
from roost_server.egress.names import (
    NamedUpstream,
    is_address,
    matches,
)
from roost_server.egress.outer_proxy import OuterProxy, ProxyRefusalError
from roost_vm.errors import ForbiddenError, RoostError, UnavailableError

DIAL_SECONDS = 20
NEXT_ADDRESS_SECONDS = 0.25
KEEPALIVE_SECONDS = 60
MAX_ADDRESSES = 8
RESOLVER_THREADS = 8
"""For each user."""
PUBLIC_NAME = "example.com"
"""Where this does not resolve, only the network's proxy knows the outside's names."""
INNER_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".intranet", ".corp", ".lan", ".home", ".arpa")

Resolve = Callable[[str, str], Awaitable[Sequence[Address]]]
"""Takes the user who asks, and the name."""
Connect = Callable[[Sequence[Address], int], Awaitable[socket.socket]]


class SystemResolver:
    """The system's resolver, on threads for each user: a look-up cannot be cancelled, so a slow one keeps its own."""

    def __init__(self) -> None:
        self._threads: defaultdict[str, Executor] = defaultdict(
            lambda: ThreadPoolExecutor(RESOLVER_THREADS, "resolver")
        )

    async def __call__(self, user_id: str, host: str) -> Sequence[Address]:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(
            self._threads[user_id], socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM
        )
        return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)


async def connect_to_first(addresses: Sequence[Address], port: int) -> socket.socket:
    """Race the addresses, so that a broken IPv6 route costs a moment and not a timeout."""
    candidates = [
        (family_of(each), socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(each), port)) for each in addresses
    ]
    connection = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE_SECONDS)
    return connection


class Dialer:
    def __init__(
        self,
        resolve: Resolve,
        connect: Connect = connect_to_first,
        *,
        upstreams: Sequence[NamedUpstream] = (),
        named_only: bool = False,
        own_hosts: Sequence[str] = (),
        is_local: Callable[[Address], bool] = is_on_this_host,
        proxy: OuterProxy | None = None,
    ) -> None:
        """`own_hosts` are the server's public names and addresses, which behind NAT are on no interface."""
        self._resolve = resolve
        self._connect = connect
        self._upstreams = sorted(upstreams, key=lambda each: (each.pattern.startswith("*"), -len(each.pattern)))
        self._named_only = named_only
        self._own_hosts = own_hosts
        self._is_local = is_local
        self._proxy = proxy

    async def dial(self, user_id: str, host: str, port: int, *, trusted: bool = False) -> socket.socket:
        """Connect to a parsed host. `trusted` is for a host that the operator chose, which may have any address."""
        try:
            async with asyncio.timeout(DIAL_SECONDS):
                return await self._reach(user_id, *self._locate(host, port, trusted))
        except TimeoutError:
            raise UnavailableError(f"roost could not reach {host}: no answer in {DIAL_SECONDS} seconds.") from None
        except socket.gaierror:
            raise UnavailableError(f"roost could not reach {host}: the name does not resolve.") from None
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "every address failed"
            raise UnavailableError(f"roost could not reach {host}: {cause}.") from None

    def _locate(self, host: str, port: int, trusted: bool) -> tuple[str, int, bool]:
        """The host and port to reach, and whether the operator chose them."""
        for upstream in self._upstreams:
            if upstream.port == port and matches(upstream.pattern, host):
                return upstream.target or host, upstream.target_port, True
        if self._named_only and not (trusted and (is_address(host) or host == "localhost")):
            raise refusal(host, "this server reaches only the upstreams that its operator named.")
        if not trusted and host in self._own_hosts:
            raise refusal(host, "it is this server's own name.")
        return host, port, trusted

    async def _reach(self, user_id: str, host: str, port: int, trusted: bool) -> socket.socket:
        proxy = self._proxy if self._proxy and self._proxy.serves(host, port) else None
        try:
            addresses = await self._addresses(user_id, host)
        except socket.gaierror:
            if proxy and (trusted or await self._is_for_the_proxy_to_resolve(user_id, host)):
                return await self._tunnel(proxy, user_id, host, host, port)
            raise
        kinds = [self._kind(address) for address in addresses]
        public = [address for address, kind in zip(addresses, kinds, strict=True) if kind is None]
        if not (public or trusted):
            raise refusal(host, f"its address is {kinds[0]}. The server's operator can name it as an upstream.")
        if not (proxy and public):
            return await self._connect(addresses if trusted else public, port)
        if not trusted:
            # Given the name, the proxy would resolve it again, and might be told a private address.
            try:
                return await self._tunnel(proxy, user_id, host, str(min(public, key=lambda each: each.version)), port)
            except ProxyRefusalError as error:
                if error.answer != HTTPStatus.FORBIDDEN:  # That is what a proxy says that goes by a list of names.
                    raise
        return await self._tunnel(proxy, user_id, host, host, port)

    async def _is_for_the_proxy_to_resolve(self, user_id: str, host: str) -> bool:
        """Where public names do resolve, one that does not may be hiding a private address from this host."""
        if "." not in host or host.endswith(INNER_ENDINGS):
            return False
        try:
            await self._addresses(user_id, PUBLIC_NAME)
        except socket.gaierror:
            return True
        return False

    async def _tunnel(self, proxy: OuterProxy, user_id: str, host: str, target: str, port: int) -> socket.socket:
        try:
            connection = await self._connect(await self._addresses(user_id, proxy.url.host or ""), proxy.url.port or 0)
        except OSError:
            raise UnavailableError(f"roost could not reach {host}: the proxy in HTTPS_PROXY does not answer.") from None
        try:
            await proxy.tunnel(connection, host, target, port)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _addresses(self, user_id: str, host: str) -> Sequence[Address]:
        addresses = [ip_address(host)] if is_address(host) else await self._resolve(user_id, host)
        if not addresses:
            raise socket.gaierror
        return addresses[:MAX_ADDRESSES]

    def _kind(self, address: Address) -> str | None:
        if kind := classify(address):
            return kind
        return "this server's own" if str(address) in self._own_hosts or self._is_local(address) else None


def refusal(host: str, reason: str) -> RoostError:
    return ForbiddenError(f"roost refused {host}: {reason}")
