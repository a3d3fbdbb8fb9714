"""The settings about machines."""

import os

import msgspec

from roost_server.machines.shapes import DiskGib, MachineCount, MemoryMib, Seconds, Vcpus

USUAL_MEMORY_MIB = 2048
SANDBOX_OVERCOMMIT = 4
"""A VM keeps the memory that it has touched. A sandbox or a container holds only what its programs use now."""
SHARED_KERNEL = ("sandbox", "container")


def host_memory_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


def _default_memory_mib() -> int:
    return min(USUAL_MEMORY_MIB, max(256, host_memory_mib() // 2 // 128 * 128))


class MachineSettings(msgspec.Struct, frozen=True, kw_only=True):
    driver: str | None = None
    """For new machines. Unset, it is `firecracker` where KVM is usable and otherwise `sandbox`."""
    vcpus: Vcpus = 2
    """Processors for each machine."""
    memory_mib: MemoryMib = msgspec.field(default_factory=_default_memory_mib)
    """Memory for each machine: 2048, or half of a small host's."""
    disk_gib: DiskGib = 32
    """The size of each machine's disk. Only what is written takes space."""
    max_machines: MachineCount = 8
    """How many hosted machines each user may have, forks included."""
    memory_budget_mib: MemoryMib | None = None
    """What all machines together may be given. Unset, it is 80% of the host's, and four times that without VMs."""
    idle_seconds: Seconds = 300
    """A machine sleeps after this long without activity."""
    max_awake_seconds: Seconds = 12 * 3600
    """How long work, or "keep awake", can keep a machine up after it was last asked for."""
    max_asleep_seconds: Seconds = 7 * 86400
    """After this long asleep, only the disk stays."""
    wake_seconds: Seconds = 30
    """How long a woken guest has to answer before it is booted cold."""
    boot_seconds: Seconds = 300
    """How long a guest has to answer after a cold boot."""
    keep_sandboxes: bool = True
    """A server that stops leaves sandboxes and containers frozen. Turn it off where they would die with it."""
    driver_upgrades: bool = True
    """Whether users may move their own machines from `sandbox` to `container`."""
    e2b_api_key: str | None = None
    """For the `e2b` driver. Unset, the SDK reads `E2B_API_KEY`."""

    def budget_mib(self, driver: str) -> int:
        usable = host_memory_mib() * 4 // 5
        return self.memory_budget_mib or usable * (SANDBOX_OVERCOMMIT if driver in SHARED_KERNEL else 1)
