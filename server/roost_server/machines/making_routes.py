"""A user's routes that create, fork and remove machines."""

from roost_server.accounts.audit import AuditLog
from roost_server.http.routing import Call, route
from roost_server.machines import making
from roost_server.machines.dial_in.tokens import MachineTokens
from roost_server.machines.machines import Machines
from roost_server.machines.shapes import ForkedMachine, MachineOffer, MachineView, NewHostedMachine
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError


class MakingRoutes:
    def __init__(self, machines: Machines, tokens: MachineTokens, audit: AuditLog) -> None:
        self._machines = machines
        self._tokens = tokens
        self._audit = audit

    @route("GET", "/api/v1/hosted-machines/offer")
    async def show_offer(self, call: Call) -> MachineOffer:
        """How many hosted machines the user may have, and on which drivers and profiles."""
        return await making.offer(self._machines, call.user.id, call.user.admin)

    @route("POST", "/api/v1/hosted-machines")
    async def create_machine(self, call: Call, body: NewHostedMachine) -> MachineView:
        """Make another hosted machine, with a fresh disk."""
        machine = await making.create(self._machines, call.user.id, call.user.admin, body)
        await self._audit.record_call(call, "machine.created", f"{machine.record.row.name}: {machine.driver.name}")
        return machine.view()

    @route("POST", "/api/v1/machine/fork")
    async def fork_machine(self, call: Call, body: ForkedMachine) -> MachineView:
        """Make a machine with a copy of the disk of `?machine=`, or of one of its checkpoints."""
        source = await self._machines.of(call.user.id, call.query("machine"))
        machine = await making.fork(self._machines, source, body, new_id())
        await self._audit.record_call(call, "machine.forked", f"{machine.record.row.name} of {source.record.row.name}")
        return machine.view()

    @route("DELETE", "/api/v1/machines/{id}")
    async def remove_machine(self, call: Call, id: str) -> None:
        """Delete a hosted machine with its disk and checkpoints, or disconnect a computer and revoke its token.

        Answers 409 if memory is unsaved, unless `?discard_memory=true`, and if a conversation's fork has work that is
        not merged, unless `?discard_work=true`.
        """
        machine = await self._machines.of(call.user.id, id)
        row = machine.record.row
        if row.primary:
            raise ConflictError(
                f"{row.name} is your primary machine, which stays. `roost reset` gives it a fresh disk."
            )
        if row.hosted:
            memory, work = (call.query(name) == "true" for name in ("discard_memory", "discard_work"))
            await self._machines.host.flows().machine_is_given_up(machine, memory, work)
        await self._machines.remove(machine)
        self._tokens.lock_out(machine)
        await self._audit.record_call(call, "machine.removed", row.name)
