"""The transcript as a loop in the machine reaches it: over its turn's stream to the host."""

from typing import TypeVar

from roost_harness.contract import CutOffError
from roost_vm.errors import RoostError
from roost_vm.link import Stream
from roost_vm.link.messages.agent import (
    MAX_MESSAGE_BYTES,
    AnyConsultation,
    Append,
    Appended,
    LogPage,
    ReadLog,
    Ruling,
    Show,
    TranscriptRequest,
)
from roost_vm.link.messages.agent_events import Delta, Entry, HarnessEvent

T = TypeVar("T")


class LinkTranscript:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def read(self, after: int) -> list[Entry]:
        return (await self._ask(ReadLog(after), LogPage)).entries

    async def append(self, event: HarnessEvent) -> Entry:
        appended = await self._ask(Append(event), Appended)
        return Entry(appended.seq, appended.at, event)

    async def show(self, delta: Delta) -> None:
        try:
            await self._stream.send(Show(delta))
        except RoostError as error:
            raise CutOffError(str(error)) from None

    async def consult(self, consultation: AnyConsultation) -> Ruling:
        return await self._ask(consultation, Ruling)

    async def _ask(self, request: TranscriptRequest, answer: type[T]) -> T:
        try:
            await self._stream.send(request)
            received = await self._stream.receive(answer, 2 * MAX_MESSAGE_BYTES)
        except RoostError as error:
            raise CutOffError(str(error)) from None
        if received is None:
            raise CutOffError("The host closed the turn's stream.")
        return received
