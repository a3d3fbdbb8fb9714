"""Who the gateway is and who is calling: its own names and origins, and a client's address behind proxies."""

import contextlib
import fcntl
import ipaddress
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path

from yarl import URL

from roost_server.http.settings import GatewaySettings, split_address

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
SIOCGIFADDR = 0x8915
CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))


class Site:
    def __init__(self, settings: GatewaySettings) -> None:
        self.host, self.port = split_address("listen", settings.listen)
        """`port` is the real one once the gateway listens."""
        self.public_url = URL(settings.public_url).origin() if settings.public_url else None
        self.tls: ssl.SSLContext | None = None
        """Set if the gateway ends TLS itself."""
        self._scheme = "https" if settings.tls_cert else "http"
        self._allowed_hosts = {name.lower() for name in settings.allowed_hosts}
        self.proxies = [ipaddress.ip_network(proxy, strict=False) for proxy in settings.trusted_proxies]

    @property
    def listens_everywhere(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def url(self) -> str:
        """The best address to give to a client."""
        host = (_outward_address() or "127.0.0.1") if self.listens_everywhere else self.host
        return str(self.public_url or URL.build(scheme=self._scheme, host=host, port=self.port))

    def owns(self, host_header: str) -> bool:
        """Refusing other names keeps a foreign page from reaching the gateway by pointing its own name here."""
        url = _parse(f"http://{host_header}")
        name = ((url and url.raw_host) or "").rstrip(".")
        public = self.public_url and self.public_url.raw_host
        if name in (*LOOPBACK_NAMES, self.host.lower(), public) or name in self._allowed_hosts:
            return True
        return self.listens_everywhere and _address(name) is not None

    def accepts_origin(self, origin: str, host_header: str) -> bool:
        """Only the app's own pages may call. The port counts, since previews differ from the app in nothing else."""
        url = _parse(origin)
        if url is None or url.scheme not in ("http", "https"):
            return False
        public = self.public_url
        own = public if public and url.host == public.host else _parse(f"{url.scheme}://{host_header}")
        return own is not None and (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)

    def trusts(self, peer: str) -> bool:
        address = _address(peer)
        return address is not None and any(address in network for network in self.proxies)

    def client_address(self, peer: str, forwarded_for: Iterable[str]) -> str:
        """Walk back through the trusted proxies. What stands before the first other address is the client's word."""
        hops = [hop.strip() for header in forwarded_for for hop in header.split(",")]
        while hops and self.trusts(peer) and _address(hops[-1]):
            peer = hops.pop()
        return peer


def _outward_address() -> str | None:
    """This host's IPv4 address on the interface of its default route, found without sending anything."""
    if any(mark.exists() for mark in CONTAINER_MARKS):
        return None  # A container's own address is of no use outside it.
    with contextlib.suppress(OSError, StopIteration), socket.socket(type=socket.SOCK_DGRAM) as handle:
        routes = (line.split() for line in Path("/proc/net/route").read_text().splitlines())
        interface = next(route[0] for route in routes if route[1] == "00000000")
        return socket.inet_ntoa(fcntl.ioctl(handle, SIOCGIFADDR, interface.encode().ljust(40, b"\0"))[20:24])
    return None


def _parse(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.port and url.user is None and url.path == "/" else None
    except ValueError:
        return None


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
