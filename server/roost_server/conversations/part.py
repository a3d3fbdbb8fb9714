"""Puts conversations and approvals together."""

from dataclasses import dataclass

from roost_server.conversations.approval_routes import ApprovalRoutes
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.archive_routes import ArchiveRoutes
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.log import ConversationLog
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.updates import Updates
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.settings import Settings
from roost_server.store.database import Database


@dataclass(frozen=True)
class ConversationsPart:
    log: ConversationLog
    updates: Updates
    conversations: Conversations
    approvals: Approvals


def build(settings: Settings, db: Database, feed: Feed, router: Router) -> ConversationsPart:
    own = settings.section(AgentSettings)
    log = ConversationLog(db, own.agent_log_mib << 20)
    updates = Updates(log, feed)
    approvals = Approvals(log)
    router.add(ApprovalRoutes(approvals))
    router.add(ArchiveRoutes(log, db))
    return ConversationsPart(log, updates, Conversations(log, updates, own), approvals)
