"""Assembling one reply from the events of a Messages API stream."""

from typing import Any

import msgspec
from msgspec import Struct

from roost_harness.contract import ModelError
from roost_vm.link.messages.agent_events import Block, Delta, Reply, Usage

MAX_REPLY_CHARS = 2_000_000
_GROWING_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_USAGE_FIELDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}


class _Head(Struct):
    model: str = ""
    usage: dict[str, Any] = {}


class _Event(Struct):
    """The fields of every kind of stream event together, so that kinds we do not know pass harmlessly."""

    type: str
    index: int = 0
    message: _Head | None = None
    content_block: Block | None = None
    delta: dict[str, Any] = {}
    usage: dict[str, Any] | None = None


class ReplyBuilder:
    def __init__(self, model: str) -> None:
        self._model = model
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._chars = 0
        self._usage: dict[str, int] = {}
        self._stop_reason: str | None = None

    def feed(self, data: object) -> Delta | None:
        """Take the next event, and return any text in it that the user should see."""
        try:
            event = msgspec.convert(data, _Event)
        except msgspec.ValidationError as error:
            raise ModelError(f"The model sent an event that cannot be read ({error}).", "retry") from None
        if event.type == "message_start" and event.message:
            self._model = event.message.model[:200] or self._model
            self._count(event.message.usage)
        elif event.type == "content_block_start" and event.content_block:
            self._blocks[event.index] = event.content_block
        elif event.type == "content_block_delta":
            return self._grow(event.index, event.delta)
        elif event.type == "message_delta":
            self._stop_reason = event.delta.get("stop_reason") or self._stop_reason
            self._count(event.usage or {})
        return None

    def finish(self) -> Reply:
        if not self._stop_reason:
            raise ModelError("The model's answer broke off before its end.", "retry")
        blocks = (self._complete(index) for index in sorted(self._blocks))
        return Reply([block for block in blocks if block], self._stop_reason, self._model, Usage(**self._usage))

    def _count(self, usage: dict[str, Any]) -> None:
        # The counts are cumulative, so a later one replaces an earlier one.
        self._usage |= {ours: usage[name] for name, ours in _USAGE_FIELDS.items() if isinstance(usage.get(name), int)}

    def _grow(self, index: int, delta: dict[str, Any]) -> Delta | None:
        field = _GROWING_FIELDS.get(str(delta.get("type")))
        if field is None or not isinstance(piece := delta.get(field), str):
            return None
        self._chars += len(piece)
        if self._chars > MAX_REPLY_CHARS:
            raise ModelError(f"The model's answer is over the limit of {MAX_REPLY_CHARS:,} characters.")
        # Some servers send deltas for a text block that they never started.
        self._blocks.setdefault(index, {"type": "text", "text": ""})
        self._pieces.setdefault(index, {}).setdefault(field, []).append(piece)
        if piece and field in ("text", "thinking"):
            return Delta("text" if field == "text" else "thinking", _whole_characters(piece))
        return None

    def _complete(self, index: int) -> Block | None:
        """The finished block, or none if the API would refuse to have it replayed."""
        block = dict(self._blocks[index])
        for field, pieces in self._pieces.get(index, {}).items():
            block[field] = _whole_characters((block.get(field) or "") + "".join(pieces))
        cut_short = self._stop_reason in ("max_tokens", "model_context_window_exceeded") and index == max(self._blocks)
        match block.get("type"):
            case "text" if not str(block.get("text", "")).strip():
                return None
            case "thinking" if cut_short and not block.get("signature"):
                return None
            case "tool_use" if cut_short:
                return None
        if arguments := block.pop("partial_json", ""):
            try:
                block["input"] = msgspec.json.decode(arguments, type=dict[str, Any])
            except msgspec.DecodeError:
                block["input"] = {"invalid_json": arguments}
        return block


def _whole_characters(text: str) -> str:
    """Join the surrogate pairs that JSON escapes can split across events, and replace lone halves."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
