"""The one place that puts the server together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from roost_server.accounts.routes import AccountRoutes, AdminRoutes
from roost_server.browser import part as browser_part
from roost_server.control import AskAddress, RemoveUser, serving_control
from roost_server.core import Core
from roost_server.deploy import part as deploy_part
from roost_server.egress import part as egress_part
from roost_server.egress.egress import Egress
from roost_server.files import part as files_part
from roost_server.fleet import part as fleet_part
from roost_server.fleet.ledger import Ledger
from roost_server.gateway.app_files import AppFiles
from roost_server.gateway.listener import bind, serving
from roost_server.gateway.openapi import Description
from roost_server.inbox import part as inbox_part
from roost_server.machines import Machines
from roost_server.machines import part as machines_part
from roost_server.memory import part as memory_part
from roost_server.operations import part as operations_part
from roost_server.previews import part as previews_part
from roost_server.push import part as push_part
from roost_server.push.sender import Sender
from roost_server.settings import Settings
from roost_server.ssh import part as ssh_part
from roost_server.ssh.routes import SshRoutes
from roost_server.store.disk import make_state_dir, state_lock
from roost_server.terminals import part as terminals_part
from roost_server.tools import part as tools_part


@dataclass(frozen=True)
class Parts:
    machines: Machines
    egress: Egress
    inbox: inbox_part.Inbox
    memory: memory_part.Memory
    tools: tools_part.Tools
    browser: browser_part.Browser
    push: Sender
    ssh: SshRoutes
    fleet: Ledger


@dataclass(frozen=True)
class Server:
    core: Core
    parts: Parts


async def build_parts(core: Core) -> Parts:
    """Parts start in this order, and stop in the reverse."""
    machines = await machines_part.build(core)
    terminals = await terminals_part.build(core, machines)
    await files_part.build(core, machines)
    await previews_part.build(core, machines, await deploy_part.build(core))
    ssh = await ssh_part.build(core, machines, terminals)
    egress = await egress_part.build(core, machines)
    inbox = await inbox_part.build(core, machines, egress)
    push = await push_part.build(core, egress)
    memory = await memory_part.build(core, machines, egress, inbox.conversations)
    tools = await tools_part.build(core, egress, inbox, memory)
    browser = await browser_part.build(core, egress, tools)
    fleet = await fleet_part.build(core, machines)
    await operations_part.build(core, machines, inbox.failures.counts)
    return Parts(machines, egress, inbox, memory, tools, browser, push, ssh, fleet)


@contextlib.asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[Server]:
    """A server that holds the state folder and answers the operator's commands, with nothing started."""
    async with contextlib.AsyncExitStack() as lifetime:
        make_state_dir(settings.state_dir)
        lifetime.enter_context(state_lock(settings.state_dir))
        core = Core(settings, lifetime)
        core.router.add(AccountRoutes(core.accounts, core.audit, core.feed))
        core.router.add(AdminRoutes(core.accounts, core.audit))
        core.router.add(core.feed)
        core.router.add(Description(core.router))
        core.control.call(RemoveUser, lambda request: core.accounts.remove_user(request.user_id))
        core.control.call(AskAddress, lambda _: asyncio.sleep(0, core.site.url))
        parts = await build_parts(core)
        lifetime.push_async_callback(core.tasks.close)
        for stop in core.on_stopping:
            lifetime.push_async_callback(stop)
        await lifetime.enter_async_context(serving_control(settings.state_dir, core.control))
        yield Server(core, parts)


@contextlib.asynccontextmanager
async def run_server(settings: Settings, app_files: AppFiles | None = None) -> AsyncIterator[Server]:
    """Answer requests for as long as the block lasts."""
    async with open_server(settings) as server:
        core = server.core
        with bind(core.site.host, core.site.port) as listener:
            core.site.port = listener.getsockname()[1]
            core.router.add(app_files or AppFiles())
            for start in core.on_started:
                await start()
            async with serving(core.router, listener):
                yield server
