"""A scripted Messages API server on loopback, with SSE, faults and a record of every request.

    model.script(call("bash", command="echo hi"), say("It said hi."))
    server = await start_server(inference_url=model.url, ...)

Each request takes the next step of the script. A step is an `Answer`, a `Refusal`, or a function (plain or
async) from the `Request` to one of those. With the script used up, `model.fallback` answers.
"""

import asyncio
import inspect
import itertools
import json
import re
from collections import deque
from dataclasses import dataclass, field

import pytest
from aiohttp import web

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class Answer:
    blocks: list
    stop_reason: str = "end_turn"
    input_tokens: int = 10
    output_tokens: int = 5
    fault: str | None = None
    """After the first delta: `error` sends an error event, `end` ends the stream early, `cut` drops the socket."""
    gate: asyncio.Event | None = None
    """The stream pauses after its first delta until this is set."""
    named_in: str = "both"
    """Where each event's kind is: in its `event` line, its `data`, or both."""


@dataclass
class Refusal:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    """With names in lower case."""
    body: dict
    size: int
    cancelled: bool = False
    """The client went away before the answer was complete."""

    @property
    def last_blocks(self):
        content = self.body["messages"][-1]["content"]
        return [text(content)] if isinstance(content, str) else content

    @property
    def results(self):
        """The tool results in the last message."""
        return [block for block in self.last_blocks if block["type"] == "tool_result"]

    @property
    def last_text(self):
        """All the text of the last message, tool results included."""
        return _text_of(self.last_blocks)

    @property
    def system(self):
        return _text_of(self.body.get("system", ""))


def text(words):
    return {"type": "text", "text": words}


def thinking(words, signature="c2lnbmVk"):
    return {"type": "thinking", "thinking": words, "signature": signature}


def tool_use(tool, /, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


def say(words, **options):
    return Answer([text(words)], **options)


def call(tool, /, **arguments):
    return Answer([tool_use(tool, **arguments)], stop_reason="tool_use")


def _text_of(content):
    if isinstance(content, str):
        return content
    parts = (block.get("text") or _text_of(block.get("content", "")) for block in content)
    return "\n".join(part for part in parts if part)


def _error(status, message):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}


def _ids(message, kind, key):
    content = message["content"]
    return [] if isinstance(content, str) else [block[key] for block in content if block["type"] == kind]


def _flaw(messages):
    """What the real API would refuse in this history, if anything."""
    waiting = []
    calls = [each for message in messages for each in _ids(message, "tool_use", "id")]
    if len(set(calls)) < len(calls) or "" in calls:
        return "tool_use ids must be unique"
    for index, message in enumerate(messages):
        if not message["content"]:
            return f"messages.{index}: content is empty"
        if message["role"] == "system":
            continue
        if sorted(_ids(message, "tool_result", "tool_use_id")) != sorted(waiting):
            return f"messages.{index}: tool results do not match the tool calls before"
        waiting = _ids(message, "tool_use", "id")
    if not messages or messages[0]["role"] == "assistant" or waiting:
        return "messages must begin with the user and leave no tool call without a result"
    return None


def _block_events(index, block):
    if block["type"] == "text":
        empty = text("")
        deltas = [{"type": "text_delta", "text": word} for word in re.findall(r"\s*\S+\s*|\s+", block["text"])]
    elif block["type"] == "thinking":
        empty = thinking("", "")
        deltas = [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    elif block["type"] == "tool_use":
        empty, whole = block | {"input": {}}, json.dumps(block["input"])
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in (whole[:5], whole[5:])]
    else:
        empty, deltas = block, []
    yield {"type": "content_block_start", "index": index, "content_block": empty}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def _events(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        yield from _block_events(index, block)
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _sse(event, named_in="both"):
    line = "" if named_in == "data" else f"event: {event['type']}\n"
    data = {name: value for name, value in event.items() if name != "type" or named_in != "event"}
    return f"{line}data: {json.dumps(data)}\n\n".encode()


class ScriptedModel:
    """Use as `async with ScriptedModel() as model`, or through the `model` fixture."""

    key = "sk-ant-real-key-of-the-operator"
    """A key to configure the server with. Any key is accepted; look in `requests` to see which came."""

    def __init__(self):
        self.reset()
        self._numbers = itertools.count(1)

    def script(self, *steps):
        self._steps.extend(steps)

    def reset(self):
        self.requests = []
        self.workspace = None
        """Once set, keys belong to no workspace, and each request must name this one."""
        self.fallback = Refusal(400, "the script has no more steps")
        self._steps = deque()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20, middlewares=[self._check_workspace])
        app.router.add_post("/v1/messages", self._messages)
        app.router.add_post("/v1/messages/count_tokens", self._count_tokens)
        app.router.add_get("/v1/models", self._models)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @web.middleware
    async def _check_workspace(self, http, handler):
        named = http.headers.get("anthropic-workspace-id")
        if self.workspace in (None, named) or not http.headers.get("x-api-key", "sk-").startswith("sk-"):
            return await handler(http)
        status, reason = (404, "No such workspace.") if named else (400, "anthropic-workspace-id is required")
        return web.json_response(_error(status, reason), status=status)

    async def _count_tokens(self, http):
        return web.json_response({"input_tokens": len(await http.read()) // 4})

    async def _models(self, http):
        if not http.headers.get("x-api-key", "").startswith("sk-"):
            return web.json_response(_error(401, "invalid x-api-key"), status=401)
        return web.json_response({"data": [{"type": "model", "id": "scripted"}], "has_more": False})

    async def _messages(self, http):
        raw = await http.read()
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(http.path_qs, headers, json.loads(raw), len(raw))
        self.requests.append(request)
        try:
            return await self._answer(http, request, await self._next_step(request))
        except (asyncio.CancelledError, ConnectionError):
            request.cancelled = True
            raise

    async def _next_step(self, request):
        if flaw := _flaw(request.body.get("messages", [])):
            return Refusal(400, flaw)
        step = self._steps.popleft() if self._steps else self.fallback
        step = step(request) if callable(step) else step
        return await step if inspect.isawaitable(step) else step

    async def _answer(self, http, request, step):
        if isinstance(step, Refusal):
            return web.json_response(_error(step.status, step.message), status=step.status, headers=step.headers)
        message = self._message(request, step)
        if not request.body.get("stream"):
            return web.json_response(message)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for event in _events(message):
            await response.write(_sse(event, step.named_in))
            if event["type"] != "content_block_delta":
                continue
            if step.gate:
                await step.gate.wait()
            if step.fault == "error":
                await response.write(_sse(_error(529, "Overloaded")))
            if step.fault == "cut":
                http.transport.close()
            if step.fault:
                break
        return response

    def _message(self, request, answer):
        def identified(block):
            return {"id": f"toolu_{next(self._numbers):04}"} | block if block["type"] == "tool_use" else block

        return {
            "id": f"msg_{next(self._numbers):04}",
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model", "scripted"),
            "content": [identified(block) for block in answer.blocks],
            "stop_reason": answer.stop_reason,
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }


@pytest.fixture
async def model():
    async with ScriptedModel() as scripted:
        yield scripted
