"""Puts the machines together."""

import asyncio

from roost_server.control import TurnMachinesOff
from roost_server.core import Core
from roost_server.gateway.notices import Notice
from roost_server.machines.admin import MachineAdminRoutes
from roost_server.machines.capacity import Capacity
from roost_server.machines.catalog import make_drivers
from roost_server.machines.dial_in import DialInRoutes
from roost_server.machines.events import MachineChanged, MachineRemoved
from roost_server.machines.exec_route import ExecRoute
from roost_server.machines.host import Host
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.routes import MachineRoutes
from roost_server.machines.settings import MachineSettings
from roost_server.machines.tokens import MachineTokens
from roost_server.machines.ws_term import AgentRoute
from roost_server.store.database import SQLITE_FILE
from roost_server.store.reserve import Reserve
from roost_vm.drivers.dial_out import DialOutDriver
from roost_vm.drivers.sandbox.bytecode import compile_libraries
from roost_vm.drivers.ws_term import WsTermDriver
from roost_vm.link.messages.core import KilledForMemory, Working
from roost_vm.link.messages.dial import OpenAgentLine

REFILL_SECONDS = 60


async def build(core: Core) -> Machines:
    settings = core.settings.section(MachineSettings)
    drivers = make_drivers(core.settings)
    reserve = Reserve(core.settings.state_dir)
    host = Host(settings, drivers, Capacity(settings.budget_mib(drivers.default)), core.host_services, reserve)
    machines = Machines(core.db, host, core.settings.state_dir / "machines")

    async def fill_reserve() -> None:
        await asyncio.to_thread(reserve.fill, core.settings.state_dir / SQLITE_FILE)

    async def keep_reserve() -> None:
        while True:
            await asyncio.sleep(REFILL_SECONDS)
            await fill_reserve()

    async def start() -> None:
        await fill_reserve()
        core.tasks.spawn(keep_reserve())
        await machines.start()
        core.tasks.spawn(machines.turn_off_long_sleepers())
        if drivers.default == "sandbox":
            core.tasks.spawn(compile_libraries())

    async def announce_removal(machine: Machine) -> None:
        core.feed.publish(machine.user_id, MachineRemoved(machine.id))

    machines.on_change.append(lambda machine: core.feed.publish(machine.user_id, MachineChanged(machine.view())))
    host.on_alert.append(
        lambda machine, text: core.notifier.notify(
            machine.user_id, Notice("Your machine", text, "/terminal", tag=f"machine:{machine.id}")
        )
    )
    core.host_services.stream(Working, lambda machine, _, stream: machine.work_until(stream.closed()))
    core.host_services.call(KilledForMemory, _report_memory_kill)
    core.control.call(TurnMachinesOff, lambda _: machines.turn_all_off())
    machines.on_removed.append(announce_removal)
    core.on_started.append(start)
    core.on_stopping.append(machines.close)
    core.accounts.on_removed.append(machines.remove_user)
    core.accounts.on_suspended.append(machines.suspend_user)
    core.router.add(MachineRoutes(machines, core.audit))
    core.router.add(MachineAdminRoutes(machines, core))
    core.router.add(ExecRoute(machines))
    _add_dial_in(core, machines)
    return machines


async def _report_memory_kill(machine: Machine, _: KilledForMemory) -> None:
    mib = machine.record.booted.memory_mib
    machine.alert(
        f"A program was killed because the machine ran out of memory. It has {mib} MiB: "
        "run less at once, or ask an admin for more."
    )


def _add_dial_in(core: Core, machines: Machines) -> None:
    tokens = MachineTokens(machines, core.accounts)
    agents = AgentRoute(tokens)
    machines.drivers.add(DialOutDriver.name, lambda: DialOutDriver(machines.switchboard), hosting=False)
    machines.drivers.add(WsTermDriver.name, lambda: WsTermDriver(agents.is_connected), hosting=False)
    core.host_services.stream(OpenAgentLine, agents.serve_line)
    core.on_stopping.append(machines.switchboard.close)
    core.router.add(DialInRoutes(machines, tokens, core.audit))
    core.router.add(agents)
