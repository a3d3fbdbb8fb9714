"""Tells public addresses from those that a user must not reach."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_network

Address = IPv4Address | IPv6Address

# Written out, since `is_global` differs between Python releases and passes the IPv4-wrapping ranges.
_RANGES = {
    "loopback": ("127.0.0.0/8", "::1/128"),
    "unspecified": ("0.0.0.0/8", "::/128"),
    "private": ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10"),
    # The last is Azure's host agent, which is link-local in all but number.
    "link-local": ("169.254.0.0/16", "fe80::/10", "168.63.129.16/32"),
    "shared": ("100.64.0.0/10",),
    "IPv4-wrapping": ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/32", "2001::/32", "2002::/16"),
    "multicast": ("224.0.0.0/4", "ff00::/8"),
    "reserved": (
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
        *("240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20"),
    ),
}
_NETWORKS = tuple((ip_network(text), kind) for kind, texts in _RANGES.items() for text in texts)
_GLOBAL_IPV6 = ip_network("2000::/3")
_ISATAP_MARKS = (b"\x00\x00\x5e\xfe", b"\x02\x00\x5e\xfe")


def classify(address: Address) -> str | None:
    """Name the kind of an address that is not public, or return None for a public one."""
    for network, kind in _NETWORKS:
        if address in network:
            return kind
    if address.version == 4:
        return None
    if address not in _GLOBAL_IPV6:
        return "reserved"
    return "IPv4-wrapping" if address.packed[8:12] in _ISATAP_MARKS else None


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def is_on_this_host(address: Address) -> bool:
    """Whether one of this host's interfaces has the address now. Only those can be bound; nothing is sent."""
    try:
        with socket.socket(family_of(address), socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
            # Where `ip_nonlocal_bind` lets anything be bound, choosing a route still needs a local source.
            probe.connect((str(address), 9))
    except OSError:
        return False
    return True
