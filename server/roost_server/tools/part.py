"""Puts the tool bridge together."""

from dataclasses import dataclass, replace
from typing import Any

from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.inbox.approvals import Approvals
from roost_server.inbox.part import Inbox
from roost_server.memory.part import Memory
from roost_server.tools.actions import Namespace, namespace
from roost_server.tools.bridge import Bridge
from roost_server.tools.builtin.account import Account
from roost_server.tools.builtin.messages import AgentMessages, Notify
from roost_server.tools.builtin.schedule import Scheduling
from roost_server.tools.builtin.web import Web
from roost_server.tools.calls import Calls
from roost_server.tools.catalog import Catalog
from roost_server.tools.journal import Journal
from roost_server.tools.mail.account import MailAccount
from roost_server.tools.mail.actions import MailActions
from roost_server.tools.mail.connections import Connections
from roost_server.tools.mail.mailboxes import NO_ACCOUNT, Mailboxes
from roost_server.tools.mail.routes import MailRoutes
from roost_server.tools.masking import Masks
from roost_server.tools.mcp.local import LocalServers
from roost_server.tools.mcp.pool import Pool
from roost_server.tools.mcp.records import Remote
from roost_server.tools.mcp.remote import RemoteServers
from roost_server.tools.mcp.routes import McpRoutes
from roost_server.tools.plugins import installed_namespaces
from roost_server.tools.routes import CallRoutes
from roost_server.tools.running import Means
from roost_server.tools.sealed import Sealed
from roost_server.tools.settings import ToolSettings
from roost_vm.errors import RoostError
from roost_vm.link.messages.tools import RunTool


@dataclass(frozen=True)
class Tools:
    catalog: Catalog
    masks: Masks
    mail: Mailboxes
    journal: Journal
    approvals: Approvals

    def add(self, namespace: Namespace) -> None:
        self.catalog.add(namespace)


async def build(core: Core, egress: Egress, inbox: Inbox, memory: Memory) -> Tools:
    settings = core.settings.section(ToolSettings)
    catalog, masks = Catalog(), Masks()
    journal = Journal(core.db, core.cipher, core.feed, settings.tools_log_days)
    await journal.recover()
    core.tasks.spawn(journal.keep_pruning())
    calls = Calls(Means(journal, inbox.approvals, masks, egress), inbox.conversations)
    bridge = Bridge(catalog, calls, journal)
    core.host_services.stream(RunTool, bridge.serve)
    core.on_stopping.append(bridge.stop)
    core.accounts.on_suspended.append(calls.stop)
    core.router.add(CallRoutes(journal))

    catalog.add(namespace("account", Account(core.accounts)))
    catalog.add(namespace("agent-message", AgentMessages(inbox.conversations)))
    catalog.add(namespace("notify", Notify(core.notifier)))
    catalog.add(namespace("schedule", Scheduling(inbox.schedules)))
    catalog.add(namespace("web", Web()))
    mailboxes = _add_mail(core, egress, memory, catalog, masks)
    for each in installed_namespaces():
        catalog.add(each)
    _add_mcp(core, egress, inbox, catalog, settings)
    return Tools(catalog, masks, mailboxes, journal, inbox.approvals)


def _add_mail(core: Core, egress: Egress, memory: Memory, catalog: Catalog, masks: Masks) -> Mailboxes:
    connections = Connections(egress, egress.extra_pem)
    mailboxes = Mailboxes(Sealed(core.db, core.cipher, "mail.1", MailAccount), connections)

    mail = namespace("mail", MailActions(mailboxes, masks, memory))

    async def offer(user_id: str) -> list[Namespace]:
        return [mail if await mailboxes.find(user_id) else replace(mail, unavailable=NO_ACCOUNT)]

    catalog.reserve(mail.name)
    catalog.sources.append(offer)
    core.router.add(MailRoutes(mailboxes, core.audit))
    return mailboxes


def _add_mcp(core: Core, egress: Egress, inbox: Inbox, catalog: Catalog, settings: ToolSettings) -> None:
    for name in settings.mcp_servers:
        try:
            catalog.reserve(name)
        except RoostError as error:
            raise RoostError(f"The setting mcp_servers cannot have {name!r}. {error}") from None
    pool: Pool[Any] = Pool()
    local = LocalServers(settings.mcp_servers, core.settings.state_dir, core.accounts, pool)
    remote = RemoteServers(Sealed(core.db, core.cipher, "mcp.1", Remote), egress, core.feed, pool)

    async def start() -> None:
        local.start(core.tasks)

    async def disconnect(user_id: str) -> None:
        pool.drop(user_id)

    catalog.sources += [local.namespaces, remote.namespaces]
    core.on_started.append(start)
    core.lifetime.push_async_callback(pool.close)
    core.accounts.on_suspended.append(disconnect)
    core.router.add(McpRoutes(core, egress, inbox.approvals, catalog, local, remote))
