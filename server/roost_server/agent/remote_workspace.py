"""The workspace as a loop on the host reaches it. The machine sleeps until something needs it."""

import contextlib
from typing import TypeVar

import msgspec
from sqlalchemy import select

from roost_harness.contract import CutOffError
from roost_server.agent.harnesses import Harnesses, perform
from roost_server.conversations.preferences import agent_row
from roost_server.conversations.rulings import UNCOMPARED
from roost_server.conversations.tables import AgentRow
from roost_server.machines.machine import Machine
from roost_server.store.database import Database
from roost_vm.errors import RoostError, TooLargeError
from roost_vm.link import Link, LinkLostError
from roost_vm.link.messages import agent_workspace as ops

T = TypeVar("T")

HOME = ops.Brief("~")
MAX_BRIEFING_BYTES = 1 << 20


class RemoteWorkspace:
    def __init__(self, machine: Machine, harnesses: Harnesses, db: Database, holds: contextlib.ExitStack) -> None:
        """From its first use the machine is kept awake, until `holds` is closed."""
        self._machine = machine
        self._harnesses = harnesses
        self._db = db
        self._holds = holds
        self._link: Link | None = None

    async def _perform(self, operation: ops.Operation, answer: type[T]) -> T:
        try:
            if not self._link:
                self._holds.enter_context(self._machine.hold("the agent is at work"))
                self._link = await self._harnesses.connect(self._machine, await self._machine.wake("the agent"))
            return await perform(self._link, operation, answer)
        except LinkLostError as error:
            raise CutOffError(str(error)) from None

    async def start_job(self, request: ops.StartJob) -> ops.Done:
        return await self._perform(request, ops.Done)

    async def watch_job(self, request: ops.WatchJob) -> ops.JobState:
        return await self._perform(request, ops.JobState)

    async def kill_jobs(self, request: ops.KillJobs) -> ops.Done:
        return await self._perform(request, ops.Done)

    async def view_file(self, request: ops.ViewFile) -> ops.View:
        return await self._perform(request, ops.View)

    async def save_file(self, request: ops.SaveFile) -> ops.Done:
        return await self._perform(request, ops.Done)

    async def edit_file(self, request: ops.EditFile) -> ops.Edited:
        return await self._perform(request, ops.Edited)

    async def preview_change(self, request: ops.PreviewChange) -> ops.FileChange:
        try:
            return await self._perform(request, ops.FileChange)
        except RoostError as error:
            # A harness from before an upgrade refuses the operation by its tag.
            if repr(ops.PreviewChange.__struct_config__.tag) not in str(error):
                raise
            return ops.FileChange(summary=UNCOMPARED)

    async def look_at_terminal(self, request: ops.LookAtTerminal) -> ops.View:
        return await self._perform(request, ops.View)

    async def load_skill(self, request: ops.LoadSkill) -> ops.Instructions:
        return await self._perform(request, ops.Instructions)

    async def brief(self, request: ops.Brief) -> ops.Briefing:
        """A conversation in the home folder of a sleeping machine gets the briefing from when it was last awake."""
        if request != HOME or not self._machine.record.row.primary:
            return await self._perform(request, ops.Briefing)
        if self._machine.link:
            briefing = await self._perform(request, ops.Briefing)
            await keep_briefing(self._db, self._machine.user_id, briefing)
            return briefing
        query = select(AgentRow.briefing).filter_by(user_id=self._machine.user_id)
        kept = await self._db.run(lambda session: session.scalar(query))
        return msgspec.json.decode(kept, type=ops.Briefing) if kept else ops.Briefing()


async def keep_briefing(db: Database, user_id: str, briefing: ops.Briefing) -> None:
    if len(body := msgspec.json.encode(briefing)) > MAX_BRIEFING_BYTES:
        raise TooLargeError(f"The machine's skills and instructions are over {MAX_BRIEFING_BYTES >> 20} MiB.")
    await db.run(lambda session: setattr(agent_row(session, user_id), "briefing", body))
