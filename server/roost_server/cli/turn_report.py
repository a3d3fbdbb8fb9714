"""What `roost send --json` prints: one turn, summed up for a script."""

import io
from typing import TextIO

import msgspec

from roost_harness.console import Printer
from roost_harness.text import text_of
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent_chat import Conversation, NewEntry, Receipt, Update


class ReportedCall(msgspec.Struct):
    name: str
    input: object
    outcome: events.ToolOutcome | None = None
    """None if it has no result."""
    output: str = ""


class TurnReport(msgspec.Struct, frozen=True):
    conversation_id: str
    message_id: str
    seq: int
    outcome: events.TurnOutcome
    detail: str
    text: str
    """What the agent said after its last tool call."""
    calls: list[ReportedCall]
    usage: events.Usage
    context_tokens: int
    context_limit: int


class Reporter(Printer):
    """Collects the agent's words and calls. Its steps are noted as ever, since one may wait for an approval."""

    def __init__(self, notes: TextIO, message_id: str) -> None:
        super().__init__(io.StringIO(), notes)
        self._message_id = message_id
        self._start()

    def _start(self) -> None:
        self._texts: list[str] = []
        self._calls: dict[str, ReportedCall] = {}
        self._usages: list[events.Usage] = []

    def show(self, update: Update) -> None:
        super().show(update)
        match event := update.entry.event if isinstance(update, NewEntry) else None:
            case events.Delivered() if self._message_id in event.message_ids:
                self._start()  # All so far answered an earlier message.
            case events.Reply():
                self._usages.append(event.usage)
                for block in event.content:
                    if block.get("type") == "tool_use":
                        self._calls[str(block.get("id"))] = ReportedCall(str(block.get("name")), block.get("input"))
                        self._texts = []
                    elif text := text_of([block]):
                        self._texts.append(text)
            case events.Compacted():
                self._usages.append(event.usage)
            case events.ToolChanged() if call := self._calls.get(event.call_id):
                call.name, call.input = event.name, event.input
            case events.ToolFinished() if call := self._calls.get(event.call_id):
                call.outcome, call.output = event.outcome, event.output

    def report(self, receipt: Receipt, ended: events.TurnEnded, conversation: Conversation) -> TurnReport:
        totals = map(sum, zip(*map(msgspec.structs.astuple, self._usages), strict=True))
        return TurnReport(
            conversation_id=receipt.conversation_id,
            message_id=receipt.message_id,
            seq=receipt.seq,
            outcome=ended.outcome,
            detail=ended.detail,
            text="\n\n".join(filter(None, [*self._texts, ended.partial_text])),
            calls=list(self._calls.values()),
            usage=events.Usage(*totals),
            context_tokens=conversation.context_tokens,
            context_limit=conversation.context_limit,
        )
