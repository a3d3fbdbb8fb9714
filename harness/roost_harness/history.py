"""Folding a conversation's log into what the model sees and what the loop has left to do."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from roost_harness.contract import Said
from roost_harness.text import clip
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import Assignment
from roost_vm.link.messages.agent_events import Block

DISCARDED_STOP_REASONS = ("refusal", "schema_enforcement_failed")
THINKING_BLOCKS = ("thinking", "redacted_thinking")
KEPT_HISTORIES = 8
KEPT_REQUEST_CHARS = 20_000
"""How much of the current turn's messages survives a compaction word for word."""

UNKNOWN_OUTCOME = (
    "The outcome of this call is unknown: the machine or the server restarted while it ran. It may have done all, "
    "part or none of its work. Check what happened before you repeat it."
)
SKIPPED_SETUP = "The set-up was stopped before its end, and is skipped. Run what you need of it yourself."
_ORIGINS = {
    "schedule": "[A scheduled message. The user may not be watching.]\n",
    "webhook": "[Posted to the user's webhook by another program. The user did not write it.]\n",
}


@dataclass
class Call:
    """A tool call that has no result yet."""

    id: str
    key: str
    """Unique in the conversation, whatever ids the model gives out."""
    name: str
    arguments: Any
    started: bool = False


class History:
    """Between compactions `messages` only grows at its end, which thinking blocks and the prompt cache rely on."""

    def __init__(self, model_seq: int = 0) -> None:
        self.model_seq = model_seq
        """The replies up to here came from another model. Thinking is bound to its model, so theirs is left out."""
        self.seq = 0
        self.briefed: events.Briefed | None = None
        self.prepared: events.Prepared | None = None
        self.prepared_seq = 0
        self.messages: list[Said] = []
        self.queued: dict[str, events.Message] = {}
        self.calls: list[Call] = []
        self.context_tokens = 0
        self.turn_open = False
        self.turn_seq = 0
        self.steps = 0
        self.spent_tokens = 0
        self.stop_reason: str | None = None
        """Why the model last stopped, until it is given something new to answer."""
        self._todos: list[events.Todo] = []
        self._requests: list[str] = []

    def apply(self, entry: events.Entry) -> None:
        self.seq = entry.seq
        match entry.event:
            case events.Message() as message:
                self.queued[message.id] = message
            case events.TurnStarted():
                self.turn_open, self.turn_seq = True, entry.seq
                self.steps, self.spent_tokens, self._requests = 0, 0, []
            case events.Briefed() as briefed:
                self.briefed = briefed
            case events.Prepared() as prepared:
                self.prepared, self.prepared_seq = prepared, entry.seq
                self._tell(_note(f"Cloning and setting up the repository printed:\n{prepared.output}"))
            case events.Delivered() as delivered:
                self._deliver(delivered)
            case events.Reply() as reply:
                self._reply(reply)
            case events.ToolStarted(call_id=call_id):
                if call := self._call(call_id):
                    call.started = True
            case events.ToolFinished() as finished:
                self._finish(finished)
            case events.TodosChanged(items=items):
                self._todos = items
            case events.Compacted() as compacted:
                self._compact(compacted)
            case events.TurnEnded() as ended:
                self._end(ended)

    def _call(self, call_id: str) -> Call | None:
        return next((call for call in self.calls if call.id == call_id), None)

    def _add(self, said: Said) -> None:
        if not said.content:
            return
        if self.messages and self.messages[-1].role == said.role:
            self.messages[-1].content += said.content
        else:
            self.messages.append(said)

    def _tell(self, *blocks: Block) -> None:
        self.stop_reason = None
        self._add(Said("user", list(blocks)))

    def _deliver(self, delivered: events.Delivered) -> None:
        self._abandon_calls()
        texts = [_wording(self.queued.pop(each)) for each in delivered.message_ids if each in self.queued]
        self._requests += texts
        note = [_note(delivered.note)] if delivered.note else []
        self._tell(*note, *map(_image, delivered.images), *map(text_block, texts))

    def _reply(self, reply: events.Reply) -> None:
        self.steps += 1
        self.spent_tokens += reply.usage.spent_tokens
        self.context_tokens = reply.usage.context_tokens
        self.stop_reason = reply.stop_reason
        if reply.stop_reason in DISCARDED_STOP_REASONS:
            return
        left_out = THINKING_BLOCKS if self.seq <= self.model_seq else ()
        self._add(Said("assistant", [block for block in reply.content if block.get("type") not in left_out]))
        self.calls = [
            Call(str(block.get("id")), f"{self.seq}-{index}", str(block.get("name")), block.get("input"))
            for index, block in enumerate(reply.content)
            if block.get("type") == "tool_use"
        ]

    def _finish(self, finished: events.ToolFinished) -> None:
        if not (call := self._call(finished.call_id)):
            return
        self.calls.remove(call)
        content = [text_block(finished.output if finished.output.strip() else "(no output)")]
        content += map(_image, finished.images)
        self._tell(
            {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": finished.outcome != "ok"}
        )

    def _compact(self, compacted: events.Compacted) -> None:
        self.spent_tokens += compacted.usage.spent_tokens
        parts = ["The conversation so far was replaced by this summary. Carry on from it.", compacted.summary]
        if self._todos:
            parts.append("Your to-do list:\n" + "\n".join(f"- [{todo.status}] {todo.text}" for todo in self._todos))
        if self._requests:
            parts.append("What you were last asked:\n" + clip("\n\n".join(self._requests), KEPT_REQUEST_CHARS))
        self.messages, self.context_tokens = [], 0
        self._tell(_note("\n\n".join(parts)))

    def _abandon_calls(self) -> None:
        for call in list(self.calls):
            output = UNKNOWN_OUTCOME if call.started else "This call never ran, because the turn ended."
            self._finish(events.ToolFinished(call.id, "stopped", output))

    def _end(self, ended: events.TurnEnded) -> None:
        self.turn_open = False
        self._abandon_calls()
        if ended.outcome == "stopped":
            said = f" You had got as far as saying:\n{ended.partial_text}" if ended.partial_text else ""
            self._tell(_note(f"The user stopped the turn here.{said}"))
            if self.prepared and self.prepared.setup == "running":
                self.prepared = msgspec.structs.replace(self.prepared, setup="failed")
                self._tell(_note(SKIPPED_SETUP))
        self.stop_reason = None


class Histories:
    """The histories last worked on, so that the next turn reads only what is new in its log."""

    def __init__(self) -> None:
        self._kept: dict[str, History] = {}

    @contextlib.contextmanager
    def borrow(self, assignment: Assignment) -> Iterator[History]:
        history = self._kept.pop(assignment.key, None)
        if not history or history.model_seq != assignment.model_seq:
            history = History(assignment.model_seq)
        yield history
        self._kept[assignment.key] = history
        if len(self._kept) > KEPT_HISTORIES:
            del self._kept[next(iter(self._kept))]


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def _note(text: str) -> Block:
    return text_block(f"<roost>\n{text}\n</roost>")


def _image(image: events.Image) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _wording(message: events.Message) -> str:
    attached = "".join(f"\n[Attached: {path}]" for path in message.attachments)
    return _ORIGINS.get(message.source, "") + message.text + attached
