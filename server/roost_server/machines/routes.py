"""A user's routes about their machines."""

import functools

from msgspec import UNSET

from roost_server.accounts.audit import AuditLog
from roost_server.http.routing import Call, route
from roost_server.machines.disks.checkpoints import Checkpoints, Waivers, reset
from roost_server.machines.disks.upgrading import upgrade
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.shapes import Checkpoint, MachineChange, MachineView, NewCheckpoint, SleepRequest


class MachineRoutes:
    def __init__(self, machines: Machines, audit: AuditLog) -> None:
        self._machines = machines
        self._audit = audit

    async def _machine(self, call: Call) -> Machine:
        return await self._machines.of(call.user.id, call.query("machine"))

    @route("GET", "/api/v1/machines")
    async def list_machines(self, call: Call) -> list[MachineView]:
        """The user's machines, the primary one first."""
        return [machine.view() for machine in await self._machines.all_of(call.user.id)]

    @route("GET", "/api/v1/machine")
    async def show_machine(self, call: Call) -> MachineView:
        """A machine's state. This does not wake it."""
        return (await self._machine(call)).view()

    @route("PATCH", "/api/v1/machine")
    async def change_machine(self, call: Call, body: MachineChange) -> MachineView:
        """Rename a machine, keep it awake, or dismiss its notice."""
        machine = await self._machine(call)
        if body.name is not UNSET and body.name != machine.record.row.name:
            await machine.record.save(name=await self._machines.check_name(call.user.id, body.name))
        if body.notice is not UNSET:
            machine.tell(None)
        if body.keep_awake is not UNSET and machine.abilities.sleeps:
            await machine.keep_awake(body.keep_awake)
            if body.keep_awake:
                machine.wake_soon()
        machine.announce()
        return machine.view()

    @route("POST", "/api/v1/machine/wake")
    async def wake_machine(self, call: Call) -> MachineView:
        """Wake a machine, and answer once it is awake."""
        machine = await self._machine(call)
        await machine.wake("the API")
        return machine.view()

    @route("POST", "/api/v1/machine/sleep")
    async def sleep_machine(self, call: Call, body: SleepRequest) -> MachineView:
        """Put a machine to sleep or, with `cold`, turn it off. This ends "keep awake"."""
        machine = await self._machine(call)
        await machine.keep_awake(False)
        await machine.sleep(body.cold)
        return machine.view()

    @route("POST", "/api/v1/machine/restart")
    async def restart_machine(self, call: Call) -> MachineView:
        """Boot a machine cold, which gives it the current roost and resources. Its programs end."""
        machine = await self._machine(call)
        await machine.restart()
        return machine.view()

    @route("POST", "/api/v1/machine/reset")
    async def reset_machine(self, call: Call) -> MachineView:
        """Give a machine a fresh disk. Takes `?discard_memory=true` and `?no_checkpoint=true`.

        Without the first it answers 409 if memory is unsaved, and without the second if no checkpoint can be taken.
        """
        machine = await self._machine(call)
        await reset(machine, self._machines.host, Waivers.of(call))
        await self._audit.record_call(call, "machine.reset")
        return machine.view()

    @route("POST", "/api/v1/machine/upgrade")
    async def upgrade_machine(self, call: Call) -> MachineView:
        """Move a sandbox to a container, for sudo and apt, with its home folder. Takes the query of a reset.

        If the answer still says `upgrading`, the move goes on, and the same request waits for it again.
        """
        machine = await self._machine(call)
        record = functools.partial(self._audit.record_call, call, "machine.moved", f"{call.user.name}: container")
        await upgrade(machine, self._machines.host, Waivers.of(call), record)
        return machine.view()

    @route("GET", "/api/v1/machine/checkpoints")
    async def list_checkpoints(self, call: Call) -> list[Checkpoint]:
        """A machine's checkpoints, newest first."""
        machine = await self._machine(call)
        return Checkpoints(machine).list() if machine.abilities.checkpoints else []

    @route("POST", "/api/v1/machine/checkpoints")
    async def take_checkpoint(self, call: Call, body: NewCheckpoint) -> Checkpoint:
        """Copy a machine's disk. Its programs pause meanwhile."""
        return await Checkpoints(await self._machine(call)).take(body.name)

    @route("POST", "/api/v1/machine/checkpoints/{name}/rollback")
    async def roll_back(self, call: Call, name: str) -> MachineView:
        """Turn a machine off and put its disk back as it was at a checkpoint. Takes the query of a reset."""
        machine = await self._machine(call)
        await Checkpoints(machine).roll_back(name, self._machines.host, Waivers.of(call))
        await self._audit.record_call(call, "machine.rolled_back", name)
        return machine.view()

    @route("DELETE", "/api/v1/machine/checkpoints/{name}")
    async def delete_checkpoint(self, call: Call, name: str) -> None:
        """Delete a checkpoint."""
        await Checkpoints(await self._machine(call)).delete(name)
