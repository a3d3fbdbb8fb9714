"""Puts the tool bridge together."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.agent.schedules import Schedules
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.conversations import Conversations
from roost_server.egress.egress import Egress
from roost_server.http.feed import Feed
from roost_server.http.notices import Notifier
from roost_server.http.router import Router
from roost_server.http.tickets import Tickets
from roost_server.machines.machine import Machine
from roost_server.memory.part import MemoryPart
from roost_server.services.services import MachineServices
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.tools.actions import Namespace, namespace
from roost_server.tools.builtin.account import Account
from roost_server.tools.builtin.messages import AgentMessages, Notify
from roost_server.tools.builtin.schedule import Scheduling
from roost_server.tools.builtin.service import ServiceActions
from roost_server.tools.builtin.web import Web
from roost_server.tools.calls.calls import Calls
from roost_server.tools.calls.log import CallLog
from roost_server.tools.calls.routes import CallRoutes
from roost_server.tools.calls.running import CallServices
from roost_server.tools.catalog import Catalog
from roost_server.tools.command.bridge import Bridge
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
from roost_server.tools.sealed import SealedRecords
from roost_server.tools.settings import ToolSettings
from roost_vm.errors import RoostError
from roost_vm.link import PeerServices
from roost_vm.link.messages.tools import RunTool
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class ToolsPart:
    catalog: Catalog
    masks: Masks
    mail: Mailboxes
    call_log: CallLog
    calls: Calls
    bridge: Bridge
    local_mcp: LocalServers
    mcp_sessions: Pool[Any]


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    cipher: Cipher,
    feed: Feed,
    notifier: Notifier,
    tickets: Tickets,
    router: Router,
    host_services: PeerServices[Machine],
    accounts: Accounts,
    audit: AuditLog,
    conversations: Conversations,
    approvals: Approvals,
    egress: Egress,
    schedules: Schedules,
    services: MachineServices,
    memory: MemoryPart,
) -> ToolsPart:
    own = settings.section(ToolSettings)
    catalog, masks = Catalog(), Masks()
    call_log = CallLog(db, cipher, feed, own.tools_log_days)
    await call_log.recover()
    tasks.spawn(call_log.keep_pruning())
    calls = Calls(CallServices(call_log, approvals, masks, egress), conversations)
    bridge = Bridge(catalog, calls, call_log)
    host_services.stream(RunTool, bridge.serve)
    router.add(CallRoutes(call_log))

    catalog.add(namespace("account", Account(accounts)))
    catalog.add(namespace("agent-message", AgentMessages(conversations)))
    catalog.add(namespace("notify", Notify(notifier)))
    catalog.add(namespace("schedule", Scheduling(schedules)))
    catalog.add(namespace("service", ServiceActions(services)))
    catalog.add(namespace("web", Web()))
    mailboxes = Mailboxes(SealedRecords(db, cipher, "mail.1", MailAccount), Connections(egress, egress.extra_pem))
    _offer_mail(catalog, mailboxes, namespace("mail", MailActions(mailboxes, masks, memory)))
    router.add(MailRoutes(mailboxes, audit))
    for each in installed_namespaces():
        catalog.add(each)

    for name in own.mcp_servers:
        try:
            catalog.reserve(name)
        except RoostError as error:
            raise RoostError(f"The setting mcp_servers cannot have {name!r}. {error}") from None
    pool: Pool[Any] = Pool()
    lifetime.push_async_callback(pool.close)
    local = LocalServers(own.mcp_servers, settings.state_dir, accounts, pool)
    remote = RemoteServers(SealedRecords(db, cipher, "mcp.1", Remote), egress, feed, pool)
    catalog.sources += [local.namespaces, remote.namespaces]
    router.add(McpRoutes(audit, tickets, egress, approvals, catalog, local, remote))
    return ToolsPart(catalog, masks, mailboxes, call_log, calls, bridge, local, pool)


def _offer_mail(catalog: Catalog, mailboxes: Mailboxes, mail: Namespace) -> None:
    async def offer(user_id: str) -> list[Namespace]:
        return [mail if await mailboxes.find(user_id) else replace(mail, unavailable=NO_ACCOUNT)]

    catalog.reserve(mail.name)
    catalog.sources.append(offer)
