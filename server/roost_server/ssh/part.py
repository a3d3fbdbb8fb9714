"""Puts the SSH front door together."""

import contextlib
import socket
from contextlib import AsyncExitStack

import asyncssh

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.machines.machines import Machines
from roost_server.settings import Settings
from roost_server.ssh.connection import SshConnections
from roost_server.ssh.keys import SshKeys
from roost_server.ssh.listener import bind_door, host_key, serving
from roost_server.ssh.routes import SshRoutes
from roost_server.ssh.settings import SshSettings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.terminals.terminals import Terminals
from roost_vm.tasks import Tasks


class FrontDoor:
    def __init__(self, connections: SshConnections, listener: socket.socket | None, key: asyncssh.SSHKey) -> None:
        self.port: int | None = listener.getsockname()[1] if listener else None
        """None when it is turned off."""
        self._serving = serving(connections, listener, key) if listener else contextlib.nullcontext()
        self._running = AsyncExitStack()

    async def open(self) -> None:
        await self._running.enter_async_context(self._serving)

    async def close(self) -> None:
        await self._running.aclose()


def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    cipher: Cipher,
    site: Site,
    router: Router,
    accounts: Accounts,
    audit: AuditLog,
    machines: Machines,
    terminals: Terminals,
) -> FrontDoor:
    connections = SshConnections(accounts, audit, tasks, machines, terminals, SshKeys(db))
    key = host_key(cipher.derive("ssh host key"))
    if listener := bind_door(settings.section(SshSettings), site.host):
        lifetime.enter_context(listener)
    door = FrontDoor(connections, listener, key)
    router.add(SshRoutes(connections, door.port, key.get_fingerprint()))
    return door
