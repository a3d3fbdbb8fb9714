"""A guest that is saved before it knows any user, and how each copy of it becomes a machine.

Whatever exists when it is saved, all its copies share. So nothing random that matters is drawn before `TakeDisk`.
"""

import asyncio
import functools
import random
from collections.abc import Callable

from roost_vm import linux
from roost_vm.guest.guest import Guest
from roost_vm.guest.init import disk
from roost_vm.guest.init.space import SealedSpace
from roost_vm.guest.terminals.rehearsal import rehearse
from roost_vm.link.messages.template import TakeDisk, Warm

WARM_FROM_KIB = 440 * 1024
"""A smaller machine cannot spare the memory for an SDK that it may never use."""
POLL_SECONDS = 0.002


def install(guest: Guest, space: SealedSpace, begin: Callable[[], None]) -> None:
    """`begin` is the part of a boot that needs the user's disk."""
    begin = functools.cache(begin)  # A host whose link broke asks again.

    async def warm(_: Warm) -> None:
        rehearse()
        if linux.read_counts("/proc/meminfo")["MemTotal"] >= WARM_FROM_KIB:
            await space.warm_python.start()
        await space.sync(before_snapshot=True)

    async def take_disk(request: TakeDisk) -> None:
        space.greet(request.time, request.entropy)
        random.seed()
        while disk.is_placeholder():
            await asyncio.sleep(POLL_SECONDS)
        asyncio.get_running_loop().call_soon(begin)  # after the reply

    guest.services.call(Warm, warm)
    guest.services.call(TakeDisk, take_disk)
