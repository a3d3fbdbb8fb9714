"""What a user can learn about their disk in a fleet."""

import msgspec

from roost_server.http.routing import Call, route
from roost_server.machines.fleet.disks import FleetDisks
from roost_server.machines.machines import Machines
from roost_vm.errors import NotFoundError


class DiskCopy(msgspec.Struct):
    node: str
    """Where the newest disk is."""
    saved_at: float | None
    unsaved: bool
    """The machine has run since then, so losing that node would lose work."""


class FleetRoutes:
    def __init__(self, machines: Machines, fleet_disks: FleetDisks) -> None:
        self._machines = machines
        self._fleet_disks = fleet_disks

    @route("GET", "/api/v1/machine/copy")
    async def show_disk_copy(self, call: Call) -> DiskCopy:
        """Which node holds a fleet machine's disk, and when it was last copied to S3."""
        machine = await self._machines.of(call.user.id, call.query("machine"))
        row = await self._fleet_disks.read(machine.id)
        if row is None or row.node_name is None:
            raise NotFoundError("This machine has no disk in a fleet.")
        return DiskCopy(row.node_name, row.saved_at, row.unsaved)
