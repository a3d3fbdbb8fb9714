"""Where the gateway listens, and the names it answers to."""

import ipaddress
from typing import Literal
from urllib.parse import urlsplit

import msgspec


class GatewaySettings(msgspec.Struct, frozen=True):
    listen: str = "127.0.0.1:7700"
    """HOST:PORT of the gateway."""
    public_url: str | None = None
    """The address that phones use, such as `https://roost.example.com`."""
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
