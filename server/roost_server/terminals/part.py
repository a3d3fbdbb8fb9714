"""Puts the terminals' part of the server together."""

from dataclasses import dataclass
from functools import partial

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.router import Router
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.terminals.routes import TerminalRoutes
from roost_server.terminals.saved import SavedScreens
from roost_server.terminals.shares import Shares
from roost_server.terminals.sockets import TerminalSockets
from roost_server.terminals.terminals import Terminals
from roost_vm.link import PeerServices
from roost_vm.link.messages import terminals as wire


@dataclass(frozen=True)
class TerminalsPart:
    terminals: Terminals
    saved: SavedScreens
    shares: Shares


def build(
    db: Database,
    cipher: Cipher,
    accounts: Accounts,
    audit: AuditLog,
    router: Router,
    host_services: PeerServices[Machine],
    machines: Machines,
) -> TerminalsPart:
    saved = SavedScreens(db, cipher)
    shares = Shares(db)
    terminals = Terminals(saved)
    router.add(TerminalRoutes(machines, terminals, shares, audit))
    router.add(TerminalSockets(machines, terminals, shares, accounts))
    # Init offers its services only to the host, so programs in the machine reach their terminals by way of it.
    for request, reply in (
        (wire.ListTerminals, wire.TerminalList),
        (wire.CreateTerminal, wire.TerminalInfo),
        (wire.ReadScreen, wire.ScreenText),
        (wire.TypeText, wire.TerminalInfo),
    ):
        host_services.call(request, partial(terminals.pass_back, reply=reply))
    return TerminalsPart(terminals, saved, shares)
