"""One turn's access to its log, for a loop on the host or, through a stream, for one in the machine."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from roost_harness.contract import CutOffError
from roost_server.conversations import asking, offers, rulings, turns
from roost_server.conversations.log import Change, ConversationLog
from roost_server.conversations.shapes import AgentPreferences
from roost_server.conversations.tables import ConversationRow
from roost_server.conversations.updates import Updates
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Stream
from roost_vm.link.messages import agent
from roost_vm.link.messages.agent_events import (
    Delta,
    Entry,
    Forked,
    HarnessEvent,
    Offered,
    Retrying,
    Rewound,
    ToolFinished,
    TurnEnded,
)

T = TypeVar("T")


class StoredTranscript:
    """Good for one turn only, so a loop that outlives a stop cannot write into the next."""

    def __init__(
        self,
        log: ConversationLog,
        updates: Updates,
        row: ConversationRow,
        preferences: AgentPreferences,
        prepare_for: Callable[[ConversationRow, HarnessEvent], Awaitable[None]],
    ) -> None:
        """`prepare_for` is awaited before each event is logged."""
        self.progressed = False
        self._log = log
        self._updates = updates
        self._row = row
        self._preferences = preferences
        self._prepare_for = prepare_for

    async def read(self, after: int) -> list[Entry]:
        """A loop is told nothing of rewinds and forks, except that a turn which one cut through is over."""
        entries = await self._in_turn(
            lambda change, row: change.read(row, after, current=True) if after < row.last_seq else []
        )
        return [
            Entry(each.seq, each.at, TurnEnded("done")) if isinstance(each.event, Rewound | Forked) else each
            for each in entries
        ]

    async def append(self, event: HarnessEvent) -> Entry:
        def write(change: Change, row: ConversationRow) -> Entry:
            if isinstance(event, TurnEnded):
                return turns.end(change, row, TurnEnded(event.outcome, event.detail, cause=event.cause))
            change.require_room(row.user_id)
            if isinstance(event, ToolFinished):
                # An edit that waits can stop fitting its file, and an agent can take a request back.
                asking.withdraw(change, row, ("tool",), call_id=event.call_id)
            if isinstance(event, Offered):
                offers.follow_agent(change, row, event)
            return change.append(row, event)

        try:
            await self._prepare_for(self._row, event)
        except UnavailableError as error:
            raise CutOffError(str(error)) from None
        entry = await self._in_turn(write)
        self.progressed = self.progressed or not isinstance(event, Retrying)
        return entry

    async def show(self, delta: Delta) -> None:
        self._updates.show(self._row, delta)

    async def consult(self, consultation: agent.AnyConsultation) -> agent.Ruling:
        try:
            ruling = await self._in_turn(
                lambda change, row: rulings.rule_on(change, row, consultation, self._preferences)
            )
        except RoostError as error:
            return agent.Ruling("refused", str(error))
        self.progressed = self.progressed or ruling.state == "pending"
        return ruling

    async def _in_turn(self, work: Callable[[Change, ConversationRow], T]) -> T:
        def guarded(change: Change) -> T:
            row = change.session.get(ConversationRow, self._row.key)
            if not row or row.turn_seq != self._row.turn_seq:
                raise CutOffError("The turn is over.")
            return work(change, row)

        try:
            return await self._log.run(guarded)
        except UnavailableError as error:
            raise CutOffError(str(error)) from None

    async def serve(self, stream: Stream) -> None:
        """Answer a loop in the machine until it has finished."""
        while request := await stream.receive(agent.TranscriptRequest, agent.MAX_MESSAGE_BYTES):
            match request:
                case agent.ReadLog():
                    await stream.send(agent.LogPage(await self.read(request.after)))
                case agent.Append():
                    entry = await self.append(request.event)
                    await stream.send(agent.Appended(entry.seq, entry.at))
                case agent.Show():
                    await self.show(request.delta)
                    await asyncio.sleep(0)  # Nothing else here waits, and one window holds thousands of deltas.
                case _:
                    await stream.send(await self.consult(request))
