"""Folding a conversation's log into what the model sees and what the loop has left to do."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from roost_harness.contract import Said
from roost_harness.prompts import tagged
from roost_harness.text import clip, text_of
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import Assignment
from roost_vm.link.messages.agent_events import Block

DISCARDED_STOP_REASONS = ("refusal", "schema_enforcement_failed")
THINKING_BLOCKS = ("thinking", "redacted_thinking")
MAX_CALL_ID_CHARS = 128
KEPT_HISTORIES = 8
RECAP_CHARS = 30_000
KEPT_REQUEST_CHARS = 20_000
"""How much of the current turn's messages survives a compaction word for word."""

UNKNOWN_OUTCOME = (
    "The outcome of this call is unknown: the machine or the server restarted while it ran. It may have done all, "
    "part or none of its work. Check what happened before you repeat it."
)
SKIPPED_SETUP = "The set-up was stopped before its end, and is skipped. Run what you need of it yourself."
REFUSED_WORK = (
    "A turn was declined and is left out here. Its tool calls had already run, so files may have changed since."
)
_ORIGINS = {
    "schedule": "[A scheduled message. The user may not be watching.]\n",
    "webhook": "[Posted to the user's webhook by another program. The user did not write it.]\n",
}


@dataclass
class Call:
    """A tool call that has no result yet."""

    id: str
    sent_id: str
    """What the model knows it by. It differs from `id` only where a log holds one id twice."""
    key: str
    """Unique in the conversation, whatever ids the model gives out."""
    name: str
    arguments: Any
    started: bool = False


@dataclass(frozen=True)
class _Point:
    """How `messages` once stood. Only its last one can have grown since."""

    earlier: int = 0
    role: Literal["user", "assistant"] = "user"
    last: tuple[Block, ...] = ()


class History:
    """But for a compaction or a refusal, `messages` only grows at its end, as thinking blocks and the cache need."""

    def __init__(self, model_seq: int = 0) -> None:
        self.model_seq = model_seq
        """The replies up to here came from another model. Thinking is bound to its model, so theirs is left out."""
        self.seq = 0
        self.briefed: events.Briefed | None = None
        self.prepared: events.Prepared | None = None
        self.prepared_seq = 0
        self.offered = events.Offered()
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
        self.said_nothing = False
        """The last reply had neither text nor a call."""
        self._todos: list[events.Todo] = []
        self._requests: list[str] = []
        self._call_ids: set[str] = set()
        self._answered = self._before_turn = _Point()
        """Up to the model's last reply and its calls' results: now, and when the turn started."""
        self._tools_ran = False

    def with_distinct_ids(self, blocks: list[Block]) -> list[Block]:
        """The API refuses a history in which two calls share an id, and some servers give out the same one or none."""
        taken: set[str] = set()
        distinct = []
        for block in blocks:
            if block.get("type") == "tool_use":
                given = block.get("id")
                name = wanted = given[:MAX_CALL_ID_CHARS] if given and isinstance(given, str) else "call"
                numbers = itertools.count(len(self._call_ids) + 2)
                while name in taken or name in self._call_ids:
                    name = f"{wanted}_{next(numbers)}"
                taken.add(name)
                block = block | {"id": name}
            distinct.append(block)
        return distinct

    def apply(self, entry: events.Entry) -> None:
        self.seq = entry.seq
        match entry.event:
            case events.Message() as message:
                self.queued[message.id] = message
            case events.TurnStarted():
                self.turn_open, self.turn_seq = True, entry.seq
                self.steps, self.spent_tokens, self._requests = 0, 0, []
                self._before_turn, self._tools_ran = self._answered, False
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
            case events.Offered() as offered:
                self.offered = offered
            case events.SessionOpened():
                self.briefed = None
            case events.AgentChanged():
                self._hand_over()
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
        texts = [wording_of(self.queued.pop(each)) for each in delivered.message_ids if each in self.queued]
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
        sent = self.with_distinct_ids(reply.content)
        self._add(Said("assistant", [block for block in sent if block.get("type") not in left_out]))
        self.calls = [
            Call(str(logged.get("id")), block["id"], f"{self.seq}-{index}", str(block.get("name")), block.get("input"))
            for index, (logged, block) in enumerate(zip(reply.content, sent, strict=True))
            if block.get("type") == "tool_use"
        ]
        self._call_ids.update(call.sent_id for call in self.calls)
        self.said_nothing = not self.calls and not text_of(sent).strip()
        self._note_answered()

    def _note_answered(self) -> None:
        if self.messages:
            last = self.messages[-1]
            self._answered = _Point(len(self.messages) - 1, last.role, tuple(last.content))

    def _forget_turn(self) -> None:
        """What the model declined would make it decline all that follows."""
        point = self._answered = self._before_turn
        del self.messages[point.earlier :]
        self._add(Said(point.role, list(point.last)))
        if self._tools_ran:
            self._tell(_note(REFUSED_WORK))

    def _finish(self, finished: events.ToolFinished) -> None:
        if not (call := self._call(finished.call_id)):
            return
        self.calls.remove(call)
        content = [text_block(finished.output if finished.output.strip() else "(no output)")]
        content += map(_image, finished.images)
        self._tell(
            {
                "type": "tool_result",
                "tool_use_id": call.sent_id,
                "content": content,
                "is_error": finished.outcome != "ok",
            }
        )
        self._tools_ran = True
        self._note_answered()

    def _compact(self, compacted: events.Compacted) -> None:
        self.spent_tokens += compacted.usage.spent_tokens
        parts = ["The conversation so far was replaced by this summary. Carry on from it.", compacted.summary]
        if self._todos:
            parts.append("Your to-do list:\n" + "\n".join(f"- [{todo.status}] {todo.text}" for todo in self._todos))
        self._answered = self._before_turn = _Point(0, "user", (_note("\n\n".join(parts)),))
        if self._requests:
            parts.append("What you were last asked:\n" + clip("\n\n".join(self._requests), KEPT_REQUEST_CHARS))
        self.messages, self.context_tokens = [], 0
        self._tell(_note("\n\n".join(parts)))

    def _hand_over(self) -> None:
        """One agent's calls and thoughts mean nothing to another."""
        recap, self.messages = recap_of(self.messages), []
        self.briefed, self.offered, self.context_tokens = None, events.Offered(), 0
        self._answered = _Point()
        if recap:
            self._tell(text_block(f"[Another agent answered until now. The last of what was said follows.]\n{recap}"))
            self._note_answered()

    def _abandon_calls(self) -> None:
        for call in list(self.calls):
            output = UNKNOWN_OUTCOME if call.started else "This call never ran, because the turn ended."
            self._finish(events.ToolFinished(call.id, "stopped", output))

    def _end(self, ended: events.TurnEnded) -> None:
        self.turn_open = False
        self._abandon_calls()
        if ended.outcome == "refused":
            self._forget_turn()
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


def recap_of(messages: list[Said]) -> str:
    """The words alone, for an agent that was not there."""
    speakers = {"user": "User", "assistant": "Agent"}
    texts = ((said.role, text_of([block])) for said in messages for block in said.content)
    lines = (f"{speakers[role]}: {text}" for role, text in texts if text and not text.startswith("<roost>"))
    return clip("\n\n".join(lines), RECAP_CHARS)


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def _note(text: str) -> Block:
    return text_block(tagged(text))


def _image(image: events.Image) -> Block:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def wording_of(message: events.Message) -> str:
    attached = "".join(f"\n[Attached: {path}]" for path in message.attachments)
    return _ORIGINS.get(message.source, "") + message.text + attached
