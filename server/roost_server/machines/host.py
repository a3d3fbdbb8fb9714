"""What all machines on this server share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from roost_server.machines.capacity import Capacity
from roost_server.machines.drivers import Drivers
from roost_server.machines.settings import MachineSettings
from roost_server.store.reserve import Reserve
from roost_vm.link import Link, PeerServices

if TYPE_CHECKING:
    from roost_server.machines.machine import Machine

WakeHook = Callable[["Machine", Link, bool], Awaitable[object]]
"""The flag is true when the guest's processes are new: after a cold boot, and not after a sleep."""
SleepHook = Callable[["Machine", Link], Awaitable[object]]


@dataclass
class Host:
    settings: MachineSettings
    drivers: Drivers
    capacity: Capacity
    services: "PeerServices[Machine]"
    reserve: Reserve
    preparers: list[WakeHook] = field(default_factory=list)
    on_awake: list[WakeHook] = field(default_factory=list)
    before_sleep: list[SleepHook] = field(default_factory=list)
    before_erase: list[Callable[["Machine"], Awaitable[object]]] = field(default_factory=list)
    """Run before a reset, a rollback or a move. One that cannot save what the disk holds raises `UnsavedError`."""
    on_change: list[Callable[["Machine"], object]] = field(default_factory=list)
    on_alert: list[Callable[["Machine", str], object]] = field(default_factory=list)
    """Told of a notice that the user should hear of even with the app closed."""
