"""The agents that live in this machine: one process for each conversation, and only a few that are idle."""

import asyncio
import contextlib
from dataclasses import dataclass

from roost_harness.agents.backlog import Backlog
from roost_harness.agents.process import AgentError
from roost_harness.agents.session import Session
from roost_harness.agents.turn import Turn
from roost_harness.contract import Transcript
from roost_harness.history import Histories
from roost_harness.workspace.local import LocalWorkspace
from roost_vm.errors import RoostError
from roost_vm.link.local import call_host
from roost_vm.link.messages.agent import AttendTurn, HasNews
from roost_vm.link.messages.agent_events import TurnEnded
from roost_vm.tasks import Tasks

MAX_IDLE = 3
IDLE_SECONDS = 1800
"""Only for an agent that can load its session again."""
NEWS_SECONDS = 1
"""The pause before the host is told of news, so that one visit fetches many."""
LOST = (
    "{} was at work when the machine, or roost's program in it, restarted. Your message was not sent again, since it "
    "may have been acted on. Send a message to go on."
)


@dataclass
class _Running:
    turn_seq: int
    turn: Turn
    backlog: Backlog
    task: asyncio.Task[None]
    calling: asyncio.Task[None] | None = None
    """Tells the host of news, while the turn waits for the user."""


@dataclass
class _Idle:
    session: Session
    expiry: asyncio.Task[None]


class Pool:
    def __init__(self, workspace: LocalWorkspace, tasks: Tasks) -> None:
        self._workspace = workspace
        self._tasks = tasks
        self._histories = Histories()
        self._running: dict[str, _Running] = {}
        self._idle: dict[str, _Idle] = {}
        """The longest idle first."""

    async def attend(self, request: AttendTurn, host: Transcript) -> None:
        """Start the turn if it is new, and pass on its reports until it ends or waits for the user."""
        key = request.assignment.key
        if (running := self._running.get(key)) and running.turn_seq != request.turn_seq:
            await self.stop(key)
        if key not in self._running:
            if request.prompted:
                await host.append(TurnEnded("failed", LOST.format(request.program.title), cause=AgentError.code))
                return
            self._start(request)
        running = self._running[key]
        if running.calling:
            running.calling.cancel()
        if await running.backlog.carry(host):
            await self._forget(key, running)
        else:
            running.calling = self._tasks.spawn(_call_with_news(key, running.backlog))

    async def stop(self, key: str, *, for_good: bool = False) -> None:
        if running := self._running.get(key):
            running.turn.stop()
            await self._forget(key, running)
        if for_good:
            self._end_idle(key)

    async def _forget(self, key: str, running: _Running) -> None:
        if running.calling:
            running.calling.cancel()
        await asyncio.wait((running.task,))
        if self._running.get(key) is running:
            del self._running[key]

    def _start(self, request: AttendTurn) -> None:
        session, backlog = self._session_for(request), Backlog(request.turn_seq)
        turn = Turn(request, backlog, session, self._workspace)
        task = self._tasks.spawn(self._run(request, turn, session))
        self._running[request.assignment.key] = _Running(request.turn_seq, turn, backlog, task)

    def _session_for(self, request: AttendTurn) -> Session:
        assignment = request.assignment
        identity = {"ROOST_ROLE": assignment.role, "ROOST_CONVERSATION": assignment.conversation_id}
        fresh = Session(request.program, {**self._workspace.environment, **identity})
        if idle := self._idle.get(assignment.key):
            kept = idle.session
            outdated = kept.program != fresh.program or (kept.can_load and kept.environment != fresh.environment)
            if kept.id == request.session_id and not (outdated or kept.broken):
                self._idle.pop(assignment.key).expiry.cancel()
                return kept
            self._end_idle(assignment.key)
        return fresh

    async def _run(self, request: AttendTurn, turn: Turn, session: Session) -> None:
        key = request.assignment.key
        try:
            with self._histories.borrow(request.assignment) as history:
                await turn.run(history)
        finally:
            if not turn.sound:
                await session.close()
        if turn.sound:
            self._idle[key] = _Idle(session, self._tasks.spawn(self._expire(key, session)))
            for oldest in list(self._idle)[:-MAX_IDLE]:
                self._end_idle(oldest)

    async def _expire(self, key: str, session: Session) -> None:
        if session.can_load:
            await asyncio.sleep(IDLE_SECONDS)
            self._end_idle(key)

    def _end_idle(self, key: str) -> None:
        if idle := self._idle.pop(key, None):
            idle.expiry.cancel()
            self._tasks.spawn(idle.session.close())


async def _call_with_news(key: str, backlog: Backlog) -> None:
    await backlog.until_news()
    while True:
        await asyncio.sleep(NEWS_SECONDS)
        with contextlib.suppress(RoostError):
            await call_host(HasNews(key))
            return
