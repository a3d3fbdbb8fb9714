"""The audit log: who changed what, and from where."""

import logging

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from roost_server.accounts.tables import AuditEntry
from roost_server.http.routing import Call
from roost_server.store.database import Database

log = logging.getLogger("roost.audit")

MAX_ENTRIES = 200_000
PAGE_ENTRIES = 100
MAX_DETAIL_CHARS = 500


class AuditLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def record(self, actor: str, action: str, detail: str = "", address: str | None = None) -> None:
        """`actor` is a user's name, or `operator` for the server's own command line. `detail` must hold no secret."""
        entry = AuditEntry(actor=actor, action=action, detail=detail[:MAX_DETAIL_CHARS], address=address)

        def append(session: Session) -> None:
            session.add(entry)
            session.flush()
            session.execute(delete(AuditEntry).where(AuditEntry.id <= entry.id - MAX_ENTRIES))

        await self._db.run(append)
        log.info("%s %s %s", actor, action, entry.detail)

    async def record_call(self, call: Call, action: str, detail: str = "") -> None:
        await self.record(call.user.name, action, detail, call.address)

    async def entries(self, before: int | None = None) -> list[AuditEntry]:
        """Newest first."""
        query = select(AuditEntry).order_by(AuditEntry.id.desc()).limit(PAGE_ENTRIES)
        if before is not None:
            query = query.where(AuditEntry.id < before)
        return await self._db.run(lambda session: list(session.scalars(query)))
