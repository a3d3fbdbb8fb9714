"""An administrator's routes: every machine, each user's resources, and moving a machine to another driver."""

import msgspec
from sqlalchemy import select

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.accounts.tables import User
from roost_server.http.routing import Access, Call, route
from roost_server.machines.disks.checkpoints import Waivers
from roost_server.machines.disks.moving import move
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.shapes import HostView, MachineView, MoveRequest, ResourceChange, UserMachine
from roost_server.machines.states import State
from roost_server.machines.tables import MachineRow
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError


class MachineAdminRoutes:
    def __init__(self, machines: Machines, db: Database, accounts: Accounts, audit: AuditLog) -> None:
        self._machines = machines
        self._db = db
        self._accounts = accounts
        self._audit = audit

    async def _machine(self, call: Call, user: str) -> Machine:
        try:
            found = await self._accounts.user(user)
        except NotFoundError:
            found = await self._accounts.user_named(user)
        return await self._machines.of(found.id, call.query("machine"))

    def _line(self, row: MachineRow, user_name: str) -> UserMachine:
        record, machine = self._machines.record(row), self._machines.loaded.get(row.id)
        state = machine.state if machine else State.ASLEEP if row.asleep_since else State.OFF
        return UserMachine(
            row.id,
            row.user_id,
            user_name,
            row.name,
            bool(row.primary),
            row.hosted,
            row.driver,
            state,
            record.wanted,
            record.idle_seconds,
            record.max_machines if row.primary else None,
        )

    @route("GET", "/api/v1/admin/machines", access=Access.ADMIN)
    async def show_host(self, call: Call) -> HostView:
        """Every machine that has been used, and the host's memory budget."""
        query = (
            select(MachineRow, User.name)
            .join(User)
            .where(~MachineRow.partial)
            .order_by(User.name, MachineRow.created_at)
        )
        rows = await self._db.run(lambda session: session.execute(query).all())
        capacity = self._machines.host.capacity
        lines = [self._line(row, name) for row, name in rows]
        drivers = self._machines.drivers
        return HostView(drivers.default, capacity.budget_mib, capacity.used_mib, lines, drivers.hosting)

    @route("PATCH", "/api/v1/admin/machines/{user}", access=Access.ADMIN)
    async def set_resources(self, call: Call, user: str, body: ResourceChange) -> MachineView:
        """Set the resources of a user's hosted machines, or only of `?machine=`. `user` is an id or a name."""
        machine = await self._machine(call, user)
        if not machine.record.row.hosted:
            raise ConflictError("This machine dials in, and roost does not size it.")
        theirs = [each for each in await self._machines.all_of(machine.user_id) if each.record.row.hosted]
        chosen = [machine] if call.query("machine") else theirs
        changes = {name: value for name, value in msgspec.structs.asdict(body).items() if value is not msgspec.UNSET}
        for each in chosen:
            self._check(each, body)
        await self._audit.record_call(call, "machine.resources_set", f"{_named(user, call)}: {changes}")
        if "max_machines" in changes:
            await theirs[0].record.save(max_machines=changes.pop("max_machines"))
        for each in chosen:
            await each.record.save(**changes)
            each.announce()
        return machine.view()

    def _check(self, machine: Machine, change: ResourceChange) -> None:
        host = self._machines.host
        if change.memory_mib and machine.abilities.local and change.memory_mib > host.capacity.budget_mib:
            raise LimitError(f"That is more than the host's memory budget of {host.capacity.budget_mib} MiB.")
        disk_gib = host.settings.disk_gib if change.disk_gib is None else change.disk_gib
        if disk_gib and disk_gib < machine.least_disk_gib:
            raise RoostError(
                f"A disk can only grow, and that of {machine.record.row.name} has {machine.least_disk_gib} GiB."
            )
        if change.profile and change.profile not in host.drivers.profiles():
            raise NotFoundError(f"There is no such profile. Choose from {', '.join(host.drivers.profiles())}.")

    @route("POST", "/api/v1/admin/machines/{user}/move", access=Access.ADMIN)
    async def move_machine(self, call: Call, user: str, body: MoveRequest) -> MachineView:
        """Move a user's machine `?machine=` to another driver, with its home folder. Takes the query of a reset."""
        machine = await self._machine(call, user)
        await move(machine, self._machines.host, body.driver, Waivers.of(call))
        await self._audit.record_call(call, "machine.moved", f"{_named(user, call)}: {body.driver}")
        machine.announce()
        return machine.view()


def _named(user: str, call: Call) -> str:
    return f"{user}, {name}" if (name := call.query("machine")) else user
