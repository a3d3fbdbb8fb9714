"""Puts the SSH front door together."""

import contextlib
import logging
import socket
from contextlib import AsyncExitStack

import asyncssh

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.settings import Settings
from roost_server.ssh.connection import SshConnection, SshConnections
from roost_server.ssh.keys import SshKeys
from roost_server.ssh.listener import bind_door, host_key, server_options
from roost_server.ssh.routes import SshRoutes
from roost_server.ssh.settings import SshSettings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.terminals.terminals import Terminals
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.tasks import Tasks


class FrontDoor:
    def __init__(self, connections: SshConnections, listener: socket.socket | None, key: asyncssh.SSHKey) -> None:
        self.port: int | None = listener.getsockname()[1] if listener else None
        """None when it is turned off."""
        self._connections = connections
        self._listener = listener
        self._key = key
        self._acceptor: asyncssh.SSHAcceptor | None = None

    async def open(self) -> None:
        asyncssh.set_log_level(logging.WARNING)  # Below that it logs each command, which may hold a secret.
        if self._listener:
            self._acceptor = await asyncssh.listen(
                sock=self._listener,
                server_factory=lambda: SshConnection(self._connections),
                **server_options(self._key),
            )

    async def listen_again(self, machine: Machine, link: Link) -> None:
        """Put `-R` and agents back, before whatever woke the machine can miss them."""
        for listener in [each for connection in self._connections.open for each in connection.listeners]:
            if listener.machine is machine:
                with contextlib.suppress(RoostError):  # It goes on trying.
                    await listener.listen(link)

    async def close(self) -> None:
        if self._acceptor:
            self._acceptor.close()
        for each in list(self._connections.open):
            each.end("The server is stopping.")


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
    router.add(SshRoutes(connections, door.port, key))
    return door
