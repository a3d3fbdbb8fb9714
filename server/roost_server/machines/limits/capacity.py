"""The host's memory budget: who holds it, who must make room, and the queue of wakes that wait for it."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from roost_vm.errors import LimitError

MIN_IDLE_SECONDS = 5
"""A machine that was used more recently than this is not put to sleep for another."""
RETRY_SECONDS = 1


@dataclass(frozen=True)
class MemoryUse:
    """How one machine uses the budget."""

    mib: int
    idle_seconds: float
    frozen: bool = False
    """It is asleep but still in memory, so making room ends its programs."""
    leaving: bool = False
    surplus: bool = False
    """Its user has another machine up, and whoever needs the room has none."""


def choose_room(uses: Sequence[MemoryUse], short_mib: int) -> list[int]:
    """The indexes of the machines that should free `short_mib`, or none if they cannot.

    The longest idle go first, then those whose programs would end, and last the surplus ones that are at work.
    """
    short_mib -= sum(use.mib for use in uses if use.leaving)
    staying = [index for index, use in enumerate(uses) if not use.leaving]
    idle = [index for index in staying if uses[index].idle_seconds >= MIN_IDLE_SECONDS]
    idle.sort(key=lambda index: (uses[index].frozen, -uses[index].idle_seconds))
    chosen = []
    for index in [*idle, *(index for index in staying if uses[index].surplus and index not in idle)]:
        if short_mib > 0:
            chosen.append(index)
            short_mib -= uses[index].mib
    return chosen if short_mib <= 0 else []


class MemoryHolder(Protocol):
    user_id: str

    def memory_use(self, mib: int) -> MemoryUse: ...

    def make_room(self) -> None: ...


class Capacity:
    def __init__(self, budget_mib: int) -> None:
        self.budget_mib = budget_mib
        self._held: dict[MemoryHolder, int] = {}
        self._queue: dict[asyncio.Event, MemoryHolder] = {}

    @property
    def used_mib(self) -> int:
        return sum(self._held.values())

    def set_use(self, tenant: MemoryHolder, mib: int) -> None:
        """Record what a machine holds, whether or not that fits."""
        if mib == self._held.get(tenant, 0):
            return
        if mib:
            self._held[tenant] = mib
        else:
            self._held.pop(tenant, None)
        self._nudge()

    async def admit(self, tenant: MemoryHolder, mib: int, explain: Callable[[str], None]) -> None:
        """Wait until `mib` fits, and take it. `explain` is told why the wait goes on.

        It is first come first served, except that one user's first machine goes before another's second.
        """
        if mib > self.budget_mib:
            raise LimitError(
                f"This machine needs {mib} MiB and the host's memory budget is {self.budget_mib} MiB: "
                "raise ROOST_MEMORY_BUDGET_MIB or give the machine less."
            )
        self._queue[changed := asyncio.Event()] = tenant
        self._nudge()
        try:
            while True:
                changed.clear()
                up = self._up()
                queue = sorted(self._queue, key=lambda each: self._queue[each].user_id in up)
                if ahead := queue.index(changed):
                    explain(f"Waiting for memory: the host is full, with {ahead} ahead in the queue.")
                    await changed.wait()
                    continue
                short_mib = self.used_mib - self._held.get(tenant, 0) + mib - self.budget_mib
                if short_mib <= 0:
                    self._held[tenant] = mib
                    return
                explain(f"Waiting for memory: other machines are using the host's budget of {self.budget_mib} MiB.")
                others = [other for other in self._held if other is not tenant]
                surplus = {each for theirs in up.values() for each in theirs[1:] if tenant.user_id not in up}
                uses = [replace(other.memory_use(self._held[other]), surplus=other in surplus) for other in others]
                for index in choose_room(uses, short_mib):
                    others[index].make_room()
                with contextlib.suppress(TimeoutError):  # Machines also become idle, which nobody announces.
                    async with asyncio.timeout(RETRY_SECONDS):
                        await changed.wait()
        finally:
            del self._queue[changed]
            self._nudge()

    def _up(self) -> dict[str, list[MemoryHolder]]:
        """By user, the machines that run and are staying."""
        up: dict[str, list[MemoryHolder]] = {}
        for holder, mib in self._held.items():
            if not ((use := holder.memory_use(mib)).frozen or use.leaving):
                up.setdefault(holder.user_id, []).append(holder)
        return up

    def _nudge(self) -> None:
        for changed in self._queue:
            changed.set()
