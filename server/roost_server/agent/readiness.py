"""Loads the model's SDK before a message needs it. That takes seconds and 70 MB, so it waits for a sign of need."""

import asyncio
import contextlib

from sqlalchemy import select

from roost_server.agent.placements import Placements
from roost_server.conversations import preferences
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.tables import ConversationRow
from roost_server.http.routing import Call, route
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.store.database import Database
from roost_vm.errors import RoostError
from roost_vm.link import Link
from roost_vm.link.messages.agent_events import OWN_AGENT
from roost_vm.tasks import Tasks, first_of

SETTLE_SECONDS = 2
"""After a boot, what the machine was started for goes first."""


class Readiness:
    def __init__(
        self, placements: Placements, machines: Machines, db: Database, settings: AgentSettings, tasks: Tasks
    ) -> None:
        self._placements = placements
        self._machines = machines
        self._db = db
        self._settings = settings
        self._tasks = tasks
        self._preparing: set[str] = set()

    @route("POST", "/api/v1/agent/prepare")
    async def message_is_coming(self, call: Call) -> None:
        """Say that a message is being written, so that the agent and its machine are ready when it is sent."""
        machine = await self._machines.of(call.user.id, call.query("machine"))
        if machine.abilities.agent and machine.id not in self._preparing:
            self._preparing.add(machine.id)
            task = self._tasks.spawn(self._prepare(machine, wake=True))
            task.add_done_callback(lambda _: self._preparing.discard(machine.id))

    async def after_boot(self, machine: Machine, link: Link) -> None:
        """For a user who has talked to the agent before. A snapshot keeps what was loaded, so a wake needs nothing."""
        await first_of(asyncio.sleep(SETTLE_SECONDS), link.closed())
        any_conversation = select(ConversationRow.key).filter_by(user_id=machine.user_id).limit(1)
        if not link.is_closed and await self._db.run(lambda session: session.scalar(any_conversation)):
            await self._prepare(machine, wake=False)

    async def _prepare(self, machine: Machine, *, wake: bool) -> None:
        chosen = await self._db.run(lambda session: preferences.read(session, machine.user_id, self._settings))
        if chosen.agent != OWN_AGENT:
            return
        with contextlib.suppress(RoostError):  # The message itself will meet the failure, and report it.
            await self._placements.prepare(chosen, machine, wake=wake)
