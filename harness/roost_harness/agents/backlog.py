"""One turn's transcript for a live process: it holds what is written until the host has it, exactly once."""

import asyncio
import contextlib
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import msgspec

from roost_harness.contract import Transcript
from roost_vm.link.messages.agent import AnyConsultation, Append, ReadLog, Ruling, Show, TranscriptRequest
from roost_vm.link.messages.agent_events import COMPLETING, Delta, Entry, HarnessEvent, TurnEnded

MAX_HELD_BYTES = 8 << 20
"""Past this, the agent is not listened to until the host is back."""


@dataclass
class _Item:
    request: TranscriptRequest
    size_bytes: int
    answer: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    in_doubt: bool = False
    """It was sent, and no answer came."""


class Backlog:
    """A `Transcript` that is never cut off. Its methods wait, for however many streams it takes."""

    def __init__(self, turn_seq: int) -> None:
        self._seq = turn_seq
        """Where the last of this turn's events is known to be."""
        self._items: deque[_Item] = deque()
        self._held_bytes = 0
        self._live: list[Delta] = []
        """What the host was shown since the last event that replaced the live text. It forgets that with a stream."""
        self._streams = 0
        self._appending = False
        self._changed = asyncio.Event()
        self._carrying = asyncio.Lock()

    @property
    def full(self) -> bool:
        return self._held_bytes > MAX_HELD_BYTES

    @property
    def holds_up(self) -> bool:
        """Whether the turn waits for the host, so that a silence is not the agent's."""
        return self.full or self._appending

    def write(self, report: HarnessEvent | Delta) -> None:
        self._add(Show(report) if isinstance(report, Delta) else Append(report))

    async def read(self, after: int) -> list[Entry]:
        entries: list[Entry] = await self._add(ReadLog(after))
        return entries

    async def append(self, event: HarnessEvent) -> Entry:
        self._appending = True
        try:
            entry: Entry = await self._add(Append(event))
        finally:
            self._appending = False
        return entry

    async def show(self, delta: Delta) -> None:
        self.write(delta)
        await self.until_room()

    async def consult(self, consultation: AnyConsultation) -> Ruling:
        """A `pending` ruling is returned once it is worth asking again."""
        ruling, stream = await self._add(consultation)
        assert isinstance(ruling, Ruling)
        while ruling.state == "pending" and self._streams == stream:
            await self._changed.wait()
        return ruling

    async def until_room(self) -> None:
        while self.full:
            await self._changed.wait()

    async def until_news(self) -> None:
        while not (self.full or any(isinstance(item.request, Append) for item in self._items)):
            await self._changed.wait()

    async def carry(self, host: Transcript) -> bool:
        """Pass everything on until the turn has ended, which returns True, or waits for the user."""
        async with self._carrying:
            self._streams += 1
            self._announce()
            await self._resolve_doubt(host)
            for delta in self._live:
                await host.show(delta)
            while True:
                while not self._items:
                    await self._changed.wait()
                answer = await self._send(host, self._items[0])
                self._settle(answer)
                match answer:
                    case Entry(event=TurnEnded()):
                        return True
                    case (Ruling(state="pending"), _):
                        return False

    async def _send(self, host: Transcript, item: _Item) -> object:
        match request := item.request:
            case ReadLog():
                return await host.read(request.after)
            case Append():
                item.in_doubt = True
                return await host.append(request.event)
            case Show():
                await host.show(request.delta)
                return None
            case _:
                return None if item.answer.cancelled() else (await host.consult(request), self._streams)

    async def _resolve_doubt(self, host: Transcript) -> None:
        """In an open turn the host writes no event of the kinds that come from here, so the kind alone tells."""
        if not (self._items and self._items[0].in_doubt and isinstance(request := self._items[0].request, Append)):
            return
        after = self._seq
        while entries := await host.read(after):
            if found := next((entry for entry in entries if type(entry.event) is type(request.event)), None):
                self._settle(found)
                return
            after = entries[-1].seq

    def _add(self, request: TranscriptRequest) -> asyncio.Future[Any]:
        self._items.append(item := _Item(request, len(msgspec.json.encode(request))))
        self._held_bytes += item.size_bytes
        self._announce()
        return item.answer

    def _settle(self, answer: object) -> None:
        item = self._items.popleft()
        self._held_bytes -= item.size_bytes
        if isinstance(item.request, Show) and item.request.delta.kind != "output":
            self._keep_live(item.request.delta)
        if isinstance(answer, Entry):
            self._seq = answer.seq
            if isinstance(answer.event, COMPLETING):
                self._live = []
        with contextlib.suppress(asyncio.InvalidStateError):  # Whoever waited for it was cancelled.
            item.answer.set_result(answer)
        self._announce()

    def _keep_live(self, delta: Delta) -> None:
        before = self._live.pop().text if self._live and self._live[-1].kind == delta.kind else ""
        self._live.append(Delta(delta.kind, before + delta.text))

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
