"""Responses, without I/O: a prompt as a request that leaves nothing at the provider, and a stream as a reply."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from roost_harness.contract import Prompt, Said
from roost_harness.failures import explain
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
from roost_harness.openai_apis.chat import function_of
from roost_harness.text import text_of
from roost_vm.link.messages.agent_events import Block, Count, Delta, Reply

_GROWING = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
}


def request_body(prompt: Prompt) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": prompt.model,
        "instructions": prompt.system,
        "input": [each for said in prompt.messages for each in (_asked if said.role == "user" else _answered)(said)],
        "max_output_tokens": prompt.reply_tokens,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if prompt.tools:
        body["tools"] = [{"type": "function", "strict": False} | function_of(tool) for tool in prompt.tools]
        if not prompt.may_call_tools:
            body["tool_choice"] = "none"
    return body


def _asked(said: Said) -> Iterator[Block]:
    for result in of_type(said.content, "tool_result"):
        yield {"type": "function_call_output", "call_id": short_id(result["tool_use_id"]), "output": output_of(result)}
    parts = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in pictures_in(said.content)]
    if text := text_of(said.content):
        parts.append({"type": "input_text", "text": text})
    if parts:
        yield {"type": "message", "role": "user", "content": parts}


def _answered(said: Said) -> Iterator[Block]:
    for block in said.content:
        match block.get("type"):
            case "thinking" if sealed := block.get("encrypted_content"):
                yield {"type": "reasoning", "summary": [], "encrypted_content": sealed}
            case "text":
                content = [{"type": "output_text", "text": block["text"], "annotations": []}]
                yield {"type": "message", "role": "assistant", "content": content}
            case "tool_use":
                call_id, arguments = short_id(block["id"]), arguments_of(block)
                yield {"type": "function_call", "call_id": call_id, "name": block["name"], "arguments": arguments}


class _Part(Struct):
    text: str | None = None


class _Item(Struct):
    type: str
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    content: list[_Part] | None = None
    encrypted_content: str | None = None


class _Usage(Struct):
    input_tokens: Count | None = None
    input_tokens_details: Cached | None = None
    output_tokens: Count | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    model: str | None = None
    usage: _Usage | None = None
    error: dict[str, Any] | None = None
    incomplete_details: _Incomplete | None = None


class _Event(Struct):
    type: str = ""
    item_id: str | None = None
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None


class ResponsesReader:
    def __init__(self, model: str) -> None:
        self._blocks = Blocks(model)
        self._stop_reason: str | None = None
        self._calls = 0

    def feed(self, data: object) -> list[Delta]:
        """Take the next event, and return any text in it that the user should see."""
        event = read_as(data, _Event)
        if (kind := _GROWING.get(event.type)) and isinstance(event.delta, str):
            return self._blocks.grow((kind, event.item_id), kind, event.delta)
        if event.type == "response.output_item.done" and event.item:
            return self._take(event.item)
        if event.type == "error":
            raise explain(200, {"error": data}, {})
        if event.type == "response.failed":
            raise explain(200, {"error": event.response and event.response.error}, {})
        if event.type in ("response.completed", "response.incomplete") and event.response:
            self._end(event.response)
        return []

    def finish(self) -> Reply:
        return self._blocks.finish(self._stop_reason)

    def _take(self, item: _Item) -> list[Delta]:
        if item.type == "function_call":
            self._calls += 1
            arguments = str(item.arguments or "")
            return self._blocks.grow(self._calls, "tool_use", arguments, id=portable_id(item.call_id), name=item.name)
        if item.type == "reasoning" and item.encrypted_content:
            return self._blocks.grow(("thinking", item.id), "thinking", "", encrypted_content=item.encrypted_content)
        if item.type == "message" and ("text", item.id) not in self._blocks and ("text", None) not in self._blocks:
            return self._blocks.grow(("text", item.id), "text", "".join(part.text or "" for part in item.content or ()))
        return []

    def _end(self, response: _Response) -> None:
        self._blocks.model = response.model or self._blocks.model
        if usage := response.usage:
            self._blocks.count(usage.input_tokens, usage.input_tokens_details, usage.output_tokens)
        reason = response.incomplete_details and response.incomplete_details.reason
        self._stop_reason = "refusal" if reason == "content_filter" else "max_tokens" if reason else "end_turn"
