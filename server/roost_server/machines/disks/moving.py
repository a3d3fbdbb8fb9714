"""Moves a machine to another driver, carrying its home folder.

The old disk is deleted last, after the new driver is recorded, so a move that fails at any point loses nothing.
"""

import asyncio
import contextlib
import errno
import os
import tempfile
from collections.abc import AsyncIterator
from typing import IO

from roost_server.machines.commands.running import CHUNK_BYTES, Command
from roost_server.machines.disks.changing_driver import changing_driver
from roost_server.machines.disks.checkpoints import NO_WAIVERS, Waivers, undoable
from roost_server.machines.host import Host
from roost_server.machines.lifecycle.attach import attach, shut_down
from roost_server.machines.machine import Machine
from roost_server.machines.states import Goal
from roost_vm.drivers.contract import Driver, MachineSpec
from roost_vm.errors import ConflictError, RoostError, TooLargeError
from roost_vm.link import Link, Services
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.tasks import Tasks

MOVE_SECONDS = 6 * 3600
COMPLAINT_BYTES = 300
PACK = Exec(["tar", "--create", "--sparse", "--format=posix", "--file=-", "."])
UNPACK = Exec(["sh", "-c", "tar --extract --preserve-permissions --no-same-owner --file=- && sync --file-system ."])
SIGNS_OF_NO_ROOM = (os.strerror(errno.ENOSPC), ": Wrote only ")
"""What this process, the new driver or tar in the guest says of a full disk."""
NO_ROOM = (
    "The server's disk is too full for the move, which needs room for three more copies of the home folder. The "
    "machine stays as it was, with all its files. Delete some, or ask the admin for room, and try again."
)


async def move(machine: Machine, host: Host[Machine], driver_name: str, waivers: Waivers = NO_WAIVERS) -> None:
    if not machine.record.row.hosted:
        raise ConflictError("This machine dials in, and only a hosted one can move to another driver.")
    new = await host.drivers.ready_to_host(driver_name)

    async def carry() -> None:
        old, spec = machine.driver, machine.record.spec(machine.record.wanted)
        if old.disk_path(spec) == new.disk_path(spec) or (old.abilities.local and not old.disk_path(spec).exists()):
            await machine.record.save(driver=new.name)
            return
        async with undoable(machine, "move", waivers):
            try:
                async with changing_driver(machine, new), asyncio.timeout(MOVE_SECONDS):
                    await _carry_home(old, new, spec, host.settings.boot_seconds)
            except (RoostError, OSError) as error:
                if any(sign in str(error) for sign in SIGNS_OF_NO_ROOM):
                    raise TooLargeError(NO_ROOM) from None
                raise

    if machine.driver is not new:
        await host.flows().machine_loses_its_disk(machine, waivers.discard_memory)
        await machine.at_rest(Goal.OFF, carry)


async def _carry_home(old: Driver, new: Driver, spec: MachineSpec, boot_seconds: float) -> None:
    await old.prepare()
    spec.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=spec.folder) as archive:
        async with _booted(old, spec, boot_seconds) as link:
            await _tar(link, PACK, archive, limit=spec.disk_gib << 30)
        archive.seek(0)
        async with _booted(new, spec, boot_seconds) as link:
            await _tar(link, UNPACK, archive, limit=0)


@contextlib.asynccontextmanager
async def _booted(driver: Driver, spec: MachineSpec, seconds: float) -> AsyncIterator[Link]:
    """A guest with no agent and no network, so that nothing writes to the home folder meanwhile."""
    instance = await driver.start(spec)
    try:
        link, _ = await attach(instance, Services(), seconds)
        try:
            yield link
        finally:
            await shut_down(instance, link)
    finally:
        await instance.stop()


async def _tar(link: Link, request: Exec, archive: IO[bytes], limit: int) -> None:
    """Run tar, which writes at most `limit` bytes to `archive`, or with no limit reads it."""

    async def feed() -> None:
        while not limit and (chunk := await asyncio.to_thread(archive.read, 16 * CHUNK_BYTES)):
            await command.write(chunk)
        await command.end_input()

    complaint = b""
    with Command(link, request) as command:
        async with Tasks() as tasks:
            tasks.spawn(feed())
            async for channel, data in command.output():
                if channel is Channel.STDERR:
                    complaint = (complaint + data)[:COMPLAINT_BYTES]
                elif archive.tell() + len(data) > limit:
                    raise TooLargeError("The home folder is larger than the machine's disk size: raise that first.")
                else:
                    await asyncio.to_thread(archive.write, data)
    if command.status != 0:
        first_line = complaint.decode(errors="replace").partition("\n")[0]
        raise RoostError(f"The home folder could not be carried over, so the machine stays: {first_line!r}.")
