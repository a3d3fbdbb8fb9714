"""Puts the tool bridge together."""

from dataclasses import dataclass, replace

from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.egress.settings import EgressSettings
from roost_server.egress.trust import Trust
from roost_server.inbox.part import Inbox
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
from roost_server.tools.plugins import installed_namespaces
from roost_server.tools.routes import CallRoutes
from roost_server.tools.running import Means
from roost_server.tools.sealed import Sealed
from roost_server.tools.settings import ToolSettings
from roost_vm.link.messages.tools import RunTool


@dataclass(frozen=True)
class Tools:
    catalog: Catalog
    masks: Masks
    mail: Mailboxes
    journal: Journal

    def add(self, namespace: Namespace) -> None:
        self.catalog.add(namespace)


async def build(core: Core, egress: Egress, inbox: Inbox) -> Tools:
    settings = core.settings.section(ToolSettings)
    catalog, masks = Catalog(), Masks()
    journal = Journal(core.db, core.cipher, settings.tools_log_days)
    await journal.recover()
    core.tasks.spawn(journal.keep_pruning())
    calls = Calls(Means(journal, inbox.approvals, masks, egress), inbox.conversations)
    bridge = Bridge(catalog, calls, journal)
    core.host_services.stream(RunTool, bridge.serve)
    core.on_stopping.append(bridge.stop)
    core.accounts.on_suspended.append(calls.stop)
    core.on_user_removed.append(calls.stop)
    core.router.add(CallRoutes(journal))

    catalog.add(namespace("account", Account(core.accounts)))
    catalog.add(namespace("agent-message", AgentMessages(inbox.conversations)))
    catalog.add(namespace("notify", Notify(core.notifier)))
    catalog.add(namespace("schedule", Scheduling(inbox.schedules)))
    catalog.add(namespace("web", Web()))
    mailboxes = _add_mail(core, egress, catalog, masks)
    for each in installed_namespaces():
        catalog.add(each)
    return Tools(catalog, masks, mailboxes, journal)


def _add_mail(core: Core, egress: Egress, catalog: Catalog, masks: Masks) -> Mailboxes:
    connections = Connections(egress, Trust(core.settings.section(EgressSettings).upstream_ca).extra_pem)
    mailboxes = Mailboxes(Sealed(core.db, core.cipher, "mail.1", MailAccount), connections)

    async def file(user_id: str, mail: object, sent: bool) -> None:
        pass

    mail = namespace("mail", MailActions(mailboxes, masks, file))

    async def offer(user_id: str) -> list[Namespace]:
        return [mail if await mailboxes.find(user_id) else replace(mail, unavailable=NO_ACCOUNT)]

    catalog.reserve(mail.name)
    catalog.sources.append(offer)
    core.router.add(MailRoutes(mailboxes, core.audit))
    return mailboxes
