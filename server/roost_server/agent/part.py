"""Puts the agent together."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from roost_server.accounts.audit import AuditLog
from roost_server.agent.aftermath import TurnNotices, TurnRecorder
from roost_server.agent.dispatch import Dispatcher
from roost_server.agent.forks import ConversationForks
from roost_server.agent.guest_chat import GuestChat
from roost_server.agent.harnesses import Harnesses
from roost_server.agent.known.installer import Installer
from roost_server.agent.known.launcher import Launcher
from roost_server.agent.known.logins import LoginFinder
from roost_server.agent.known.routes import KnownAgentRoutes
from roost_server.agent.placements import Placements
from roost_server.agent.readiness import Readiness
from roost_server.agent.rewinding import Rewinder
from roost_server.agent.roster_routes import RosterRoutes
from roost_server.agent.routes import ConversationRoutes, PreferenceRoutes
from roost_server.agent.schedule_routes import ScheduleRoutes
from roost_server.agent.schedules import Schedules
from roost_server.agent.webhook import WebhookRoutes
from roost_server.conversations.failures import FailureReport
from roost_server.conversations.part import ConversationsPart
from roost_server.conversations.settings import AgentSettings
from roost_server.http.feed import Feed
from roost_server.http.notices import Notifier
from roost_server.http.router import Router
from roost_server.inference.part import InferencePart
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.proxy.provisioning import Provisioning
from roost_server.settings import Settings
from roost_server.store.database import Database
from roost_vm.link import PeerServices
from roost_vm.link.messages.agent import AttachHarness, HasNews
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class AgentPart:
    dispatcher: Dispatcher
    placements: Placements
    readiness: Readiness
    recorder: TurnRecorder
    schedules: Schedules
    failures: FailureReport
    forks: ConversationForks
    logins: LoginFinder
    tasks: Tasks
    """The turns that run, and what follows them."""


async def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    db: Database,
    feed: Feed,
    notifier: Notifier,
    router: Router,
    host_services: PeerServices[Machine],
    audit: AuditLog,
    machines: Machines,
    chat: ConversationsPart,
    provisioning: Provisioning,
    inference: InferencePart,
) -> AgentPart:
    own = settings.section(AgentSettings)
    tasks = await lifetime.enter_async_context(Tasks())
    harnesses = Harnesses()
    chooser = inference.models
    placements = Placements(harnesses, chooser, inference.loopback, db)
    installer = Installer(chat.log, feed, tasks)
    launcher = Launcher(installer, inference.providers, provisioning, own.model)
    rewinder = Rewinder(chat.log, machines, harnesses)
    dispatcher = Dispatcher(chat.log, chat.updates, placements, chooser, launcher, machines, rewinder, own, tasks)
    readiness = Readiness(placements, machines, db, own, tasks)
    recorder = TurnRecorder(chat.log, db, machines, harnesses, own, tasks)
    failures = FailureReport(db, feed, tasks)
    schedules = Schedules(chat.log, chat.conversations, notifier)
    forks = ConversationForks(chat.log, chat.conversations, machines, own, audit, tasks)
    logins = LoginFinder(chat.log, provisioning.sign_ins)
    chat.log.listeners.append(forks.committed)
    chat.log.listeners += [recorder.committed, TurnNotices(chat.log, notifier, tasks).committed, failures.committed]
    host_services.stream(AttachHarness, harnesses.attach)
    host_services.call(HasNews, dispatcher.hear_news)
    GuestChat(chat.conversations, chat.approvals).install(host_services)
    router.add(ConversationRoutes(chat.conversations, machines, harnesses))
    router.add(PreferenceRoutes(db, own, chooser, provisioning))
    router.add(RosterRoutes(chat.log, audit))
    router.add(KnownAgentRoutes(machines, installer, launcher, provisioning.sign_ins, chat.log, audit))
    router.add(ScheduleRoutes(schedules, machines))
    router.add(WebhookRoutes(chat.log, chat.conversations, machines, audit))
    router.add(rewinder)
    router.add(forks)
    router.add(readiness)
    router.add(failures)
    return AgentPart(dispatcher, placements, readiness, recorder, schedules, failures, forks, logins, tasks)
