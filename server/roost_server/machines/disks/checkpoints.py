"""Named copies of a machine's disk, and going back to one, or to a fresh disk."""

import asyncio
import contextlib
import hashlib
import itertools
import time
import unicodedata
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from roost_server.http.routing import Call
from roost_server.machines import storage
from roost_server.machines.disks import copies, tracking
from roost_server.machines.disks.changing_driver import changing_driver
from roost_server.machines.host import Host
from roost_server.machines.machine import Machine
from roost_server.machines.settings import SHARED_KERNEL
from roost_server.machines.shapes import Checkpoint
from roost_server.machines.states import Goal
from roost_vm import durable
from roost_vm.drivers.contract import Driver
from roost_vm.errors import ConflictError, LimitError, NotFoundError, NoUndoError, RoostError

MAX_CHECKPOINTS = 10
MAX_AUTOMATIC = 3
"""Beside those."""
ABOUT = "checkpoint-v1.json"
"""A folder without it, or with a suffix, is no checkpoint."""


class Waivers(NamedTuple):
    """What the user agrees to do without when a disk is replaced."""

    discard_memory: bool = False
    no_checkpoint: bool = False

    @classmethod
    def of(cls, call: Call) -> Self:
        return cls(call.query("discard_memory") == "true", call.query("no_checkpoint") == "true")


NO_WAIVERS = Waivers()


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

    def places(self) -> Sequence[Path]:
        return sorted(filter(_read, self._folder.glob("*")))

    def place_of(self, name: str) -> Path:
        self.get(name)
        return self._place(name)

    def _check_room(self, name: str) -> None:
        if not name.isprintable() or name != name.strip() or "/" in name or not name.strip("."):
            raise RoostError("A checkpoint's name is printable text with no slash, and no space at either end.")
        if _read(self._place(name)):
            raise ConflictError(f"There is already a checkpoint named {name!r}: delete it or choose another name.")
        if sum(not each.automatic for each in self.list()) >= MAX_CHECKPOINTS:
            raise LimitError(f"A machine can have {MAX_CHECKPOINTS} checkpoints: delete one first.")

    async def take(self, name: str) -> Checkpoint:
        """A VM is copied as it runs. Any other machine sleeps for the copy, and carries on before that is synced."""

        def check() -> None:
            self._check_room(name)
            if not self._disk.exists():
                raise ConflictError("The machine has no disk yet: use it once first.")

        async def copy() -> None:
            check()
            if self._machine.driver is not driver:
                raise ConflictError("The machine moved to another driver meanwhile. Take the checkpoint again.")
            await self._fill(draft, name)

        check()
        driver = self._machine.driver
        async with self._draft() as draft:
            if not await self._fill_running(draft, name):
                await self._machine.while_paused(copy)
            await storage.flush(draft)
            self._check_room(name)
            await self._commit(draft, name)
        return self.get(name)

    @contextlib.asynccontextmanager
    async def _draft(self) -> AsyncIterator[Path]:
        async with copies.scratch_place(self._folder) as draft:
            for leftover in self._folder.glob("*"):
                if not _read(leftover):
                    await copies.clear_away(leftover)
            yield draft

    async def _fill_running(self, draft: Path, name: str) -> bool:
        """Do what can be done while programs run, and say whether that was all."""
        link, earlier = self._machine.link, copies.closest(self.places())
        if link and earlier and self._disk.is_dir():
            await copies.head_start(self._disk, draft, earlier)
        if not (link and self._disk.is_file()):
            return False
        with self._machine.hold("a checkpoint"):
            size = await tracking.save_running(link, self._disk, draft, earlier)
        if size:
            self._describe(draft, name, size)
        return bool(size)

    async def _fill(self, draft: Path, name: str, automatic: bool = False) -> None:
        """For a machine that is held at rest."""
        size = await tracking.save_at_rest(self._disk, draft, copies.closest(self.places()))
        self._describe(draft, name, size, automatic)

    def _describe(self, draft: Path, name: str, size: copies.Size, automatic: bool = False) -> None:
        about = Checkpoint(name, time.time(), self._machine.driver.name, *size, automatic)
        (draft / ABOUT).write_bytes(msgspec.json.encode(about))

    async def _commit(self, draft: Path, name: str) -> None:
        """For a draft that is flushed."""
        draft.rename(self._place(name))
        await asyncio.to_thread(durable.flush, self._folder)

    @contextlib.asynccontextmanager
    async def undoing(self, action: str, spare: str | None) -> AsyncIterator[None]:
        """Take one before the block replaces the disk. The oldest then make way for it, except `spare`."""
        earlier = [each.name for each in self.list() if each.automatic]
        number = max((int(each.rpartition("-")[2]) for each in earlier), default=0)
        names = (f"before-{action}-{each}" for each in itertools.count(number + 1))
        name, disk = next(each for each in names if not _read(self._place(each))), self._disk
        inode = disk.stat().st_ino
        try:
            async with self._draft() as draft:
                await self._fill(draft, name, automatic=True)
                await storage.flush(draft)
                await self._commit(draft, name)
        except (RoostError, OSError) as error:
            cause = error if isinstance(error, RoostError) else f"{error.strerror}."
            raise NoUndoError(
                f"No checkpoint could be taken to undo the {action}, so the files stay. {cause}"
            ) from None
        try:
            yield
        except Exception:
            if self._disk == disk and disk.exists() and disk.stat().st_ino == inode:  # There is nothing to undo.
                await storage.discard(self._place(name))
            raise
        for old in earlier[MAX_AUTOMATIC - 1 :]:
            if old != spare:
                await storage.discard(self._place(old))
        self._machine.announce()

    async def roll_back(self, name: str, host: Host[Machine], waivers: Waivers = NO_WAIVERS) -> None:
        """Turn the machine off, and give it the checkpoint's disk. The checkpoint stays."""
        machine, place = self._machine, self._place(name)

        async def restore() -> None:
            driver = await self.driver_for(name, host)
            same = driver is machine.driver
            async with (
                undoable(machine, "rollback", waivers, spare=name),
                contextlib.nullcontext() if same else changing_driver(machine, driver),
            ):
                await copies.load(place, driver.disk_path(machine.record.spec()))
            await copies.note_equal(self._disk, place)

        await self.driver_for(name, host)
        await host.flows().machine_loses_its_disk(machine, waivers.discard_memory)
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


def undoable(
    machine: Machine, action: str, waivers: Waivers, spare: str | None = None
) -> contextlib.AbstractAsyncContextManager[None]:
    """For a block that replaces the disk of a machine which is held off."""
    if waivers.no_checkpoint or not machine.abilities.checkpoints:
        return contextlib.nullcontext()
    has_disk = machine.driver.disk_path(machine.record.spec()).exists()
    return Checkpoints(machine).undoing(action, spare) if has_disk else contextlib.nullcontext()


async def reset(machine: Machine, host: Host[Machine], waivers: Waivers = NO_WAIVERS) -> None:
    """Give the machine a fresh disk. Its checkpoints stay."""

    async def erase() -> None:
        async with undoable(machine, "reset", waivers):
            await host.flows().machine_is_reset(machine)
            await storage.erase(machine.driver, machine.record.spec())

    if not machine.record.row.hosted:
        raise ConflictError("This machine dials in, and roost does not own its disk.")
    await host.flows().machine_loses_its_disk(machine, waivers.discard_memory)
    await machine.at_rest(Goal.OFF, erase)
