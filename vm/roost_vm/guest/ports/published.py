"""The ports that Docker publishes for containers.

A docker-proxy listens on each. It accepts before its container listens, and then hangs up, which looks like a crash.
So a visit goes straight to the container.
"""

import asyncio
import contextlib
import itertools
import os
import time
from pathlib import Path
from typing import NamedTuple

from roost_vm.programs import read_stat

PROXY = "docker-proxy"
BRIDGE = Path("/proc/sys/net/ipv4/conf/docker0")
STARTING_SECONDS = 60


class PortMapping(NamedTuple):
    port: int
    container_address: str
    container_port: int


class Container(NamedTuple):
    address: str
    port: int
    is_starting: bool


def mapping_of(arguments: list[str]) -> PortMapping | None:
    """What a process with that command line publishes on localhost."""
    options = dict(itertools.pairwise(arguments))
    is_local = options.get("-host-ip") in ("0.0.0.0", "127.0.0.1", "::", "::1")
    if os.path.basename(arguments[0]) == PROXY and options.get("-proto") == "tcp" and is_local:
        with contextlib.suppress(KeyError, ValueError):
            return PortMapping(int(options["-host-port"]), options["-container-ip"], int(options["-container-port"]))
    return None


async def find(port: int) -> Container | None:
    """Where a port of the machine leads. A machine in which Docker has not run is spared the search."""
    return await asyncio.to_thread(_search, port) if BRIDGE.exists() else None


def _search(port: int) -> Container | None:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_bytes().strip() != PROXY.encode():
                continue
            mapping = mapping_of(Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0"))
            if mapping and mapping.port == port and (stat := read_stat(int(pid))):
                age = time.clock_gettime(time.CLOCK_BOOTTIME) - stat.start_ticks / os.sysconf("SC_CLK_TCK")
                return Container(mapping.container_address, mapping.container_port, age < STARTING_SECONDS)
    return None
