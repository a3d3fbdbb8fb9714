"""A scripted server of OpenAI's two formats, Chat Completions and Responses. It takes the steps of `model.py`.

    openai_model.script(call("bash", command="echo hi"), say("It said hi."))
    await admin.put("/api/v1/admin/providers/home", openai_model.provider("openai"))

An `Answer` with `input_tokens=None` comes with no usage, as from a server that counts nothing.
"""

import json
import re

import pytest
from aiohttp import web

from tests.support.stand_ins.model import Refusal, Request, ScriptedModel

FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def _failure(status, message, **options):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    return web.json_response({"error": error}, status=status, **options)


def _chat_flaw(body):
    """What the real API would refuse in this history, if anything."""
    waiting = []
    for message in body["messages"]:
        parts = message["content"] if isinstance(message.get("content"), list) else []
        allowed = ("text", "image_url", "file") if message["role"] == "user" else ("text",)
        if any(part["type"] not in allowed for part in parts):
            return f"Invalid content in a message with role '{message['role']}'."
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "A message with role 'tool' must answer a preceding message with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [each["id"] for each in message.get("tool_calls", ())]
            if any(len(each) > 40 for each in waiting):
                return "Invalid 'tool_calls[0].id': string too long."
    return "An assistant message with 'tool_calls' must be followed by tool messages." if waiting else None


def _responses_flaw(body):
    """An output may stand alone, with no id. Codex sends a goal so."""
    items = body["input"] if isinstance(body["input"], list) else []
    calls, outputs = (
        sorted(item["call_id"] for item in items if item.get("type") == kind and "call_id" in item)
        for kind in ("function_call", "function_call_output")
    )
    return None if calls == outputs else "No tool output found for function call."


def _pieces(text):
    return re.findall(r"\s*\S+\s*|\s+", text)


def _chat_deltas(blocks):
    yield {"role": "assistant", "content": ""}
    for block in blocks:
        if block["type"] == "text":
            yield from ({"content": piece} for piece in _pieces(block["text"]))
        elif block["type"] == "thinking":
            yield {"reasoning_content": block["thinking"]}
    for index, block in enumerate(each for each in blocks if each["type"] == "tool_use"):
        whole, function = json.dumps(block["input"]), {"name": block["name"], "arguments": ""}
        yield {"tool_calls": [{"index": index, "id": block["id"], "type": "function", "function": function}]}
        for part in (whole[:5], whole[5:]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": part}}]}


def _chat(body, message):
    """The whole answer, and its events."""
    head = {"id": message["id"], "created": 1, "model": message["model"]}
    reason, counts = FINISH_REASONS[message["stop_reason"]], message["usage"]
    usage = None
    if counts["input_tokens"] is not None:
        usage = {"prompt_tokens": counts["input_tokens"], "completion_tokens": counts["output_tokens"]}
        usage["total_tokens"] = sum(usage.values())
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in _chat_deltas(message["content"])]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    if usage and (body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    said = {"role": "assistant", "content": "".join(block.get("text", "") for block in message["content"])}
    for block in (each for each in message["content"] if each["type"] == "tool_use"):
        function = {"name": block["name"], "arguments": json.dumps(block["input"])}
        said.setdefault("tool_calls", []).append({"id": block["id"], "type": "function", "function": function})
    choices = [{"index": 0, "message": said, "finish_reason": reason}]
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}, events


def _item(block, name):
    """An output item when it is done, how it starts, and the kind and the pieces of its deltas."""
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": content}
        return item, item | {"content": []}, "output_text", _pieces(block["text"])
    if block["type"] == "thinking":
        summary = [{"type": "summary_text", "text": block["thinking"]}]
        item = {"type": "reasoning", "id": f"rs_{name}", "summary": summary, "encrypted_content": block["signature"]}
        return item, item | {"summary": []}, "reasoning_summary_text", [block["thinking"]]
    item = {"type": "function_call", "id": f"fc_{name}", "call_id": block["id"], "name": block["name"]}
    item |= {"arguments": json.dumps(block["input"]), "status": "completed"}
    return item, item | {"arguments": ""}, "function_call_arguments", [item["arguments"]]


def _response(_, message):
    head = {"id": f"resp_{message['id']}", "object": "response", "created_at": 1, "model": message["model"]}
    events, output = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}], []
    for index, block in enumerate(message["content"]):
        item, start, kind, pieces = _item(block, f"{message['id']}_{index}")
        place = {"item_id": item["id"], "output_index": index, "content_index": 0, "summary_index": 0}
        events.append({"type": "response.output_item.added", "output_index": index, "item": start})
        events += [{"type": f"response.{kind}.delta", "delta": piece} | place for piece in pieces]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        output.append(item)
    whole, counts = head | {"status": "completed", "output": output, "usage": None}, message["usage"]
    if counts["input_tokens"] is not None:
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        whole["usage"] = counts | details | {"total_tokens": sum(counts.values())}
    if reason := {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(message["stop_reason"]):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


class ScriptedOpenAi(ScriptedModel):
    key = "sk-real-key-of-a-provider"

    def provider(self, api="openai", **changes):
        """The body that adds this server as a provider."""
        return {"api": api, "url": self.url, "key": self.key} | changes

    def reset(self):
        super().reset()
        self.models = ["text-embedding-small", "small", "org/large"]
        self.described = {}
        """What the list of models says of each, beside its id."""
        self.ollama_window, self.loaded = None, []
        """With a window it has Ollama's own API too, which tells that only of the models that are loaded."""
        self.keyless = False
        """Like Ollama, it then takes any key and none."""

    def application(self):
        app = web.Application(client_max_size=64 << 20, middlewares=[self._check_key])
        app.router.add_post("/v1/chat/completions", self._infer)
        app.router.add_post("/v1/responses", self._infer)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/api/ps", self._running)
        app.router.add_post("/api/generate", self._load)
        return app

    async def __aenter__(self):
        self._runner = web.AppRunner(self.application(), handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    @web.middleware
    async def _check_key(self, http, handler):
        given = http.headers.get("authorization", "").removeprefix("Bearer ")
        if self.keyless or given == self.key:
            return await handler(http)
        return _failure(401, f"Incorrect API key provided: {given}.")

    async def _models(self, _):
        listed = [{"id": each, "object": "model"} | self.described for each in self.models]
        return web.json_response({"object": "list", "data": listed})

    async def _running(self, _):
        if not self.ollama_window:
            raise web.HTTPNotFound
        loaded = [{"name": each, "model": each, "context_length": self.ollama_window} for each in self.loaded]
        return web.json_response({"models": loaded})

    async def _load(self, http):
        self.loaded.append(model := (await http.json())["model"])
        return web.json_response({"model": model, "response": "", "done": True, "done_reason": "load"})

    async def _infer(self, http):
        raw, is_chat = await http.read(), http.path.endswith("completions")
        headers = {name.lower(): value for name, value in http.headers.items()}
        self.requests.append(request := Request(http.path_qs, headers, json.loads(raw), len(raw)))
        if flaw := (_chat_flaw if is_chat else _responses_flaw)(request.body):
            return _failure(400, flaw)
        step = self._steps.popleft() if self._steps else self.fallback
        step = step(request) if callable(step) else step
        if isinstance(step, Refusal):
            return _failure(step.status, step.message, headers=step.headers)
        whole, events = (_chat if is_chat else _response)(request.body, self._message(request, step))
        if not request.body.get("stream"):
            return web.json_response(whole)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for number, event in enumerate(events):
            line = "" if is_chat else f"event: {event['type']}\n"
            await response.write(f"{line}data: {json.dumps(event)}\n\n".encode())
            if number == (1 if is_chat else 2) and not await self._goes_on(http, response, step):
                return response
        if is_chat:
            await response.write(b"data: [DONE]\n\n")
        return response

    async def _goes_on(self, http, response, step):
        if step.gate:
            await step.gate.wait()
        if step.fault == "error":
            await response.write(b'data: {"error": {"message": "The server had an error.", "code": 502}}\n\n')
        if step.fault == "cut":
            http.transport.close()
        return not step.fault


@pytest.fixture
async def openai_model():
    async with ScriptedOpenAi() as scripted:
        yield scripted
