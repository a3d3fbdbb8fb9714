"""The entries of a policy's lists: a pattern of hosts, and perhaps a port. No I/O."""

import re
from collections.abc import Iterable

from roost_server.egress.names import HTTPS_PORT, matches, parse_authority, parse_pattern
from roost_vm.errors import RoostError


def spelled(host: str, port: int) -> str:
    """The allowance for just that, which is also how people are shown it."""
    return host if port == HTTPS_PORT else _joined(host, port)


def parse_allowance(text: str) -> str:
    """With no port it means 443, and so `:443` is left off."""
    pattern, port = _parse(text)
    return spelled(pattern, port or HTTPS_PORT)


def parse_denial(text: str) -> str:
    """With no port it means every port."""
    return _joined(*_parse(text))


def parse_allowances(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parse_allowance(text) for text in texts if text.strip()))


def parse_denials(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(parse_denial(text) for text in texts if text.strip()))


def split(rule: str) -> tuple[str, int | None]:
    """The pattern and the port of a rule that has been parsed."""
    pattern, port = parse_authority(rule) if ":" in rule else (rule, None)
    return pattern.strip("[]"), port


def allows(allowances: Iterable[str], host: str, *ports: int) -> bool:
    """Whether one of them names the host with any of the ports."""
    return any((port or HTTPS_PORT) in ports and matches(pattern, host) for pattern, port in map(split, allowances))


def denials_of(denials: Iterable[str], host: str, port: int) -> list[str]:
    return [rule for rule in denials if (each := split(rule))[1] in (None, port) and matches(each[0], host)]


def _parse(text: str) -> tuple[str, int | None]:
    pattern, port = parse_authority(text.strip())
    if port is None and (written := re.fullmatch(r"(?:\[.*\]|[^:/]+):([^:/]*)", pattern)):
        raise RoostError(f"{written[1][:80]!a} is not a port. Use one number from 1 to 65535, as in example.com:5432.")
    if "/" in pattern:
        raise RoostError(
            f"{pattern[:80]!a} is not a host name. Write it like example.com or example.com:5432, with no scheme."
        )
    return parse_pattern(pattern), port


def _joined(pattern: str, port: int | None) -> str:
    if port is None:
        return pattern
    return f"[{pattern}]:{port}" if ":" in pattern else f"{pattern}:{port}"
