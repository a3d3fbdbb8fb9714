"""Finds, in /proc, the TCP ports that the user's programs listen on."""

import contextlib
import ipaddress
import os
import sys
from collections.abc import Iterator

from roost_vm.guest.ports.published import mapping_of
from roost_vm.link.messages.ports import MAX_PORTS, MAX_PROGRAM_CHARACTERS, ListeningPort

LISTEN = "0A"
REACHABLE = frozenset({"0.0.0.0", "127.0.0.1", "::", "::1"})  # What a connection to "localhost" can arrive at.
INTERPRETERS = ("python", "node", "ruby", "perl", "bun", "deno")


def listening_sockets(table: str) -> Iterator[tuple[int, int]]:
    """The inode and port of each listener in the text of /proc/net/tcp or tcp6 that is reachable as localhost."""
    for row in table.splitlines()[1:]:
        fields = row.split()
        if fields[3] != LISTEN:
            continue
        words, port = fields[1].split(":")
        packed = b"".join(int(words[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(words), 8))
        address = ipaddress.ip_address(packed)
        if str(getattr(address, "ipv4_mapped", None) or address) in REACHABLE:
            yield int(fields[9]), int(port, 16)


def program_name(arguments: list[str]) -> str:
    """`node …/bin/vite` is known as "vite", and `python3 -m http.server` as "http.server"."""
    if mapping := mapping_of(arguments):
        return f"container port {mapping.container_port}"
    name = os.path.basename(arguments[0])
    if name.startswith(INTERPRETERS) and "-c" not in arguments and "-e" not in arguments:
        name = next((os.path.basename(each) for each in arguments[1:] if each and not each.startswith("-")), name)
    return "".join(filter(str.isprintable, name))[:MAX_PROGRAM_CHARACTERS]


class Listeners:
    """Remembers who owns each socket, because finding that out means reading every process's descriptors."""

    def __init__(self) -> None:
        self._programs: dict[int, str | None] = {}  # By inode. None is a socket that is not the user's.

    def scan(self) -> list[ListeningPort]:
        ports: dict[int, int] = {}
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            with contextlib.suppress(OSError), open(table) as file:
                ports.update(listening_sockets(file.read()))
        owners = _owners(new) if (new := ports.keys() - self._programs.keys()) else {}
        self._programs = {inode: self._programs.get(inode, owners.get(inode)) for inode in ports}
        named = {ports[inode]: program for inode, program in self._programs.items() if program is not None}
        return [ListeningPort(port, named[port]) for port in sorted(named)[:MAX_PORTS]]


def _owners(inodes: set[int]) -> dict[int, str | None]:
    """The program behind each socket. Other users' processes cannot be read, so their sockets are left out."""
    wanted = {f"socket:[{inode}]": inode for inode in inodes}
    owners: dict[int, str | None] = {}
    own = str(os.getpid())
    for pid in (own, *filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if inode := wanted.pop(os.readlink(f"/proc/{pid}/fd/{descriptor}"), None):
                        owners[inode] = None if pid == own else _program(pid)
        if not wanted:
            break
    return owners


def _program(pid: str) -> str:
    with open(f"/proc/{pid}/cmdline", errors="replace") as file:
        return program_name(file.read(4096).split("\0"))
