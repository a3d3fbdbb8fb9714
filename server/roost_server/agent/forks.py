"""Conversations that work in a fork of their own, which goes when its work is merged or dropped."""

import asyncio
import contextlib
import weakref

from msgspec.structs import replace
from sqlalchemy import select, update

from roost_server.accounts.audit import AuditLog
from roost_server.agent import fork_work
from roost_server.agent.dispatch import stored_id
from roost_server.agent.harnesses import require_agent
from roost_server.conversations import modes, preferences
from roost_server.conversations.conversations import Conversations
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.shapes import Body, NewConversation
from roost_server.conversations.tables import AgentRow, ConversationRow, ScheduleRow
from roost_server.http.routing import Call, route
from roost_server.machines import making
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.shapes import ForkedMachine
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, NotFoundError, RoostError, UnmergedError
from roost_vm.link.messages.agent_chat import Conversation
from roost_vm.link.messages.forks import ForkMerge, ForkWork, summary
from roost_vm.tasks import Tasks

AT_WORK = "An agent is at work in the fork. Wait for it, or stop it."
STAYS = "What you saw is merged, but the fork has changed since, so it stays. Look at it again."
ORPHANED = "Its conversation was deleted, and this fork is kept. Merge or remove it under Settings, Your machines."


class MergeRequest(Body, frozen=True):
    version: str | None = None
    """Of the work that was shown."""
    keep_both: bool = False
    """Merge despite conflicts: with markers in a repository's text files, and otherwise as a file beside the other."""


class ConversationForks:
    def __init__(
        self,
        log: ConversationLog,
        conversations: Conversations,
        machines: Machines,
        settings: AgentSettings,
        audit: AuditLog,
        tasks: Tasks,
    ) -> None:
        self._log = log
        self._conversations = conversations
        self._machines = machines
        self._settings = settings
        self._audit = audit
        self._tasks = tasks
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        """One start or merge at a time for each user, so that a repeated request finds what the first one did."""

    @route("POST", "/api/v1/forks")
    async def start(self, call: Call, body: NewConversation) -> Conversation:
        """Start a conversation in a new fork of `?machine=`, or get the one that already has this id and a fork."""
        source = await self._machines.of(call.user.id, call.query("machine"))
        require_agent(source)
        starting = self._tasks.spawn(self._start(call, source, replace(body, id=body.id or new_id())))
        if isinstance(outcome := await asyncio.shield(starting), RoostError):
            raise outcome
        return outcome

    async def _start(self, call: Call, source: Machine, wanted: NewConversation) -> Conversation | RoostError:
        """It goes on if the client leaves, which may then ask again."""
        assert wanted.id
        try:
            async with self._turns.setdefault(source.user_id, asyncio.Lock()):
                if known := await self._started(source.user_id, wanted.id):
                    return known
                fork_id = new_id()
                named = ForkedMachine(fork_work.name_of(fork_id))
                fork = await making.fork(self._machines, source, named, fork_id, wanted.id)
                try:
                    await self._conversations.create(source.user_id, wanted, fork.id)
                    started = await self._started(source.user_id, wanted.id)
                except RoostError:
                    await self._machines.remove(fork)
                    raise
            await self._audit.record_call(call, "machine.forked", f"{named.name} of {source.record.row.name}")
        except RoostError as error:
            return error
        return started or NotFoundError("The conversation was deleted meanwhile.")

    async def _started(self, user_id: str, conversation_id: str) -> Conversation | None:
        try:
            known = await self._conversations.get(user_id, conversation_id)
        except NotFoundError:
            return None
        theirs = await self._machines.all_of(user_id)
        if not any((each.id, each.record.row.conversation_id) == (known.machine_id, known.id) for each in theirs):
            raise ConflictError(f"The conversation {known.id} exists, and has no fork of its own. Start a new one.")
        return known

    async def _fork(self, call: Call, name: str) -> Machine:
        machine = await self._machines.of(call.user.id, name)
        if not machine.record.row.conversation_id:
            raise NotFoundError(f"{machine.record.row.name} is not a conversation's fork, and only those are merged.")
        return machine

    @route("GET", "/api/v1/forks/{name}")
    async def work(self, call: Call, name: str) -> ForkWork:
        """What was done in the home folder of a conversation's fork. This wakes it."""
        return await fork_work.survey(await self._fork(call, name))

    @route("POST", "/api/v1/forks/{name}/merge")
    async def merge(self, call: Call, name: str, body: MergeRequest) -> ForkMerge:
        """Merge a fork's work into its source or `?machine=`, move its conversations there, and remove the fork.

        With conflicts, and without `keep_both`, nothing changes. Takes `?discard_memory=true`.
        """
        async with self._turns.setdefault(call.user.id, asyncio.Lock()):
            fork = await self._fork(call, name)
            target = await self._target(call, fork)
            await self._log.run(lambda change: _idle_conversations(change, fork))
            await self._machines.host.flows().machine_is_merged(fork, call.query("discard_memory") == "true")
            version = body.version or (await fork_work.survey(fork)).version
            if not (outcome := await fork_work.carry(fork, target, version, body.keep_both)).merged:
                return outcome
            await self._audit.record_call(
                call, "machine.merged", f"{fork.record.row.name} into {target.record.row.name}"
            )
            if (await fork_work.survey(fork)).version != version:
                raise ConflictError(STAYS)
            await self._log.run(lambda change: self._move(change, fork, target))
            await self._machines.remove(fork)
        return outcome

    async def _target(self, call: Call, fork: Machine) -> Machine:
        named = call.query("machine")
        try:
            target = await self._machines.of(call.user.id, named or fork.record.row.forked_from)
        except NotFoundError:
            if named:
                raise
            raise ConflictError("The fork's source was removed. Name another machine with --machine.") from None
        require_agent(target)
        if target is fork:
            raise ConflictError("A fork cannot be merged into itself.")
        return target

    def _move(self, change: Change, fork: Machine, target: Machine) -> None:
        """A mode that was chosen for a copy does not come along to the real thing."""
        usual = preferences.read(change.session, fork.user_id, self._settings).mode
        for row in _idle_conversations(change, fork):
            row.machine_id = stored_id(target)
            modes.tighten(change, row, usual)
            change.touch(row)
        for table, column in ((ScheduleRow, ScheduleRow.machine_id), (AgentRow, AgentRow.webhook_machine_id)):
            change.session.execute(update(table).where(column == fork.id).values({column: stored_id(target)}))
        change.stale |= {(fork.user_id, "/api/v1/schedules"), (fork.user_id, "/api/v1/webhook")}

    async def require_no_work(self, machine: Machine) -> None:
        """Raise if it is a conversation's fork in which something was done."""
        row = machine.record.row
        if not row.conversation_id:
            return
        try:
            done = summary(await fork_work.survey(machine))
        except RoostError as error:
            raise UnmergedError(f"{row.name} may have work that is not merged. {error}") from None
        if done:
            raise UnmergedError(f"{row.name} has work that is not merged, and would be lost: {done}.")

    def committed(self, change: Change) -> None:
        for row in change.removed:
            if row.machine_id:
                self._tasks.spawn(self._tell_of_orphan(row))

    async def _tell_of_orphan(self, row: ConversationRow) -> None:
        with contextlib.suppress(RoostError):
            machine = await self._machines.of(row.user_id, row.machine_id)
            if machine.record.row.conversation_id == row.id:
                machine.alert(ORPHANED)


def _idle_conversations(change: Change, fork: Machine) -> list[ConversationRow]:
    rows = list(change.session.scalars(select(ConversationRow).filter_by(user_id=fork.user_id, machine_id=fork.id)))
    if any(row.turn_seq is not None for row in rows):
        raise ConflictError(AT_WORK)
    return rows
