"""What all machines on this server share. `M` is `Machine`, whose module imports this one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from roost_server.machines.drivers.offered import Drivers
from roost_server.machines.limits.capacity import Capacity
from roost_server.machines.settings import MachineSettings
from roost_server.store.reserve import Reserve
from roost_vm.link import Link, PeerServices

M = TypeVar("M")
M_contra = TypeVar("M_contra", contravariant=True)


class MachineFlows(Protocol[M_contra]):
    """What the rest of the server does at each moment of a machine's life. `flows.py` says what that is."""

    async def spare_disk_boots(self, link: Link) -> None: ...

    async def machine_has_booted(self, machine: M_contra, link: Link) -> bool: ...

    async def machine_wakes(self, machine: M_contra, link: Link, cold: bool) -> None: ...

    def machine_is_awake(self, machine: M_contra, link: Link, cold: bool) -> None: ...

    async def machine_sleeps(self, machine: M_contra, link: Link) -> None: ...

    async def machine_is_ordered_off(self, machine: M_contra) -> None: ...

    async def machine_loses_its_disk(self, machine: M_contra, discard_memory: bool) -> None: ...

    async def machine_is_reset(self, machine: M_contra) -> None: ...

    async def machine_is_forked(self, source: M_contra, fork_id: str) -> None: ...

    async def machine_is_merged(self, machine: M_contra, discard_memory: bool) -> None: ...

    async def machine_is_given_up(self, machine: M_contra, discard_memory: bool, discard_work: bool) -> None: ...

    def machine_changed(self, machine: M_contra) -> None: ...

    def machine_alerts(self, machine: M_contra, text: str) -> None: ...

    def machine_was_removed(self, machine: M_contra) -> None: ...


@dataclass(frozen=True)
class Host(Generic[M]):
    settings: MachineSettings
    drivers: Drivers
    capacity: Capacity
    services: PeerServices[M]
    reserve: Reserve
    flows: Callable[[], MachineFlows[M]]
    """A function, since the flows are made last. No machine is loaded before then."""
