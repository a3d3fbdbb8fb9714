"""The sites that a secret is bound to, and which pages and senders belong to them.

A site is `HOST`, `HOST:PORT` or `*.HOST`, and always means HTTPS.
"""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from roost_server.egress.names import (
    HTTPS_PORT,
    ascii_name,
    is_address,
    matches,
    parse_authority,
    parse_host,
    parse_pattern,
)
from roost_vm.errors import RoostError


def parse_site(text: str) -> str:
    """Read a site, or the address of any of its pages. An error does not quote it, since it may hold a login."""
    scheme, _, rest = re.split(r"[?#]", text.strip())[0].partition("://")
    scheme, rest = (scheme, rest) if rest else ("https", scheme)
    try:
        host, port = parse_authority(re.split(r"[/\\]", rest)[0].rpartition("@")[2])
        pattern = parse_pattern(host)
    except RoostError:
        pattern, port = "", None
    if scheme.lower() not in ("http", "https") or "." not in pattern.removeprefix("*."):
        raise RoostError("That is not a site. Write it like example.com, or *.example.com for every name below it.")
    return pattern if port in (None, HTTPS_PORT) else f"{pattern}:{port}"


def bare(host: str) -> str:
    """A host and its `www.` count as one site."""
    return host.removeprefix("www.") if host.count(".") > 1 else host


def covers(sites: Iterable[str], url: str) -> bool:
    """Whether the page at `url`, as the browser spells it, is on one of the sites."""
    try:
        parts = urlsplit(url)
        host, port = parse_host(parts.hostname or ""), parts.port or HTTPS_PORT
    except (RoostError, ValueError):
        return False
    return parts.scheme == "https" and any(
        port == (own_port or HTTPS_PORT) and (matches(pattern, host) or bare(pattern) == bare(host))
        for pattern, own_port in map(parse_authority, sites)
    )


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else f"{parts.scheme}:"


def writes_for(address: str, host: str, senders: Iterable[str]) -> bool:
    """Whether mail from `address` may hold a code for a page on `host`.

    It must come from that host, a name below or above it, or one of the addresses and domains in `senders`.
    """
    address, host = _in_ascii(address), bare(host)
    domain = address.rpartition("@")[2]
    if any(_in_ascii(sender) in (address, domain) for sender in senders):
        return True
    related = domain == host or domain.endswith(f".{host}") or host.endswith(f".{domain}")
    return related and "." in domain and not is_address(host)


def _in_ascii(sender: str) -> str:
    local, at, domain = sender.rpartition("@")
    return local.lower() + at + ascii_name(domain)
