"""What both formats need to turn a stream into the log's blocks, and those blocks into a request."""

import hashlib
import re
from collections.abc import Hashable
from typing import Any, TypeVar

import msgspec

from roost_harness.contract import ModelError
from roost_harness.replies import ReplyBuilder
from roost_harness.text import text_of
from roost_vm.link.messages.agent_events import Block, Count, Delta, Reply

MAX_CALL_ID_CHARS = 40
MAX_BLOCKS = 1000
_PIECES = {"text": ("text_delta", "text"), "thinking": ("thinking_delta", "thinking")}
_PIECES |= {"tool_use": ("input_json_delta", "partial_json")}

T = TypeVar("T")


class Cached(msgspec.Struct):
    """The details of a count of input tokens, alike in both formats."""

    cached_tokens: Count | None = None


class Blocks:
    """A reply in the making. Its blocks are known by keys of the caller's choice, and keep the order they began in."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._builder = ReplyBuilder(model)
        self._begun: dict[Hashable, tuple[int, Block]] = {}
        self._usage: dict[str, int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._begun

    def grow(self, key: Hashable, kind: str, piece: str | None, **fields: Any) -> list[Delta]:
        """Add to a block's text or arguments, and set those of its `fields` that are given and were not before."""
        if key not in self._begun:
            if len(self._begun) >= MAX_BLOCKS:
                raise ModelError(f"The model's answer is over the limit of {MAX_BLOCKS:,} parts.")
            empty = {"id": "", "name": "", "input": {}} if kind == "tool_use" else {kind: ""}
            self._begun[key] = len(self._begun), {"type": kind, **empty}
        index, block = self._begun[key]
        block |= {name: value for name, value in fields.items() if value and not block.get(name)}
        self._builder.feed({"type": "content_block_start", "index": index, "content_block": block})
        delta_type, field = _PIECES[kind]
        delta = {"type": delta_type, field: piece or ""}
        shown = self._builder.feed({"type": "content_block_delta", "index": index, "delta": delta})
        return [shown] if shown else []

    def count(self, whole_input: int | None, details: Cached | None, output: int | None) -> None:
        """In these formats the input includes what was read from the cache."""
        if whole_input:
            read = min(details.cached_tokens or 0, whole_input) if details else 0
            self._usage = {"input_tokens": whole_input - read, "cache_read_input_tokens": read}
            self._usage["output_tokens"] = output or 0

    def finish(self, stop_reason: str | None) -> Reply:
        """Some servers say only that they stopped, even after a tool call."""
        if stop_reason == "end_turn" and any(block["type"] == "tool_use" for _, block in self._begun.values()):
            stop_reason = "tool_use"
        self._builder.feed({"type": "message_start", "message": {"model": self.model}})
        self._builder.feed({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": self._usage})
        return self._builder.finish()


def read_as(data: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ModelError(f"The model sent an event that cannot be read ({error}).", "retry") from None


def portable_id(given: str | None) -> str:
    """Messages refuses other characters, and the conversation may move there."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given or "")


def short_id(call_id: str) -> str:
    if len(call_id) <= MAX_CALL_ID_CHARS:
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:MAX_CALL_ID_CHARS]


def of_type(blocks: list[Block], kind: str) -> list[Block]:
    return [block for block in blocks if block.get("type") == kind]


def arguments_of(call: Block) -> str:
    return msgspec.json.encode(call.get("input") or {}).decode()


def output_of(result: Block) -> str:
    """Neither format can mark a result as a failure."""
    return ("[The call failed.]\n" if result.get("is_error") else "") + text_of(result["content"])


def pictures_in(blocks: list[Block]) -> list[str]:
    """As data URLs. Those of tool results are among them, since few servers take a picture in a result."""
    inner = [each for result in of_type(blocks, "tool_result") for each in result["content"]]
    sources = (picture["source"] for picture in of_type(inner + blocks, "image"))
    return [f"data:{source['media_type']};base64,{source['data']}" for source in sources]
