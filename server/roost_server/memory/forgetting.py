"""Taking deleted conversations out of memory: out of the observations at once, and out of the notes when awake."""

import asyncio
import contextlib
import logging
import time

from sqlalchemy import delete, event, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from roost_server.conversations.tables import ConversationRow
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.memory.commands import ask
from roost_server.memory.observations import Observations
from roost_server.memory.rebundling import Rebundling
from roost_server.memory.saving import Saving
from roost_server.memory.tables import DeletedRow
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.link.messages.memory import Deleted, Forget
from roost_vm.tasks import within

log = logging.getLogger(__name__)

RETRY_SECONDS = 300


class Forgetting:
    """Never wakes a machine. What is left to do is in the database, so it outlasts a restart and a reset."""

    def __init__(
        self, db: Database, machines: Machines, saving: Saving, rebundling: Rebundling, observations: Observations
    ) -> None:
        self._db = db
        self._machines = machines
        self._saving = saving
        self._rebundling = rebundling
        self._observations = observations
        self._loop = asyncio.get_running_loop()
        self._due = asyncio.Event()

    def deleted(self, session: Session, row: ConversationRow) -> None:
        """Called in the transaction that deletes the conversation."""
        session.add(
            DeletedRow(
                key=row.key,
                user_id=row.user_id,
                conversation_id=row.id,
                created_at=row.created_at,
                deleted_at=time.time(),
                in_notes=not row.parent_id,
            )
        )
        event.listen(session, "after_commit", lambda _: self._loop.call_soon_threadsafe(self._due.set))

    async def keep_forgetting(self) -> None:
        while True:
            self._due.clear()
            try:
                await self._forget_all()
            except RoostError as error:
                log.warning("Deleted conversations are still in memory, and will be tried again: %s", error)
            with contextlib.suppress(TimeoutError):
                await within(self._due.wait(), RETRY_SECONDS)

    async def _forget_all(self) -> None:
        rows = await self._db.run(lambda session: list(session.scalars(select(DeletedRow))))
        users = {row.user_id for row in rows if row.in_notes}
        awake = [(each, each.link) for each in self._machines.loaded.values() if each.user_id in users]
        notes = [self.leave_notes(machine, link) for machine, link in awake if link]
        for outcome in await asyncio.gather(self._leave_observations(rows), *notes, return_exceptions=True):
            if outcome:
                raise outcome

    async def _leave_observations(self, rows: list[DeletedRow]) -> None:
        for row in rows:
            if row.in_observations:
                await self._observations.forget(row.user_id, row.key, row.created_at)
                await self._done([row], DeletedRow.in_observations)
                await self._db.scrub()

    async def leave_notes(self, machine: Machine, link: Link) -> None:
        """Take the conversations that were deleted out of the machine's notes."""
        query = select(DeletedRow).filter_by(user_id=machine.user_id, in_notes=True)
        if not machine.abilities.agent or not (rows := await self._db.run(lambda s: list(s.scalars(query)))):
            return
        await self._saving.settle(machine, link)
        forget = Forget([Deleted(row.conversation_id, row.created_at, row.deleted_at) for row in rows])
        commit = await ask(link, forget, str)
        # Until that commit is saved, a reset would bring the text back.
        if (
            await self._saving.settle(machine, link) is None
            or (await self._saving.status(machine.user_id)).head == commit
        ):
            self._rebundling.within(machine.user_id, 0)  # A clone of the whole bundle still shows them.
            await self._done(rows, DeletedRow.in_notes)

    async def _done(self, rows: list[DeletedRow], place: InstrumentedAttribute[bool]) -> None:
        def note(session: Session) -> None:
            for row in rows:
                session.execute(update(DeletedRow).filter_by(key=row.key).values({place: False}))
            session.execute(delete(DeletedRow).filter_by(in_notes=False, in_observations=False))

        await self._db.run(note)
