"""Where the gateway listens, and the names it answers to."""

import ipaddress
import re
import socket
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import force_setattr
from yarl import URL

DEFAULT_LISTEN = "127.0.0.1:7700"
HTTPS_PORT = 443


class GatewaySettings(msgspec.Struct, frozen=True):
    listen: str = DEFAULT_LISTEN
    """HOST:PORT of the gateway. With `domain`, the default is port 443 of every address."""
    public_url: str | None = None
    """The address that phones use, such as `https://roost.example.com`."""
    domain: str | None = None
    """Serve HTTPS at this name, with certificates obtained by ACME unless `tls_cert` is set."""
    tailscale: bool = False
    """Serve HTTPS on this host's tailnet, through `tailscale serve`."""
    tls_cert: Path | None = None
    """Serve HTTPS with the certificate chain in this file, which is read again when it changes."""
    tls_key: Path | None = None
    """The key of `tls_cert`, if it is in a file of its own."""
    allowed_hosts: list[str] = []
    """More host names to answer to."""
    trusted_proxies: list[str] = []
    """Addresses or networks whose `X-Forwarded-For` and `X-Forwarded-Proto` are believed."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages that are logged."""
    log_format: Literal["text", "json"] = "text"
    """`json` writes one object a line."""

    def __post_init__(self) -> None:
        split_address("listen", self.listen)
        if self.public_url is not None:
            _check_public_url(self.public_url)
        for proxy in self.trusted_proxies:
            try:
                ipaddress.ip_network(proxy, strict=False)
            except ValueError:
                raise ValueError(f"The setting trusted_proxies has {proxy!r}, not an address or a network.") from None
        if self.tls_key and not self.tls_cert:
            raise ValueError("The setting tls_key needs tls_cert, the certificate that the key belongs to.")
        if (self.domain or self.tls_cert or self.tailscale) and (self.public_url or "").lower().startswith("http:"):
            raise ValueError(f"roost is to serve HTTPS, so public_url must start with https, not {self.public_url!r}.")
        if self.tailscale:
            self._settle_tailscale()
        if self.domain:
            self._settle_domain(_host_name(self.domain))

    def _settle_tailscale(self) -> None:
        if self.domain or self.tls_cert:
            raise ValueError("Tailscale brings its own name and certificate: use tailscale without domain or tls_cert.")
        if split_address("listen", self.listen)[0] not in ("127.0.0.1", "localhost", "0.0.0.0", "::"):
            raise ValueError(f"Tailscale passes requests to 127.0.0.1, so listen cannot be {self.listen!r}.")
        force_setattr(self, "trusted_proxies", [*self.trusted_proxies, "127.0.0.1"])

    def _settle_domain(self, domain: str) -> None:
        force_setattr(self, "domain", domain)
        if self.listen == DEFAULT_LISTEN:
            force_setattr(self, "listen", f"{'[::]' if socket.has_dualstack_ipv6() else ''}:{HTTPS_PORT}")
        if self.public_url is None:
            port = split_address("listen", self.listen)[1]
            force_setattr(self, "public_url", f"https://{domain}" + ("" if port in (0, HTTPS_PORT) else f":{port}"))
        elif _host_name(urlsplit(self.public_url).hostname or "") != domain:
            raise ValueError(f"The settings domain ({domain}) and public_url ({self.public_url}) name different hosts.")


def _host_name(text: str) -> str:
    """A name as DNS and certificates spell it. A pasted https:// address is taken for its host."""
    try:
        name = URL.build(host=text.strip().lower().removeprefix("https://").rstrip("/.")).raw_host or ""
    except ValueError:
        name = ""
    if not re.fullmatch(r"([a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]*", name):
        raise ValueError(f"The setting domain must be a host name such as roost.example.com, not {text!r}.")
    return name


def split_address(setting: str, text: str) -> tuple[str, int]:
    """Read HOST:PORT, [IPv6]:PORT or :PORT (every address), or raise `ValueError` naming the setting."""
    host, colon, port = text.strip().rpartition(":")
    if not colon or "/" in host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError(f"The setting {setting} must be HOST:PORT, such as 127.0.0.1:7700, not {text!r}.")
    return host.strip("[]") or "0.0.0.0", int(port)


def _check_public_url(text: str) -> None:
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.path in ("", "/")
    except ValueError:
        valid = False
    if not valid or url.query or url.fragment or url.username:
        raise ValueError(f"The setting public_url must be like https://roost.example.com, with no path, not {text!r}.")
