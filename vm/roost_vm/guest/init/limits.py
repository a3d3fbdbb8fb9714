"""The cgroup that holds every process of the user's, and leaves init enough memory, processes and CPU.

user/             has the limits; it lies outside the user's cgroup namespace, so they cannot be raised
  warm/           roost's warm Python, in a guest that came from a template
  space/          the root of that namespace, and the user's root's to arrange (systemd does)
    init.scope/   its first process, since a cgroup with processes of its own cannot hand limits down
    programs/     what init starts for the user
"""

import asyncio
import contextlib
import os

from roost_vm import linux
from roost_vm.guest.init import ids
from roost_vm.image import layout

ROOT = "/sys/fs/cgroup"
USER = f"{ROOT}/user"
WARM = f"{USER}/warm"
SPACE = layout.USERS_CGROUP
PROGRAMS = f"{SPACE}/programs"
FIRST_AS_SEEN_INSIDE = f"{ROOT}/init.scope"
CONTROLLERS = "+cpu +cpuset +io +memory +pids"
MIB = 1024 * 1024
RESERVED_BYTES = (72 * MIB, 256 * MIB)
"""The least and the most memory that the user's programs leave for init and the kernel."""
PROCESSES = (256, 8192)
POLL_SECONDS = 0.02


def memory_limit(total_bytes: int) -> int:
    return max(total_bytes - _clamp(total_bytes // 8, *RESERVED_BYTES), total_bytes // 2)


def process_limit(total_bytes: int) -> int:
    return _clamp(2 * total_bytes // MIB, *PROCESSES)


def _clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def create() -> None:
    total = linux.read_counts("/proc/meminfo")["MemTotal"] * 1024
    os.mkdir(USER)
    for parent in (ROOT, USER):
        linux.write(f"{parent}/cgroup.subtree_control", CONTROLLERS)
    linux.write(f"{USER}/memory.max", str(memory_limit(total)))
    linux.write(f"{USER}/pids.max", str(process_limit(total)))
    linux.write(f"{USER}/cpu.weight", "50")  # against 100 for each of init's threads


def renew_space() -> None:
    """Make an empty `SPACE`, whatever an earlier first process left there."""
    for folder, _, _ in os.walk(SPACE, topdown=False):
        os.rmdir(folder)
    os.mkdir(SPACE)
    for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
        os.chown(f"{SPACE}/{name}", ids.THEIR_ROOT, ids.THEIR_ROOT)


def join(group: str) -> None:
    """Joining is allowed past the limit on processes, so a command can still start during a fork bomb."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(group)
    linux.write(f"{group}/cgroup.procs", "0")


def cpu_seconds() -> float:
    return linux.read_counts(f"{USER}/cpu.stat")["usage_usec"] / 1e6


def members() -> set[int]:
    found: set[int] = set()
    for folder, _, _ in os.walk(USER):
        with contextlib.suppress(OSError), open(f"{folder}/cgroup.procs") as listed:
            found.update(map(int, listed))
    return found


def kill_all() -> None:
    linux.write(f"{USER}/cgroup.kill", "1")


async def wait_until_empty(seconds: float, but_for: int = 0) -> None:
    """Return when no process is left, other than `but_for`, or after that long."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while members() - {but_for}:
                await asyncio.sleep(POLL_SECONDS)
