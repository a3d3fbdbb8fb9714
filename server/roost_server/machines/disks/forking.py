"""Gives a fork its disk."""

import asyncio

from roost_server.machines import storage
from roost_server.machines.disks import copies
from roost_server.machines.disks.checkpoints import Checkpoints
from roost_server.machines.machine import Machine
from roost_server.machines.record import MachineRecord
from roost_server.machines.states import State
from roost_vm import durable
from roost_vm.drivers.contract import Driver
from roost_vm.errors import ConflictError


async def copy_disk(source: Machine, checkpoint: str | None, target: MachineRecord, driver: Driver) -> None:
    """From a checkpoint, or as it is now. The copy owes nothing to its source, which may go."""
    disk = driver.disk_path(target.spec())
    if checkpoint is not None:
        await copies.load(Checkpoints(source).place_of(checkpoint), disk)
        return

    async def copy() -> None:
        if source.driver is not driver:
            raise ConflictError("The machine moved to another driver meanwhile. Fork it again.")
        if not (current := driver.disk_path(source.record.spec())).exists():  # Both will start with a fresh one.
            return
        if was_awake and (earlier := copies.closest(Checkpoints(source).places())):
            await copies.save(current, place, earlier)  # Its programs then wait only for what has changed.
        else:
            await storage.copy(current, disk)

    was_awake = source.state is State.AWAKE
    async with copies.scratch_place(target.folder) as place:
        await source.while_paused(copy)
        if any(place.iterdir()):
            await copies.load(place, disk)
        elif disk.exists():
            await storage.flush(disk)
            await asyncio.to_thread(durable.flush, disk.parent)
