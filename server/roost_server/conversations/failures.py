"""Telling the operator what goes wrong in users' turns: in the server's log, in metrics, and by user.

None of these holds a turn's own words. Even an error's sentence can quote the chat, so only its cause is told.
"""

import logging
from collections import Counter

from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_server.accounts.tables import User
from roost_server.conversations.log import Change
from roost_server.conversations.shapes import Failures
from roost_server.conversations.tables import ConversationRow, FailureRow
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.store.database import Database
from roost_vm.link.messages.agent_events import Event, Prepared, TurnEnded
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

PATH = "/api/v1/admin/failures"
CAUSES = {
    "clone_failed": "A repository could not be cloned",
    "setup_failed": "A repository's set-up failed",
    "budget_spent": "The budget was spent",
    "no_model_key": "There was no model key",
    "no_provider": "The model's provider was not there",
    "key_refused": "The provider refused the key",
    "unknown_model": "The provider did not know the model",
    "request_refused": "A model request was refused",
    "provider_failed": "The provider failed, or was out of reach",
    "declined": "The model declined to answer",
    "agent_failed": "An agent that the user brought failed",
    "sign_in_needed": "An agent that the user brought was not signed in",
    "no_machine": "The machine did not start",
    "other": "Something else failed",
}


class FailureReport:
    def __init__(self, db: Database, feed: Feed, tasks: Tasks) -> None:
        self.counts = Counter(dict.fromkeys(CAUSES, 0))
        """By cause, since the server started."""
        self._db = db
        self._feed = feed
        self._tasks = tasks

    def committed(self, change: Change) -> None:
        for row, entry in change.entries:
            if cause := _cause(entry.event):
                self.counts[cause] += 1
                self._tasks.spawn(self._record(row, cause, entry.at))

    async def _record(self, row: ConversationRow, cause: str, at: float) -> None:
        def count(session: Session) -> tuple[User | None, list[str]]:
            if user := session.get(User, row.user_id):
                tally = session.get(FailureRow, (user.id, cause)) or FailureRow(user_id=user.id, cause=cause)
                tally.count, tally.last_at = tally.count + 1, at
                session.add(tally)
            return user, list(session.scalars(select(User.id).where(User.admin)))

        user, admin_ids = await self._db.run(count)
        name = user.name if user else row.user_id
        log.warning("%s: user=%s cause=%s conversation=%s model=%s", CAUSES[cause], name, cause, row.id, row.model)
        for admin_id in admin_ids:
            self._feed.changed(admin_id, PATH)

    @route("GET", PATH, access=Access.ADMIN)
    async def all(self, call: Call) -> list[Failures]:
        """What has gone wrong in the turns of every user, or of `?user=ID`, latest first."""
        query = select(FailureRow, User.name).join(User).order_by(FailureRow.last_at.desc())
        user_id = call.query("user")
        return [
            Failures(row.user_id, name, row.cause, CAUSES[row.cause], row.count, row.last_at)
            for row, name in await self._db.run(lambda session: session.execute(query).all())
            if user_id in (None, row.user_id)
        ]


def _cause(event: Event) -> str | None:
    match event:
        case Prepared(setup="failed"):
            return "setup_failed"
        case TurnEnded(outcome="refused"):
            return "declined"
        case TurnEnded(outcome="failed"):
            # A machine may name any cause at all.
            return event.cause if event.cause in CAUSES else "other"
    return None
