"""Gives a fork its disk."""

from roost_server.machines import storage
from roost_server.machines.disks.checkpoints import Checkpoints
from roost_server.machines.machine import Machine
from roost_server.machines.record import MachineRecord
from roost_vm.drivers.contract import Driver
from roost_vm.errors import ConflictError


async def copy_disk(source: Machine, checkpoint: str | None, target: MachineRecord, driver: Driver) -> None:
    """From a checkpoint, or as it is now. The copy owes nothing to its source, which may go."""
    disk = driver.disk_path(target.spec())

    async def copy() -> None:
        if source.driver is not driver:
            raise ConflictError("The machine moved to another driver meanwhile. Fork it again.")
        if (current := driver.disk_path(source.record.spec())).exists():  # Or both will start with a fresh one.
            await storage.copy(current, disk)

    if checkpoint is None:
        await source.while_paused(copy)
    else:
        await storage.copy(Checkpoints(source).disk_of(checkpoint), disk)
