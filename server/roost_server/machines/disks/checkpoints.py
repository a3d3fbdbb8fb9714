"""Named copies of a machine's disk, and going back to one, or to a fresh disk."""

import hashlib
import time
import unicodedata
from pathlib import Path

import msgspec

from roost_server.machines import storage
from roost_server.machines.disks.moving import changing_driver
from roost_server.machines.host import Host
from roost_server.machines.machine import Machine
from roost_server.machines.settings import SHARED_KERNEL
from roost_server.machines.shapes import Checkpoint
from roost_server.machines.states import Goal
from roost_vm.drivers.contract import Driver
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError

MAX_CHECKPOINTS = 10
ABOUT = "checkpoint-v1.json"
"""Written last: a folder without it is what a crash left."""


class Checkpoints:
    def __init__(self, machine: Machine) -> None:
        if not machine.abilities.checkpoints:
            raise ConflictError(f"Machines on the {machine.driver.name} driver have no checkpoints.")
        self._machine = machine
        self._folder = machine.record.folder / "checkpoints"

    @property
    def _disk(self) -> Path:
        return self._machine.driver.disk_path(self._machine.record.spec())

    def _place(self, name: str) -> Path:
        return self._folder / hashlib.sha256(unicodedata.normalize("NFC", name).encode()).hexdigest()[:16]

    def list(self) -> list[Checkpoint]:
        """Newest first."""
        found = filter(None, map(_read, self._folder.glob("*")))
        return sorted(found, key=lambda checkpoint: -checkpoint.created_at)

    def get(self, name: str) -> Checkpoint:
        if checkpoint := _read(self._place(name)):
            return checkpoint
        raise NotFoundError(f"There is no checkpoint named {name!r}: `roost checkpoint list` shows them.")

    def disk_of(self, name: str) -> Path:
        self.get(name)
        return self._place(name) / "disk"

    def _check_room(self, name: str) -> None:
        if not name.isprintable() or name != name.strip() or "/" in name or not name.strip("."):
            raise RoostError("A checkpoint's name is printable text with no slash, and no space at either end.")
        if _read(self._place(name)):
            raise ConflictError(f"There is already a checkpoint named {name!r}: delete it or choose another name.")
        if len(self.list()) >= MAX_CHECKPOINTS:
            raise LimitError(f"A machine can have {MAX_CHECKPOINTS} checkpoints: delete one first.")

    async def take(self, name: str) -> Checkpoint:
        """The machine sleeps while its disk is copied, and its programs then carry on."""

        async def copy() -> None:
            self._check_room(name)
            if not self._disk.exists():
                raise ConflictError("The machine has no disk yet: use it once first.")
            for leftover in self._folder.glob("*"):
                if not _read(leftover):
                    await storage.remove(leftover)
            place = self._place(name)
            place.mkdir(parents=True)
            await storage.copy(self._disk, place / "disk")
            size = await storage.allocated_bytes(place / "disk")
            (place / ABOUT).write_bytes(
                msgspec.json.encode(Checkpoint(name, time.time(), self._machine.driver.name, size))
            )

        self._check_room(name)
        await self._machine.while_paused(copy)
        return self.get(name)

    async def roll_back(self, name: str, host: Host[Machine], discard_memory: bool = False) -> None:
        """Turn the machine off, and give it the checkpoint's disk. The checkpoint stays."""
        machine, source = self._machine, self._place(name) / "disk"

        async def restore() -> None:
            if (driver := await self.driver_for(name, host)) is machine.driver:
                await storage.replace(self._disk, source)
            else:
                async with changing_driver(machine, driver):
                    await storage.replace(driver.disk_path(machine.record.spec()), source)

        await self.driver_for(name, host)
        await host.flows().machine_loses_its_disk(machine, discard_memory)
        await machine.at_rest(Goal.OFF, restore)
        machine.announce()

    async def driver_for(self, name: str, host: Host[Machine]) -> Driver:
        """VMs can use each other's disks. An upgrade was the user's to make, and so is theirs to undo."""
        then, now = self.get(name).driver, self._machine.driver
        if then == now.name or {then, now.name}.isdisjoint(SHARED_KERNEL):
            return now
        if {then, now.name} == {*SHARED_KERNEL} and host.settings.driver_upgrades:
            return await host.drivers.ready_to_host(then)
        raise ConflictError(f"That checkpoint was taken on the {then} driver: ask an admin to move the machine back.")

    async def delete(self, name: str) -> None:
        self.get(name)
        # In one step, so that a rollback which is copying it fails whole, and never restores a part.
        await storage.discard(self._place(name))


def _read(place: Path) -> Checkpoint | None:
    if place.suffix:
        return None
    try:
        return msgspec.json.decode((place / ABOUT).read_bytes(), type=Checkpoint)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


async def reset(machine: Machine, host: Host[Machine], discard_memory: bool = False) -> None:
    """Give the machine a fresh disk. Its checkpoints stay."""
    if not machine.record.row.hosted:
        raise ConflictError("This machine dials in, and roost does not own its disk.")
    await host.flows().machine_loses_its_disk(machine, discard_memory)
    await host.flows().machine_is_reset(machine)
    await machine.at_rest(Goal.OFF, lambda: storage.erase(machine.driver, machine.record.spec()))
