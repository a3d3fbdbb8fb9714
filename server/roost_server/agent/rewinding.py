"""Rewinding a conversation with its files, and marking those before an agent changes them."""

import asyncio
import hashlib
import weakref
from dataclasses import dataclass
from typing import TypeVar

from roost_harness.text import clip, printable
from roost_harness.toolbox.catalog import TOOLS
from roost_server.agent.harnesses import Harnesses, perform
from roost_server.conversations import branching
from roost_server.conversations.archive_shapes import Rewind, RewindPlan
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.tables import ConversationRow, MarkRow
from roost_server.http.routing import Call, route
from roost_server.machines.machines import Machines
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages import agent_marks as ops
from roost_vm.link.messages.agent_workspace import Done

T = TypeVar("T")

ONE = "/api/v1/conversations/{id}"
MAX_PROBLEM_CHARS = 1000
OUTDATED = "The conversation or its files have changed since you were shown the rewind. Nothing was done: look again."
OLD_HARNESS = "The machine has run since before roost was upgraded. Restart it, under Settings, Machine."
_HARMLESS = {tool.tool_name for tool in TOOLS if not tool.effect}


@dataclass(frozen=True)
class _Target:
    row: ConversationRow
    entry: events.Entry
    mark: MarkRow | None
    set_aside: int
    brought_back: int


class Rewinder:
    def __init__(self, log: ConversationLog, machines: Machines, harnesses: Harnesses) -> None:
        self._log = log
        self._machines = machines
        self._harnesses = harnesses
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()
        """By conversation. A turn that starts during a rewind changes no file before that is over."""

    async def before(self, row: ConversationRow, event: events.HarnessEvent) -> None:
        """Mark the files if this event may lead to the first change since a message. A failure costs only the mark.

        roost's own agent logs each call before it runs. Another one waits only for its prompt to be logged.
        """
        changing = isinstance(event, events.ToolStarted) and event.name not in _HARMLESS
        if not (changing or (isinstance(event, events.Delivered) and row.agent != events.OWN_AGENT)):
            return
        if not (main := await self._log.run(lambda change: _unmarked(change, row))):
            return
        async with self._locks.setdefault(main.key, asyncio.Lock()):
            try:
                mark, problem = (await self._perform(main, ops.MarkFiles(main.directory), ops.Marked)).mark, ""
            except RoostError as error:
                mark, problem = None, printable(clip(str(error), MAX_PROBLEM_CHARS))

            def note(change: Change) -> None:
                if same := _unmarked(change, row):  # Of several task agents, the first counts.
                    change.session.merge(
                        MarkRow(conversation_key=same.key, seq=same.last_seq, mark=mark, problem=problem)
                    )

            await self._log.run(note)

    @route("POST", f"{ONE}/rewind-plan")
    async def plan(self, call: Call, id: str, body: Rewind) -> RewindPlan:
        """What a rewind would do to the conversation and to each file. This changes nothing."""
        target = await self._log.run(lambda change: _target(change, call.user.id, id, body))
        return (await self._plan(target, body, keep=False))[0]

    @route("POST", f"{ONE}/rewind")
    async def rewind(self, call: Call, id: str, body: Rewind) -> RewindPlan:
        """Go back to just before a message, or undo a rewind, unless the plan's `version` has changed."""
        row = await self._log.run(lambda change: change.conversation(call.user.id, id))
        return await self._rewind(row, body)

    async def _rewind(self, row: ConversationRow, wanted: Rewind) -> RewindPlan:
        async with self._locks.setdefault(row.key, asyncio.Lock()):
            target = await self._log.run(lambda change: _target(change, row.user_id, row.id, wanted))
            plan, compared = await self._plan(target, wanted, keep=True)
            if plan.files_problem:
                raise ConflictError(f"The files cannot go back. {plan.files_problem} Rewind without them instead.")
            if wanted.version not in (None, plan.version):
                raise ConflictError(OUTDATED)

            def append(change: Change) -> None:
                if (same := change.conversation(row.user_id, row.id)).last_seq != target.row.last_seq:
                    raise ConflictError(OUTDATED)
                branching.rewind(change, same, target.entry, plan.total_files, compared.now if compared else None)

            # The log goes first, so that however far the files get, an undo knows how they were.
            await self._log.run(append)
            if compared and compared.total:
                assert target.mark
                assert target.mark.mark
                restore = ops.RestoreFiles(row.directory, target.mark.mark, compared.version, wanted.spare)
                try:
                    await self._perform(row, restore, Done)
                except RoostError as error:
                    raise ConflictError(
                        f"The conversation went back, but not all of its files. {error} Undo the rewind, and try again."
                    ) from None
            return plan

    async def _plan(self, target: _Target, wanted: Rewind, keep: bool) -> tuple[RewindPlan, ops.Comparison | None]:
        row, compared, problem = target.row, None, ""
        if wanted.files and target.mark:
            problem = target.mark.problem
            if target.mark.mark:
                try:
                    compare = ops.CompareFiles(row.directory, target.mark.mark, wanted.spare, keep)
                    compared = await self._perform(row, compare, ops.Comparison)
                except RoostError as error:
                    problem = str(error)
        seen = f"{row.key} {row.last_seq} {target.entry.seq} {compared and compared.version}"
        plan = RewindPlan(
            to=target.entry.seq,
            message=event if isinstance(event := target.entry.event, events.Message) else None,
            messages_set_aside=target.set_aside,
            messages_brought_back=target.brought_back,
            directory=row.directory,
            files=compared.steps if compared else [],
            total_files=compared.total if compared else 0,
            blocked=compared.blocked if compared else [],
            files_problem=problem,
            version=hashlib.sha256(seen.encode()).hexdigest()[:32],
        )
        return plan, compared

    async def _perform(self, row: ConversationRow, operation: ops.MarkOperation, answer: type[T]) -> T:
        machine = await self._machines.of(row.user_id, row.machine_id)
        with machine.hold("a conversation's files"):
            outer = await machine.wake("the agent")
            link = self._harnesses.attached(machine) or await self._harnesses.connect(machine, outer)
            try:
                return await perform(link, operation, answer)
            except RoostError as error:
                # A harness from before an upgrade refuses the operation by its tag.
                if repr(operation.__struct_config__.tag) in str(error):
                    raise ConflictError(OLD_HARNESS) from None
                raise


def _unmarked(change: Change, row: ConversationRow) -> ConversationRow | None:
    """The conversation, or for a task agent the one that started it, unless that has a mark since its last message."""
    if not (main := change.find(row.user_id, row.parent_id or row.id)):
        return None
    last = change.read_back(main, main.last_seq + 1, 1, ("message",))
    return main if last and not branching.mark_from(change, main, last[0].seq) else None


def _target(change: Change, user_id: str, conversation_id: str, wanted: Rewind) -> _Target:
    row = change.conversation(user_id, conversation_id)
    entry = branching.target(change, row, wanted.to)
    branching.require_rewindable(change, row)
    return _Target(
        row, entry, branching.mark_from(change, row, entry.seq), *branching.messages_moved(change, row, entry)
    )
