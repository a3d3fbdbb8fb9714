"""Tells the host when the kernel has killed a program for memory."""

import asyncio
import contextlib

from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.link.messages.core import KilledForMemory
from roost_vm.programs import EVENTS_VARIABLE, memory_kills

LOOK_SECONDS = 1


def install(guest: Guest) -> None:
    """A sandbox's driver names its cgroup's count. In a VM, the kernel's own count is the machine's."""
    events = guest.space.environment.setdefault(EVENTS_VARIABLE, "/proc/vmstat")
    guest.tasks.spawn(_report(guest, events, memory_kills(events)))


async def _report(guest: Guest, events: str, reported: int) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        if (kills := memory_kills(events)) > reported:
            with contextlib.suppress(RoostError):
                await (await guest.next_link()).call(KilledForMemory())
                reported = kills
