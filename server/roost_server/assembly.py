"""The one place that puts the server together, from the lowest layer up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.active import ActiveUsers
from roost_server.accounts.audit import AuditLog
from roost_server.accounts.routes import AccountRoutes, AdminRoutes
from roost_server.accounts.settings import SignOnSettings
from roost_server.accounts.sign_on import SignOnRoutes
from roost_server.agent import part as agent_part
from roost_server.backup.writing import Backups
from roost_server.browser import part as browser_part
from roost_server.control import AskAddress, Backup, RemoveUser, TurnMachinesOff, serving_control
from roost_server.conversations import part as conversations_part
from roost_server.deploy import part as deploy_part
from roost_server.egress import part as egress_part
from roost_server.environment import part as environment_part
from roost_server.files.routes import FileRoutes
from roost_server.flows import Flows
from roost_server.http.app_files import AppFiles
from roost_server.http.feed import Feed
from roost_server.http.listener import bind, serving
from roost_server.http.notices import Notifier
from roost_server.http.openapi import Description
from roost_server.http.router import Router
from roost_server.http.settings import GatewaySettings
from roost_server.http.site import Site
from roost_server.http.tickets import Tickets
from roost_server.inference import part as inference_part
from roost_server.machines import part as machines_part
from roost_server.machines.disks.pooling import disks_at_hand
from roost_server.machines.drivers.template_keeper import TemplateKeeper
from roost_server.machines.drivers.vms import spare_disk
from roost_server.machines.fleet import part as fleet_part
from roost_server.machines.machine import Machine
from roost_server.machines.spare_keeper import SpareKeeper
from roost_server.memory import part as memory_part
from roost_server.metrics.routes import Metrics
from roost_server.metrics.settings import MetricsSettings
from roost_server.previews import part as previews_part
from roost_server.proxy import part as proxy_part
from roost_server.push import part as push_part
from roost_server.review import part as review_part
from roost_server.services import part as services_part
from roost_server.settings import Settings
from roost_server.ssh import part as ssh_part
from roost_server.standby.holding import holding_lock
from roost_server.store.cipher import Cipher
from roost_server.store.database import open_database
from roost_server.store.disk import make_state_dir, state_lock
from roost_server.store.settings import StoreSettings
from roost_server.terminals import part as terminals_part
from roost_server.tools import part as tools_part
from roost_vm.link import PeerServices, Services
from roost_vm.tasks import Tasks


async def _build(settings: Settings, lifetime: contextlib.AsyncExitStack, term: int | None) -> Flows:
    """Nothing is started. `lifetime` closes what the parts open."""
    db = open_database(settings.state_dir, settings.section(StoreSettings).database_url, term)
    lifetime.callback(db.close)
    tasks = await lifetime.enter_async_context(Tasks())
    cipher = Cipher.load(settings.state_dir)
    site = Site(settings.section(GatewaySettings))
    feed, tickets = Feed(), Tickets()
    notifier = Notifier(feed, tasks)
    accounts, audit = Accounts(db, cipher), AuditLog(db)
    users = lifetime.enter_context(contextlib.closing(ActiveUsers(accounts)))
    router = Router(site, feed, accounts.authenticate, accounts.watch)
    guests: PeerServices[Machine] = PeerServices()  # What a guest may ask of the host.
    https = deploy_part.build(settings, tasks, site)
    lifetime.push_async_callback(https.stop)

    machines = machines_part.build(settings, db, accounts, audit, router, guests, lambda: flows)
    await fleet_part.build(settings, lifetime, tasks, db, site, router, machines)
    chat = conversations_part.build(settings, db, feed, router)
    egress = await egress_part.build(
        settings, lifetime, tasks, db, cipher, feed, router, accounts, users, audit, chat.approvals
    )
    inference = await inference_part.build(settings, lifetime, tasks, db, feed, router, accounts, users, audit, egress)
    provisioning = await proxy_part.build(settings, lifetime, db, router, guests, users, audit, egress, inference.relay)
    terminals = terminals_part.build(db, cipher, accounts, audit, router, guests, machines)
    router.add(FileRoutes(accounts, tickets, feed, machines))
    previews = previews_part.build(
        settings, lifetime, tasks, db, cipher, site, feed, tickets, router, accounts, audit, https, machines
    )
    environment = environment_part.build(db, feed, router, audit, machines, egress.secrets)
    services = services_part.build(db, feed, router, audit, machines)
    review_part.build(tasks, feed, router, machines, chat.conversations, egress)
    ssh = ssh_part.build(
        settings, lifetime, tasks, db, cipher, site, router, accounts, audit, machines, terminals.terminals
    )
    agent = await agent_part.build(
        settings,
        lifetime,
        db,
        feed,
        notifier,
        router,
        guests,
        audit,
        machines,
        chat,
        provisioning,
        inference,
    )
    push_part.build(settings, db, cipher, site, router, notifier, egress.egress)
    memory = memory_part.build(
        settings,
        lifetime,
        db,
        cipher,
        feed,
        notifier,
        tickets,
        router,
        guests,
        accounts,
        machines,
        chat.conversations,
        inference,
    )
    tools = await tools_part.build(
        settings,
        lifetime,
        tasks,
        db,
        cipher,
        feed,
        notifier,
        tickets,
        router,
        guests,
        accounts,
        audit,
        chat.conversations,
        chat.approvals,
        egress.egress,
        agent.schedules,
        services,
        memory,
    )
    browser = browser_part.build(
        settings, tasks, db, cipher, site, feed, notifier, router, audit, chat.approvals, egress.egress, tools
    )
    metrics = Metrics(
        router, accounts, machines, agent.failures.counts, settings.section(MetricsSettings).metrics_token
    )
    router.on_answered.append(metrics.answered)
    templates = TemplateKeeper(db, machines.drivers, machines.host.settings)
    spares = SpareKeeper(spare_disk(settings), db, machines.host, templates, provisioning.authorities_digest)

    flows: Flows = Flows(
        settings,
        tasks,
        db,
        site,
        router,
        feed,
        notifier,
        tickets,
        accounts,
        https,
        machines,
        templates,
        spares,
        chat,
        egress,
        inference,
        provisioning,
        terminals,
        previews,
        environment,
        services,
        ssh,
        agent,
        memory,
        tools,
        browser,
        metrics,
    )
    router.add(AccountRoutes(accounts, audit, feed, flows))
    router.add(AdminRoutes(accounts, audit, flows))
    router.add(SignOnRoutes(db, accounts, audit, settings.section(SignOnSettings)))
    for routes in (feed, metrics, Description(router)):
        router.add(routes)
    return flows


def _control(server: Flows) -> Services:
    """What the operator's own commands may ask of the server."""
    control = Services()
    control.call(RemoveUser, lambda request: server.remove_user(request.user_id))
    control.call(AskAddress, lambda _: asyncio.sleep(0, server.site.url))
    control.call(TurnMachinesOff, lambda _: server.machines.turn_all_off())
    control.stream(Backup, Backups(server.settings, server.db, server.machines).write)
    return control


@contextlib.asynccontextmanager
async def open_server(settings: Settings, term: int | None = None) -> AsyncIterator[Flows]:
    """A server that holds the state folder and answers the operator's commands, with nothing started.

    On PostgreSQL it takes the gateways' lock too, unless a keeper holds that for it and gives the `term`.
    """
    async with contextlib.AsyncExitStack() as lifetime:
        make_state_dir(settings.state_dir)
        lifetime.enter_context(state_lock(settings.state_dir))
        await lifetime.enter_async_context(disks_at_hand(settings.state_dir))
        if term is None and settings.section(StoreSettings).database_url:
            term = await lifetime.enter_async_context(holding_lock(settings))
        server = await _build(settings, lifetime, term)
        lifetime.push_async_callback(server.stop_server)
        await lifetime.enter_async_context(serving_control(settings.state_dir, _control(server)))
        yield server


@contextlib.asynccontextmanager
async def run_server(
    settings: Settings, app_files: AppFiles | None = None, term: int | None = None
) -> AsyncIterator[Flows]:
    """Answer requests for as long as the block lasts."""
    async with open_server(settings, term) as server:
        with bind(server.site.host, server.site.port) as listener:
            server.site.port = listener.getsockname()[1]
            server.router.add(app_files or AppFiles())
            await server.start_server()
            async with serving(server.router, listener):
                yield server
