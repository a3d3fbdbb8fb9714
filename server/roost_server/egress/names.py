"""Host names and the patterns that match them, each parsed once into one spelling."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable

import idna
import msgspec

from roost_vm.errors import RoostError

HTTPS_PORT = 443
MAX_NAME_CHARACTERS = 253
_LABEL = re.compile(r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def ascii_name(name: str) -> str:
    """As browsers spell it (IDNA 2008), where `ß` is a letter of its own. What cannot be a name stays as it is."""
    if name.isascii():
        return name.lower()
    if len(name) <= MAX_NAME_CHARACTERS:
        with contextlib.suppress(UnicodeError):
            # Not `idna.encode`, which refuses the underscores and symbols that browsers accept.
            labels = idna.uts46_remap(name, std3_rules=False).split(".")
            return ".".join(each if each.isascii() else f"xn--{each.encode('punycode').decode()}" for each in labels)
    return name


def parse_host(text: str) -> str:
    """Return the name in lower-case ASCII with no final dot, or an address in its shortest form."""
    if "%" not in text:
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_address(text.removeprefix("[").removesuffix("]")))
    name = ascii_name(text).removesuffix(".")
    labels = name.split(".")
    # Resolvers read `127.1` and `0x7f000001` as addresses, which would slip past a rule written for the usual form.
    if len(name) > MAX_NAME_CHARACTERS or not all(map(_LABEL.fullmatch, labels)) or _NUMBER.fullmatch(labels[-1]):
        raise RoostError(f"{text[:80]!a} is not a host name. Write it like example.com, with no scheme, port or path.")
    return name


def parse_authority(text: str) -> tuple[str, int | None]:
    """Split `host`, `host:port` or `[v6]:port`, leaving the host as written."""
    match = re.fullmatch(r"(\[[^\]]*\]|[^:]*):([0-9]{1,5})", text)
    if match is None:
        return text, None
    return match[1], checked_port(int(match[2]))


def checked_port(port: int) -> int:
    if not 0 < port < 2**16:
        raise RoostError(f"{port} is not a port. Use a number from 1 to 65535.")
    return port


def parse_pattern(text: str) -> str:
    text = text.strip()
    if text == "*":
        return text
    return "*." + parse_host(text[2:]) if text.startswith("*.") else parse_host(text)


def parse_patterns(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parse_pattern(text) for text in texts if text.strip()))


def matches(pattern: str, host: str) -> bool:
    """`*.example.com` matches every name below example.com, and not example.com itself."""
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def matches_any(patterns: Iterable[str], host: str) -> bool:
    return any(matches(pattern, host) for pattern in patterns)


class NamedUpstream(msgspec.Struct, frozen=True):
    """A host that the operator vouches for, whatever its address."""

    pattern: str
    port: int
    target: str | None
    """The name or address to dial in its place."""
    target_port: int


def parse_upstream(text: str) -> NamedUpstream:
    """Read `HOST[:PORT][=TARGET[:PORT]]`."""
    name, _, destination = text.partition("=")
    pattern, port = parse_authority(name.strip())
    target, target_port = parse_authority(destination.strip())
    port = port or HTTPS_PORT
    return NamedUpstream(parse_pattern(pattern), port, parse_host(target) if target else None, target_port or port)
