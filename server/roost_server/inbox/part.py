"""Puts the inbox together."""

from collections.abc import Callable
from dataclasses import dataclass

from roost_server.core import Core
from roost_server.egress.egress import Egress
from roost_server.inbox import preferences
from roost_server.inbox.aftermath import Notices, Recorder
from roost_server.inbox.approval_routes import ApprovalRoutes
from roost_server.inbox.approvals import Approvals
from roost_server.inbox.asking import Ask
from roost_server.inbox.conversations import Conversations
from roost_server.inbox.dispatch import Dispatcher
from roost_server.inbox.failures import FailureReport
from roost_server.inbox.guest_chat import GuestChat
from roost_server.inbox.harnesses import Harnesses
from roost_server.inbox.log import Log
from roost_server.inbox.placements import Placements
from roost_server.inbox.routes import ConversationRoutes, PreferenceRoutes
from roost_server.inbox.schedule_routes import ScheduleRoutes
from roost_server.inbox.schedules import Schedules
from roost_server.inbox.settings import AgentSettings
from roost_server.inbox.updates import Updates
from roost_server.inbox.webhook import WebhookRoutes, webhook_made_by
from roost_server.machines import Machines
from roost_vm.link.messages.agent import AttachHarness
from roost_vm.link.messages.agent_chat import Approval
from roost_vm.tasks import Tasks


@dataclass
class Inbox:
    conversations: Conversations
    approvals: Approvals
    schedules: Schedules
    failures: FailureReport


async def build(core: Core, machines: Machines, egress: Egress) -> Inbox:
    settings = core.settings.section(AgentSettings)
    tasks = await core.lifetime.enter_async_context(Tasks())
    log = Log(core.db, settings.agent_log_mib << 20)
    updates = Updates(log, core.feed)
    conversations = Conversations(log, updates, settings)
    failures = FailureReport(core.db, core.feed, tasks)
    inbox = Inbox(conversations, Approvals(log), Schedules(log, conversations, core.notifier), failures)
    harnesses = Harnesses()
    placements = Placements(harnesses, egress, core.db)
    dispatcher = Dispatcher(log, updates, placements, machines, settings, tasks)
    recorder = Recorder(log, core.db, machines, harnesses, settings, tasks)
    log.listeners += [recorder.committed, Notices(log, core.notifier, tasks).committed, failures.committed]

    async def start() -> None:
        await dispatcher.resume_all()
        tasks.spawn(inbox.schedules.run())
        # Pushed last, so that it runs before any part that waits for an approval is stopped.
        core.lifetime.callback(inbox.approvals.keep_pending)

    async def stop() -> None:
        # Before the machines go down, so that open turns stay open and do not fail.
        log.listeners.clear()
        await tasks.close()
        await placements.close()

    core.on_started.append(start)
    core.on_stopping.append(stop)
    core.accounts.grant_finders.append(webhook_made_by)
    # First, because a command can be ended only while its machine is awake.
    core.accounts.on_suspended.insert(0, dispatcher.halt_suspended)
    machines.on_awake.extend((dispatcher.retry_stranded, recorder.on_awake))
    core.host_services.stream(AttachHarness, harnesses.attach)
    GuestChat(conversations, inbox.approvals).install(core.host_services)
    _join_egress(core, egress, inbox.approvals, settings)
    core.router.add(ConversationRoutes(conversations, machines, harnesses))
    core.router.add(PreferenceRoutes(core.db, settings, egress))
    core.router.add(ApprovalRoutes(inbox.approvals))
    core.router.add(ScheduleRoutes(inbox.schedules))
    core.router.add(WebhookRoutes(log, conversations, core.audit))
    core.router.add(failures)
    return inbox


def _join_egress(core: Core, egress: Egress, approvals: Approvals, settings: AgentSettings) -> None:
    async def guest_may_infer(user_id: str) -> bool:
        return (await core.db.run(lambda session: preferences.read(session, user_id, settings))).placement == "guest"

    async def ask_host(user_id: str, host: str) -> bool | None:
        decision = await approvals.ask(user_id, Ask("host", host, f"Let your machine reach {host}"))
        return None if decision.state == "withdrawn" else decision.allowed

    async def withdraw_hosts(user_id: str, reason: Callable[[str], str | None]) -> None:
        for approval in await approvals.pending(user_id):
            if approval.kind == "host" and (why := reason(approval.subject)):
                await approvals.settle(user_id, "host", approval.subject, "withdrawn", why)

    def decided(user_id: str, approval: Approval) -> None:
        # After a restart, nobody in egress is waiting for this decision.
        if approval.kind == "host" and approval.state == "allowed":
            core.tasks.spawn(egress.allow_host(user_id, approval.subject))

    egress.guest_may_infer = guest_may_infer
    egress.ask_host = ask_host
    egress.withdraw_hosts = withdraw_hosts
    approvals.listeners.append(decided)
