"""Tells the host when the kernel has killed a program for memory."""

import asyncio
import contextlib

from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.image import layout
from roost_vm.link.messages.core import KilledForMemory
from roost_vm.programs import EVENTS_VARIABLE, memory_kills, read_fields

LOOK_SECONDS = 1


def install(guest: Guest) -> None:
    """A sandbox's driver names its cgroup's count. In a VM, the kernel's own count is the machine's."""
    events = guest.space.environment.setdefault(EVENTS_VARIABLE, "/proc/vmstat")
    guest.tasks.spawn(_report(guest, events, memory_kills(events)))


async def _report(guest: Guest, events: str, reported: int) -> None:
    own_limits_hit = _own_limits_hit()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        if (kills := memory_kills(events)) > reported:
            before, own_limits_hit = own_limits_hit, _own_limits_hit()
            with contextlib.suppress(RoostError):
                if own_limits_hit <= before:
                    await (await guest.next_link()).call(KilledForMemory())
                reported = kills


def _own_limits_hit() -> int:
    """In a VM, how often a limit that the user set was hit, such as a container's. More memory would not help there.

    The cgroup may be made, or made anew, after the first look.
    """
    return int(read_fields(f"{layout.USERS_CGROUP}/memory.events").get("oom", ["0"])[0])
