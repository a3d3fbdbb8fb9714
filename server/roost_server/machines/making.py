"""Making a hosted machine, fresh or as a fork of another, within what its user may have."""

import asyncio

from roost_server.machines.disks.checkpoints import Checkpoints
from roost_server.machines.disks.forking import copy_disk
from roost_server.machines.machine import Machine
from roost_server.machines.machines import NO_SUCH_MACHINE, Machines, new_row
from roost_server.machines.settings import SHARED_KERNEL
from roost_server.machines.shapes import ForkedMachine, MachineOffer, NewHostedMachine
from roost_server.machines.tables import MachineRow
from roost_vm.errors import ConflictError, ForbiddenError, NotFoundError

INHERITED = ("vcpus", "memory_mib", "disk_gib", "idle_seconds", "profile")


async def offer(machines: Machines, user_id: str, admin: bool) -> MachineOffer:
    """The primary machine's driver says how far its user is trusted, so only an admin has the choice of all."""
    primary = (await machines.of(user_id)).record
    usual = primary.row.driver
    may_upgrade = usual in SHARED_KERNEL and machines.host.settings.driver_upgrades
    others = machines.drivers.hosting if admin else SHARED_KERNEL if may_upgrade else ()
    return MachineOffer(primary.max_machines, list(dict.fromkeys([usual, *others])), list(machines.drivers.profiles()))


async def create(machines: Machines, user_id: str, admin: bool, wanted: NewHostedMachine) -> Machine:
    """It is off, and gets its disk when it is first used."""
    offered = await offer(machines, user_id, admin)
    driver = wanted.driver or offered.drivers[0]
    if driver in machines.drivers.hosting and driver not in offered.drivers:
        raise ForbiddenError(f"Only an admin can put a machine on {driver}. Choose from {', '.join(offered.drivers)}.")
    if wanted.profile and wanted.profile not in offered.profiles:
        raise NotFoundError(f"There is no such profile. Choose from {', '.join(offered.profiles)}.")
    if driver == "sandbox" and wanted.profile not in (None, "default"):
        raise ConflictError("A sandbox runs the host's programs, and has no profile. Choose another driver.")
    await machines.drivers.ready_to_host(driver)
    row = _row_like(await machines.of(user_id), wanted.name, driver)
    row.profile = wanted.profile or row.profile
    machine = await machines.enrol(row)
    machine.announce()
    return machine


async def fork(
    machines: Machines, source: Machine, wanted: ForkedMachine, fork_id: str, conversation_id: str | None = None
) -> Machine:
    """It is off, with a copy of the files and none of the programs."""
    if not source.abilities.checkpoints:
        raise ConflictError(f"Machines on the {source.driver.name} driver cannot be forked.")
    name = source.driver.name
    if wanted.checkpoint:
        name = (await Checkpoints(source).driver_for(wanted.checkpoint, machines.host)).name
    row = _row_like(source, wanted.name, name)
    row.id, row.forked_from, row.conversation_id = fork_id, source.id, conversation_id

    async def make() -> Machine:
        with machines.reading(source) as is_there:
            if not is_there:
                raise NotFoundError(NO_SUCH_MACHINE)
            async with machines.enrolling(row) as record:
                await copy_disk(source, wanted.checkpoint, record, machines.drivers.get(name))
                await machines.host.flows().machine_is_forked(source, row.id)
            machine = await machines.of(row.user_id, row.id)
        machine.announce()
        return machine

    # A copy goes on when its caller is cancelled, so its folder cannot be cleared away before it ends.
    making = asyncio.ensure_future(make())
    try:
        return await asyncio.shield(making)
    finally:
        await asyncio.gather(making, return_exceptions=True)


def _row_like(model: Machine, name: str, driver: str) -> MachineRow:
    row = new_row(model.user_id, name, driver)
    for field in INHERITED:
        setattr(row, field, getattr(model.record.row, field))
    return row
