"""Keeping a loop running for every open turn that can go on, through sleeps, crashes and restarts."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy import select

from roost_harness.contract import CutOffError
from roost_harness.text import clip
from roost_server.accounts.tables import User
from roost_server.agent.known.launcher import Launch, Launcher
from roost_server.agent.placements import NoMachineError, Placements
from roost_server.agent.rewinding import Rewinder
from roost_server.agent.transcript import StoredTranscript
from roost_server.conversations import preferences, roster, turns
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.settings import AgentSettings
from roost_server.conversations.shapes import AgentPreferences
from roost_server.conversations.tables import ConversationRow
from roost_server.conversations.updates import Updates, repository_of, worktree_of
from roost_server.inference.choosing import Choice, ModelChooser
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import Assignment, AttendTurn, HasNews
from roost_vm.link.messages.agent_workspace import KillJobs
from roost_vm.tasks import Tasks, first_of

log = logging.getLogger(__name__)

RESUME_SECONDS = (0.1, 0.5, 2, 5, 15)
"""The pauses after a turn is cut off once, twice... with no progress in between. After the last, it fails."""
KILL_SECONDS = 10
"""How long a suspension waits for the user's commands to end."""
TURNED_OFF = "The machine was turned off."
SUSPENDED = "The account was suspended."


@dataclass
class _Worker:
    """Does one thing at a time for one conversation, so a stopped command is dead before the next turn starts."""

    row: ConversationRow
    wanted: bool = False
    kill: KillJobs | None = None
    command_was_running: bool = False
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] = field(init=False)


@dataclass(frozen=True)
class _Turn:
    row: ConversationRow
    preferences: AgentPreferences
    assignment: Assignment


class Dispatcher:
    def __init__(
        self,
        log: ConversationLog,
        updates: Updates,
        placements: Placements,
        chooser: ModelChooser,
        launcher: Launcher,
        machines: Machines,
        rewinder: Rewinder,
        settings: AgentSettings,
        tasks: Tasks,
    ) -> None:
        self._log = log
        self._updates = updates
        self._placements = placements
        self._chooser = chooser
        self._launcher = launcher
        self._machines = machines
        self._rewinder = rewinder
        self._settings = settings
        self._tasks = tasks
        self._workers: dict[str, _Worker] = {}
        log.listeners.append(self._committed)

    async def resume_all(self) -> None:
        def reopen(change: Change) -> None:
            open_turns = select(ConversationRow).filter_by(parked=False).where(ConversationRow.turn_seq.is_not(None))
            for row in change.session.scalars(open_turns).all():
                change.append(row, events.Retrying("The server restarted.", 1, len(RESUME_SECONDS), 0))
                change.touch(row)

        await self._log.run(reopen)

    async def retry_stranded(self, machine: Machine) -> None:
        def reopen(change: Change) -> None:
            stranded = select(ConversationRow).filter_by(user_id=machine.user_id, stranded=True)
            for row in change.session.scalars(stranded.filter_by(machine_id=stored_id(machine))).all():
                change.append(row, events.TurnStarted())

        await self._log.run(reopen)

    async def after_boot(self, machine: Machine) -> None:
        """The agents that waited for the user are gone. Attending their turns ends those, with their approvals."""

        def unpark(change: Change) -> None:
            for row in _waiting_programs(change, machine):
                change.unpark(row)

        await self._log.run(unpark)

    async def hear_news(self, machine: Machine, news: HasNews) -> None:
        def unpark(change: Change) -> None:
            for row in _waiting_programs(change, machine):
                if row.key == news.key:
                    change.unpark(row)

        await self._log.run(unpark)

    async def halt_suspended(self, user_id: str) -> None:
        """End a user's turns, and their commands too, which would else be frozen with the machine and go on later."""
        await self._log.run(lambda change: self._halt(change, turns.at_work(change, user_id), SUSPENDED))
        if killing := [worker.task for worker in self._workers.values() if worker.row.user_id == user_id]:
            await asyncio.wait(killing, timeout=KILL_SECONDS)

    async def halt_turned_off(self, machine: Machine, *, waiting_too: bool) -> None:
        """End the turns that would wake the machine again, each with its task agents, and perhaps those that wait."""

        def halt(change: Change) -> None:
            there = [row for row in turns.at_work(change, machine.user_id) if row.machine_id == stored_id(machine)]
            going = {row.parent_id or row.id for row in there if row.runnable or waiting_too}
            there.sort(key=lambda row: bool(row.parent_id))  # A task agent's end would set its parent going.
            self._halt(change, [row for row in there if (row.parent_id or row.id) in going], TURNED_OFF)

        await self._log.run(halt)

    def _halt(self, change: Change, rows: Iterable[ConversationRow], why: str) -> None:
        for row in rows:
            live = self._updates.live(row.key)
            turns.stop(change, row, live.text("text"), live.text("output"), halted=why)

    def _committed(self, change: Change) -> None:
        for row, command_was_running in change.stopped:
            self._interrupt(row, KillJobs(row.key))
            self._worker(row).command_was_running |= command_was_running
        for row in change.removed:
            self._interrupt(row, KillJobs(row.key, background_too=True))
        for row in change.conversations.values():
            if row.runnable:
                self._worker(row).wanted = True

    def _interrupt(self, row: ConversationRow, kill: KillJobs) -> None:
        worker = self._worker(row)
        worker.kill = kill
        worker.interrupted.set()

    def _worker(self, row: ConversationRow) -> _Worker:
        if row.key not in self._workers:
            worker = self._workers[row.key] = _Worker(row)
            worker.task = self._tasks.spawn(self._work(worker))
        return self._workers[row.key]

    async def _work(self, worker: _Worker) -> None:
        try:
            while worker.kill or worker.wanted:
                if worker.kill:
                    await self._kill(worker, worker.kill)
                else:
                    worker.wanted = False
                    await first_of(self._persevere(worker.row), worker.interrupted.wait())
                    self._updates.clear(worker.row.key)
        finally:
            del self._workers[worker.row.key]

    async def _kill(self, worker: _Worker, request: KillJobs) -> None:
        worth_waking, worker.kill, worker.command_was_running = worker.command_was_running, None, False
        worker.interrupted.clear()
        try:
            machine = await self._machines.of(worker.row.user_id, worker.row.machine_id)
            await self._placements.kill_jobs(machine, request, worth_waking)
        except RoostError as error:
            log.info("The commands of a stopped turn could not be ended: %r", str(error))

    async def _persevere(self, row: ConversationRow) -> None:
        """While the database is down, not even a failure can be written."""
        while True:
            try:
                return await self._drive(row.key)
            except UnavailableError as error:
                log.warning("A turn is delayed: %s", error)
                await asyncio.sleep(RESUME_SECONDS[-1])

    async def _drive(self, key: str) -> None:
        cuts = 0
        while turn := await self._log.run(lambda change: self._load(change, key)):
            transcript = StoredTranscript(self._log, self._updates, turn.row, turn.preferences, self._rewinder.before)
            try:
                machine = await self._machines.of(turn.row.user_id, turn.row.machine_id)
                await self._run(turn, machine, transcript)
                if transcript.progressed:
                    cuts = 0
                    continue
                reason = "The agent's program left the turn unfinished."
            except CutOffError as error:
                reason = str(error)
            except Exception as error:
                await self._fail(turn.row, error)
                continue
            cuts = 1 if transcript.progressed else cuts + 1
            if cuts > len(RESUME_SECONDS):
                await self._fail(turn.row, RoostError(f"{reason} That happened {cuts} times in a row."))
            else:
                await self._pause(turn.row, reason, cuts)

    async def _run(self, turn: _Turn, machine: Machine, transcript: StoredTranscript) -> None:
        row = turn.row
        if row.agent == events.OWN_AGENT:
            choice = await self._choose_model(row)
            assignment = replace(turn.assignment, model=choice.model, compact_tokens=await self._room(row, choice))
            await self._placements.run(turn.preferences.placement, machine, choice.provider, assignment, transcript)
            return
        launch = await self._launch(row, machine)
        assert row.turn_seq
        request = AttendTurn(
            replace(turn.assignment, model=launch.model),
            launch.program,
            row.turn_seq,
            prompted=row.turn_delivered,
            session_id=row.session_id,
            choices=row.choices,
            silent_seconds=self._settings.agent_silent_seconds,
        )
        self._updates.clear(row.key)  # The harness shows the live text again from its start.
        await self._placements.attend(machine, request, transcript)

    async def _launch(self, row: ConversationRow, machine: Machine) -> Launch:
        known = await self._log.run(lambda change: roster.known(change.session, row.user_id, row.agent))
        if not known or row.turn_delivered:  # A turn that was delivered starts no program.
            program = await self._log.run(lambda change: roster.program_of(change.session, row.user_id, row.agent))
            assert program
            return Launch(program, row.model)

        async def tell(text: str) -> None:
            await self._append(row, events.Noted(text))

        launch = await self._launcher.prepare(machine, known, row.model, tell)
        if launch.pinned not in ("", row.model):
            await self._keep_model(row, launch.pinned)
        return launch

    async def _choose_model(self, row: ConversationRow) -> Choice:
        """A name that left its provider open is completed, so that the conversation stays there."""
        begun = row.output_tokens > 0 and (row.model_seq == 0 or row.ended_seq > row.model_seq)
        choice = await self._chooser.choose(row.user_id, row.model, begun=begun)
        if choice.name != row.model and not choice.provider.built_in:
            await self._keep_model(row, choice.name)
        return choice

    async def _room(self, row: ConversationRow, choice: Choice) -> int:
        """The size at which the history is summarised, which is also what the app shows as full."""
        tokens = await self._chooser.room(row.user_id, choice, self._settings.agent_compact_tokens)

        def note(change: Change) -> None:
            if same := _same_turn(change, row):
                same.context_limit = tokens

        if tokens != row.context_limit:
            await self._log.run(note)
        return tokens

    async def _keep_model(self, row: ConversationRow, name: str) -> None:
        def complete(change: Change) -> None:
            if same := _same_turn(change, row):
                same.model = name
                change.touch(same)

        await self._log.run(complete)

    async def _append(self, row: ConversationRow, event: events.Event) -> None:
        await self._log.run(lambda change: (same := _same_turn(change, row)) and change.append(same, event))

    async def _pause(self, row: ConversationRow, reason: str, cuts: int) -> None:
        retrying = events.Retrying(clip(reason, 1000), cuts, len(RESUME_SECONDS), RESUME_SECONDS[cuts - 1])
        await self._append(row, retrying)
        await asyncio.sleep(retrying.delay_seconds)

    async def _fail(self, row: ConversationRow, error: Exception) -> None:
        if not isinstance(error, RoostError):
            log.error("A turn failed", exc_info=error)
        told = error if isinstance(error, RoostError) else RoostError("The server failed; its log has the details.")

        def end(change: Change) -> None:
            if same := _same_turn(change, row):
                if same.agent != events.OWN_AGENT:
                    change.stopped.append((same, False))  # Its program would go on working, unseen.
                turns.end(change, same, events.TurnEnded("failed", clip(str(told), 3000), cause=told.code))
                same.stranded = isinstance(error, NoMachineError) and same.turn_seq is None and bool(same.queued)

        await self._log.run(end)

    def _load(self, change: Change, key: str) -> _Turn | None:
        row = change.session.get(ConversationRow, key)
        user = row and change.session.get(User, row.user_id)
        if not (row and user and row.runnable):
            return None
        if user.suspended:
            self._halt(change, [row], SUSPENDED)
            return None
        chosen, settings = preferences.read(change.session, user.id, self._settings), self._settings
        assignment = Assignment(
            conversation_id=row.id,
            key=row.key,
            role="task" if row.parent_id else "main",
            model=row.model,
            # A rewind counts as a change of model, which has the loop fold its history anew.
            model_seq=max([row.model_seq, *(seq for seq, _ in row.rewinds)]),
            directory=row.directory,
            repository=repository_of(row),
            worktree=worktree_of(row),
            time_zone=user.zone.key,
            thinking=settings.agent_thinking,
            max_steps=chosen.max_steps,
            max_tokens=chosen.max_tokens,
            reply_tokens=settings.agent_reply_tokens,
            retry_seconds=settings.agent_retry_seconds,
        )
        return _Turn(row, chosen, assignment)


def stored_id(machine: Machine) -> str | None:
    """How a conversation names its machine."""
    return None if machine.record.row.primary else machine.id


def _waiting_programs(change: Change, machine: Machine) -> Sequence[ConversationRow]:
    parked = select(ConversationRow).filter_by(user_id=machine.user_id, machine_id=stored_id(machine), parked=True)
    return change.session.scalars(parked.where(ConversationRow.agent != events.OWN_AGENT)).all()


def _same_turn(change: Change, earlier: ConversationRow) -> ConversationRow | None:
    row = change.session.get(ConversationRow, earlier.key)
    return row if row and row.turn_seq == earlier.turn_seq else None
