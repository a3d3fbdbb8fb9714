"""Offers the `nomad` driver. A server that does not use it never loads it."""

import contextlib
from contextlib import AsyncExitStack

from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.machines.fleet.disks import FleetDisks
from roost_server.machines.fleet.routes import FleetRoutes
from roost_server.machines.fleet.settings import FleetSettings
from roost_server.machines.machines import Machines
from roost_server.settings import Settings
from roost_server.store.database import Database
from roost_vm.drivers.contract import Driver
from roost_vm.tasks import Tasks


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    site: Site,
    router: Router,
    machines: Machines,
) -> FleetDisks:
    fleet_disks = FleetDisks(db)
    await fleet_disks.load()
    opened = await lifetime.enter_async_context(contextlib.AsyncExitStack())  # outlasts the machines and tasks

    def make_driver() -> Driver:
        from roost_server.machines.fleet.driver import NomadDriver
        from roost_server.machines.fleet.run import Fleet
        from roost_server.machines.fleet.services import open_bucket, open_nomad

        bucket, nomad = open_bucket(settings), open_nomad(settings)
        opened.push_async_callback(nomad.aclose)
        fleet = Fleet(settings.section(FleetSettings), machines, fleet_disks, bucket, nomad, tasks)
        return NomadDriver(fleet, lambda: site.url)

    machines.drivers.add("nomad", make_driver)
    router.add(FleetRoutes(machines, fleet_disks))
    return fleet_disks
