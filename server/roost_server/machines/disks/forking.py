"""Gives a fork its disk."""

import asyncio
from pathlib import Path

from roost_server.machines import storage
from roost_server.machines.disks import copies, tracking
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

    def closest() -> Path | None:
        return copies.closest(Checkpoints(source).places())

    async def copy_running() -> bool:
        """A VM runs on, as it does through a checkpoint."""
        if not (source.link and current.is_file() and (earlier := closest())):
            return False
        with source.hold("a fork"):
            return bool(await tracking.save_running(source.link, current, place, earlier))

    async def copy_at_rest() -> None:
        if source.driver is not driver:
            raise ConflictError("The machine moved to another driver meanwhile. Fork it again.")
        if not current.exists():  # Both will start with a fresh one.
            return
        if was_awake and (earlier := closest()):
            await tracking.save_at_rest(current, place, earlier)  # Its programs wait only for what has changed.
        else:
            await storage.copy(current, disk)

    current, was_awake = driver.disk_path(source.record.spec()), source.state is State.AWAKE
    async with copies.scratch_place(target.folder) as place:
        if not await copy_running():
            await source.while_paused(copy_at_rest)
        if any(place.iterdir()):
            await copies.load(place, disk)
        elif disk.exists():
            await storage.flush(disk)
            await asyncio.to_thread(durable.flush, disk.parent)
