"""Puts the SSH front door together."""

import contextlib

from roost_server.core import Core
from roost_server.machines import Machines
from roost_server.ssh.keys import Keys, keys_made_by
from roost_server.ssh.listener import bind_door, host_key, serving
from roost_server.ssh.routes import SshRoutes
from roost_server.ssh.settings import SshSettings
from roost_server.ssh.visit import House
from roost_server.terminals.terminals import Terminals


async def build(core: Core, machines: Machines, terminals: Terminals) -> SshRoutes:
    house = House(core, machines, terminals, Keys(core.db))
    key = host_key(core.cipher.derive("ssh host key"))
    listener = bind_door(core.settings.section(SshSettings), core.site.host)
    routes = SshRoutes(house, listener.getsockname()[1] if listener else None, key.get_fingerprint())
    core.router.add(routes)
    core.accounts.grant_finders.append(keys_made_by)
    if listener:
        core.lifetime.enter_context(listener)
        running = contextlib.AsyncExitStack()
        core.on_started.append(lambda: running.enter_async_context(serving(house, listener, key)))
        core.on_stopping.append(running.aclose)
    return routes
