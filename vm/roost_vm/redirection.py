"""Sets up a machine's network namespace, so that TCP to any name's address arrives at one listener of the guest's.

It runs before the guest does, and where there is no `ip` or `nft`, so it speaks netlink with the standard library.
`nft list table ip roost` shows the result. The numbers are those of linux/rtnetlink.h and linux/netfilter/nf_tables.h.
"""

import contextlib
import fcntl
import os
import socket
import struct

CAPTURE_ADDRESS = "192.0.2.1"
"""Where the guest's name server and its listeners are."""
CAPTURE_PORT = 1
"""Redirected connections arrive here. Nothing else uses it, so every usual port stays free for the user."""
HTTPS_PORT = 443
FIRST_ADDRESS, LAST_ADDRESS, PREFIX_BITS = "198.18.0.0", "198.19.255.255", 15
"""The addresses that names resolve to."""

NETLINK_NETFILTER = 12
_SET_FLAGS, _SET_ADDRESS, _UP = 0x8914, 0x8916, 0x1
_ORIGINAL_DESTINATION = 80
_REQUEST, _ACKNOWLEDGE, _CREATE, _APPEND = 0x1, 0x4, 0x400, 0x800
_NEW_ROUTE, _MAIN_TABLE, _STATIC, _ON_LINK, _UNICAST = 24, 254, 4, 253, 1
_BEGIN_BATCH, _END_BATCH, _NFTABLES = 16, 17, 10
_NEW_TABLE, _NEW_CHAIN, _NEW_RULE = 0, 3, 6
_HOOKS = {b"prerouting\0": 0, b"output\0": 3}
"""Containers' connections come by the first, and the machine's own by the second."""
_PRIORITY = -110
"""Ahead of Docker's rules for published ports."""
_TABLE, _OWNED = b"roost\0", 0x2
_IP_HEADER, _TCP_HEADER = 1, 2
_EQUAL, _AT_MOST, _AT_LEAST = 0, 3, 5


def prepare_network(*, owned: bool = False) -> None:
    """Takes CAP_NET_ADMIN. Where the kernel offers no nftables, nothing is redirected, and `is_redirected` says so.

    Rules that are `owned` end with this process, and until then a firewall's `flush ruleset` passes them by.
    """
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        address = struct.pack("16sH2x4s16x", b"lo:roost", socket.AF_INET, socket.inet_aton(CAPTURE_ADDRESS))
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        fcntl.ioctl(control, _SET_ADDRESS, address)
    if not is_redirected():
        with contextlib.suppress(OSError):
            _add_rules(owned)
            _add_route()  # last, since it is the sign that the rules are there


def is_prepared() -> bool:
    return _source_for(CAPTURE_ADDRESS) == CAPTURE_ADDRESS


def is_redirected() -> bool:
    return _source_for(FIRST_ADDRESS) == CAPTURE_ADDRESS


def original_destination(connection: socket.socket) -> tuple[str, int]:
    """The address and port that the program behind a redirected connection asked for."""
    port, address = struct.unpack("!2xH4s8x", connection.getsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 16))
    return socket.inet_ntoa(address), port


def _source_for(address: str) -> str | None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, CAPTURE_PORT))  # This chooses a route, and sends nothing.
        return str(probe.getsockname()[0])
    return None


def _add_route() -> None:
    route = struct.pack("8BI", socket.AF_INET, PREFIX_BITS, 0, 0, _MAIN_TABLE, _STATIC, _ON_LINK, _UNICAST, 0)
    destination, source = socket.inet_aton(FIRST_ADDRESS), socket.inet_aton(CAPTURE_ADDRESS)
    route += _attributes({1: destination, 4: struct.pack("I", socket.if_nametoindex("lo")), 7: source})
    _send(socket.NETLINK_ROUTE, _message(_NEW_ROUTE, _ACKNOWLEDGE | _CREATE, route), answers=1)


def _add_rules(owned: bool) -> None:
    tcp = _load(_IP_HEADER, 9, 1) + _compare(_EQUAL, bytes([socket.IPPROTO_TCP])) + _load(_IP_HEADER, 16, 4)
    to_names = _compare(_AT_LEAST, socket.inet_aton(FIRST_ADDRESS)) + _compare(_AT_MOST, socket.inet_aton(LAST_ADDRESS))
    # For a program that was given the captured address by hand, as in /etc/hosts.
    to_https = _compare(_EQUAL, socket.inet_aton(CAPTURE_ADDRESS))
    to_https += _load(_TCP_HEADER, 2, 2) + _compare(_EQUAL, HTTPS_PORT.to_bytes(2))
    redirect = _expression("immediate", {1: 1, 2: _attributes({1: socket.inet_aton(CAPTURE_ADDRESS)})})
    redirect += _expression("immediate", {1: 2, 2: _attributes({1: CAPTURE_PORT.to_bytes(2)})})
    redirect += _expression("nat", {1: 1, 2: socket.AF_INET, 3: 1, 5: 2})  # DNAT, to registers 1 and 2

    changes = [_change(_NEW_TABLE, {1: _TABLE, 2: _OWNED if owned else 0})]
    for chain, hook in _HOOKS.items():
        changes.append(_change(_NEW_CHAIN, {1: _TABLE, 3: chain, 4: _attributes({1: hook, 2: _PRIORITY}), 7: b"nat\0"}))
        changes += [_change(_NEW_RULE, {1: _TABLE, 2: chain, 4: tcp + to + redirect}) for to in (to_names, to_https)]
    begin, end = (_message(kind, 0, struct.pack("!2xH", _NFTABLES)) for kind in (_BEGIN_BATCH, _END_BATCH))
    _send(NETLINK_NETFILTER, b"".join([begin, *changes, end]), answers=len(changes), keep_open=owned)


def _load(header: int, offset: int, length: int) -> bytes:
    """Put a field of the packet in register 1."""
    return _expression("payload", {1: 1, 2: header, 3: offset, 4: length})


def _compare(operator: int, value: bytes) -> bytes:
    """Go on with the rule only if register 1 compares so."""
    return _expression("cmp", {1: 1, 2: operator, 3: _attributes({1: value})})


def _expression(name: str, fields: dict[int, int | bytes]) -> bytes:
    return _attributes({1: _attributes({1: name.encode() + b"\0", 2: _attributes(fields)})})


def _change(kind: int, fields: dict[int, int | bytes]) -> bytes:
    flags = _ACKNOWLEDGE | _CREATE | (_APPEND if kind == _NEW_RULE else 0)
    return _message(_NFTABLES << 8 | kind, flags, struct.pack("B3x", socket.AF_INET) + _attributes(fields))


def _attributes(fields: dict[int, int | bytes]) -> bytes:
    """A number is written as nftables wants it."""
    packed = b""
    for kind, field in fields.items():
        value = struct.pack("!i", field) if isinstance(field, int) else field
        packed += struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
    return packed


def _message(kind: int, flags: int, body: bytes) -> bytes:
    return struct.pack("IHH8x", 16 + len(body), kind, _REQUEST | flags) + body


def _send(protocol: int, messages: bytes, answers: int, keep_open: bool = False) -> None:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol) as kernel:
        kernel.send(messages)  # The kernel has answered by the time that this returns.
        for _ in range(answers):
            if error := -struct.unpack_from("16xi", kernel.recv(4096))[0]:
                raise OSError(error, os.strerror(error))
        if keep_open:
            kernel.detach()
