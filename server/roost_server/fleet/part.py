"""Offers the `nomad` driver. A server that does not use it never loads it."""

import contextlib

from roost_server.core import Core
from roost_server.fleet.ledger import Ledger
from roost_server.fleet.routes import FleetRoutes
from roost_server.fleet.settings import FleetSettings
from roost_server.machines import Machines
from roost_vm.drivers.contract import Driver


async def build(core: Core, machines: Machines) -> Ledger:
    ledger = Ledger(core.db)
    await ledger.load()
    opened = await core.lifetime.enter_async_context(contextlib.AsyncExitStack())  # outlasts the machines and tasks

    def make_driver() -> Driver:
        from roost_server.fleet.driver import NomadDriver
        from roost_server.fleet.run import Fleet
        from roost_server.fleet.services import open_bucket, open_nomad

        bucket, nomad = open_bucket(core.settings), open_nomad(core.settings)
        opened.push_async_callback(nomad.aclose)
        fleet = Fleet(core.settings.section(FleetSettings), machines, ledger, bucket, nomad, core.tasks)
        return NomadDriver(fleet, lambda: core.site.url)

    machines.drivers.add("nomad", make_driver)
    core.router.add(FleetRoutes(machines, ledger))
    return ledger
