"""Chat Completions, without I/O: a prompt as a request, and a stream as a reply."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from roost_harness.contract import Prompt, Said
from roost_harness.openai_apis.blocks import (
    Blocks,
    Cached,
    arguments_of,
    of_type,
    output_of,
    pictures_in,
    portable_id,
    read_as,
    short_id,
)
from roost_harness.text import text_of
from roost_vm.link.messages.agent_events import Block, Count, Delta, Reply

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal", "error": None, "abort": None}
"""Any other means that the model was done. Servers have many words for that."""


def request_body(prompt: Prompt) -> dict[str, Any]:
    messages = [each for said in prompt.messages for each in (_asked if said.role == "user" else _answered)(said)]
    body: dict[str, Any] = {
        "model": prompt.model,
        "messages": [{"role": "system", "content": prompt.system}, *messages],
        "max_completion_tokens": prompt.reply_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": function_of(tool)} for tool in prompt.tools]
        if not prompt.may_call_tools:
            body["tool_choice"] = "none"
    return body


def function_of(tool: Block) -> Block:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def _asked(said: Said) -> Iterator[Block]:
    for result in of_type(said.content, "tool_result"):
        yield {"role": "tool", "tool_call_id": short_id(result["tool_use_id"]), "content": output_of(result)}
    text = text_of(said.content)
    if pictures := [{"type": "image_url", "image_url": {"url": url}} for url in pictures_in(said.content)]:
        yield {"role": "user", "content": [*pictures, {"type": "text", "text": text or "From the calls above."}]}
    elif text:
        yield {"role": "user", "content": text}


def _answered(said: Said) -> Iterator[Block]:
    message: Block = {"role": "assistant", "content": text_of(said.content)}
    for call in of_type(said.content, "tool_use"):
        function = {"name": call["name"], "arguments": arguments_of(call)}
        message.setdefault("tool_calls", []).append(
            {"id": short_id(call["id"]), "type": "function", "function": function}
        )
    # A model that thinks between its calls needs that back, in the field that its server gave it in.
    for thought in of_type(said.content, "thinking") if "tool_calls" in message else ():
        if field := thought.get("field"):
            message[field] = message.get(field, "") + thought["thinking"]
    yield message


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: Count | None = None
    prompt_tokens_details: Cached | None = None
    completion_tokens: Count | None = None


class _Chunk(Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class ChatReader:
    def __init__(self, model: str) -> None:
        self._blocks = Blocks(model)
        self._stop_reason: str | None = None
        self._calls = 0
        self._open_calls: dict[int | None, tuple[int, str | None]] = {}
        """The number and the id of the last call at each index."""

    def feed(self, data: object) -> list[Delta]:
        """Take the next chunk, and return any text in it that the user should see."""
        chunk, shown = read_as(data, _Chunk), []
        self._blocks.model = chunk.model or self._blocks.model
        if usage := chunk.usage:
            self._blocks.count(usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens)
        for choice in (chunk.choices or [])[:1]:
            if choice.delta:
                shown += self._grow(choice.delta)
            if choice.finish_reason:
                self._stop_reason = _STOP_REASONS.get(choice.finish_reason, "end_turn")
        return shown

    def finish(self) -> Reply:
        return self._blocks.finish(self._stop_reason)

    def _grow(self, delta: _Delta) -> list[Delta]:
        shown = []
        if thought := delta.reasoning_content or delta.reasoning:
            field = "reasoning_content" if delta.reasoning_content else "reasoning"
            shown += self._blocks.grow("thinking", "thinking", thought, field=field)
        if text := delta.content or delta.refusal:
            shown += self._blocks.grow("text", "text", text)
        for call in delta.tool_calls or ():
            function = call.function or _Function()
            piece = function.arguments
            piece = msgspec.json.encode(piece).decode() if isinstance(piece, dict) else piece
            self._blocks.grow(self._number_of(call), "tool_use", piece, id=portable_id(call.id), name=function.name)
        return shown

    def _number_of(self, call: _Call) -> int:
        """Some servers give every call the index 0 or none, so a name under a new id begins a call too."""
        known = self._open_calls.get(call.index)
        is_named = bool(call.function and call.function.name)
        if known is None or (is_named and call.id and known[1] and call.id != known[1]):
            self._calls += 1
            known = self._open_calls[call.index] = self._calls, call.id
        return known[0]
