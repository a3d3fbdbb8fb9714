"""Puts the machines together."""

from collections.abc import Callable

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.router import Router
from roost_server.machines.admin import MachineAdminRoutes
from roost_server.machines.commands.route import ExecRoute
from roost_server.machines.dial_in.routes import DialInRoutes
from roost_server.machines.dial_in.tokens import MachineTokens
from roost_server.machines.dial_in.ws_term import WsTermRoute
from roost_server.machines.drivers.catalog import make_drivers
from roost_server.machines.host import Host, MachineFlows
from roost_server.machines.limits.capacity import Capacity
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.making_routes import MakingRoutes
from roost_server.machines.routes import MachineRoutes
from roost_server.machines.settings import MachineSettings
from roost_server.settings import Settings
from roost_server.store.database import Database
from roost_server.store.reserve import Reserve
from roost_vm.drivers.dial_out import DialOutDriver
from roost_vm.drivers.ws_term import WsTermDriver
from roost_vm.link import PeerServices
from roost_vm.link.messages.core import KilledForMemory, Working
from roost_vm.link.messages.dial import OpenAgentLine


def build(
    settings: Settings,
    db: Database,
    accounts: Accounts,
    audit: AuditLog,
    router: Router,
    host_services: PeerServices[Machine],
    flows: Callable[[], MachineFlows[Machine]],
) -> Machines:
    own = settings.section(MachineSettings)
    drivers = make_drivers(settings)
    capacity = Capacity(own.budget_mib(drivers.default))
    host = Host(own, drivers, capacity, host_services, Reserve(settings.state_dir), flows)
    machines = Machines(db, host, settings.state_dir / "machines")
    host_services.stream(Working, lambda machine, _, stream: machine.work_until(stream.closed()))
    host_services.call(KilledForMemory, _report_memory_kill)
    router.add(MachineRoutes(machines, audit))
    router.add(MachineAdminRoutes(machines, db, accounts, audit))
    router.add(ExecRoute(machines))

    tokens = MachineTokens(machines, accounts)
    ws_term = WsTermRoute(tokens)
    drivers.add(DialOutDriver.name, lambda: DialOutDriver(machines.switchboard), hosting=False)
    drivers.add(WsTermDriver.name, lambda: WsTermDriver(ws_term.is_connected), hosting=False)
    host_services.stream(OpenAgentLine, ws_term.serve_line)
    router.add(DialInRoutes(machines, tokens, audit))
    router.add(MakingRoutes(machines, tokens, audit))
    router.add(ws_term)
    return machines


async def _report_memory_kill(machine: Machine, _: KilledForMemory) -> None:
    mib = machine.record.booted.memory_mib
    machine.alert(
        f"A program was killed because the machine ran out of memory. It has {mib} MiB: "
        "run less at once, or ask an admin for more."
    )
