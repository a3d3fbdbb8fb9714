"""Puts the terminals' part of the server together."""

from functools import partial

from roost_server.core import Core
from roost_server.machines import Machine, Machines, State
from roost_server.terminals.news import News, TerminalsChanged
from roost_server.terminals.routes import TerminalRoutes
from roost_server.terminals.saved import SavedScreens
from roost_server.terminals.shares import Shares, shares_made_by
from roost_server.terminals.sockets import TerminalSockets
from roost_server.terminals.terminals import Terminals
from roost_vm.link import Link
from roost_vm.link.messages import terminals as wire


async def build(core: Core, machines: Machines) -> Terminals:
    saved = SavedScreens(core.db, core.cipher)
    shares = Shares(core.db)
    core.accounts.grant_finders.append(shares_made_by)
    terminals = Terminals(saved)
    core.router.add(TerminalRoutes(machines, terminals, shares, core.audit))
    core.router.add(TerminalSockets(machines, terminals, shares, core.accounts))

    async def awake(machine: Machine, link: Link, _cold: bool) -> None:
        await saved.forget(machine)
        await News(machine, core.feed, core.notifier, shares).follow(link)

    async def turned_off(machine: Machine) -> None:
        core.feed.publish(machine.user_id, TerminalsChanged(machine.id, []))
        await saved.forget(machine)

    def changed(machine: Machine) -> None:
        if machine.state in (State.OFF, State.FAILED):
            core.tasks.spawn(turned_off(machine))

    machines.on_awake.append(awake)
    machines.before_sleep.append(saved.save)
    machines.on_change.append(changed)

    # Init offers its services only to the host, so programs in the machine reach their terminals by way of it.
    for request, reply in (
        (wire.ListTerminals, wire.TerminalList),
        (wire.CreateTerminal, wire.TerminalInfo),
        (wire.ReadScreen, wire.ScreenText),
        (wire.TypeText, wire.TerminalInfo),
    ):
        core.host_services.call(request, partial(terminals.pass_back, reply=reply))
    return terminals
