"""Whether a phone could use an address, and the shortest fix if not."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

HTTPS_FIX = "start with `roost up --tailscale`, or with `roost up --domain NAME` if this host has a public name"


class Reach(NamedTuple):
    reachable: bool
    advice: str | None


def phone_reach(url: str) -> Reach:
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return Reach(False, f"A phone cannot reach this address. To let one, {HTTPS_FIX}.")
    if parts.scheme != "https":
        return Reach(
            True,
            f"Without HTTPS, traffic is readable and a phone cannot install the app or get pushes: {HTTPS_FIX}.",
        )
    return Reach(True, None)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
