"""A scripted server of Gemini's format. It takes the steps of `model.py`."""

import json

import pytest
from aiohttp import web

from tests.support.stand_ins.model import Refusal, Request
from tests.support.stand_ins.openai_model import ScriptedOpenAi


def _failure(status, message):
    return web.json_response({"error": {"code": status, "message": message}}, status=status)


def _part(block):
    if block["type"] == "tool_use":
        return {"functionCall": {"name": block["name"], "args": block["input"]}, "thoughtSignature": "c2lnbmVk"}
    return {"text": block["text"]} if block["type"] == "text" else {"text": block["thinking"], "thought": True}


class ScriptedGemini(ScriptedOpenAi):
    key = "AIza-real-key-of-a-provider"

    def provider(self, **changes):
        return super().provider("gemini", **changes)

    def application(self):
        app = web.Application(client_max_size=64 << 20, middlewares=[self._check_key])
        app.router.add_post("/v1beta/models/{model}:{method}", self._infer)
        app.router.add_get("/v1beta/models", self._models)
        return app

    @web.middleware
    async def _check_key(self, http, handler):
        if http.headers.get("x-goog-api-key") != self.key:
            return _failure(400, "API key not valid. Please pass a valid API key.")
        return await handler(http)

    async def _models(self, _):
        methods = {"gemini-embedding": "embedContent", "gemini-small": "generateContent"}
        models = [{"name": f"models/{name}", "supportedGenerationMethods": [each]} for name, each in methods.items()]
        return web.json_response({"models": models})

    async def _infer(self, http):
        raw = await http.read()
        if http.match_info["method"] == "countTokens":
            return web.json_response({"totalTokens": len(raw) // 4})
        headers = {name.lower(): value for name, value in http.headers.items()}
        self.requests.append(request := Request(http.path_qs, headers, json.loads(raw), len(raw)))
        step = self._steps.popleft() if self._steps else self.fallback
        step = step(request) if callable(step) else step
        if isinstance(step, Refusal):
            return _failure(step.status, step.message)
        head = {"modelVersion": http.match_info["model"], "usageMetadata": {"promptTokenCount": step.input_tokens}}
        content = {"role": "model", "parts": [_part(block) for block in step.blocks]}
        end = {"usageMetadata": head["usageMetadata"] | {"candidatesTokenCount": step.output_tokens}}
        if http.match_info["method"] == "generateContent":
            return web.json_response(head | end | {"candidates": [{"content": content, "finishReason": "STOP"}]})
        last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
        events = (head | {"candidates": [{"content": content}]}, head | end | {"candidates": [last]})
        body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
        return web.Response(text=body, content_type="text/event-stream")


@pytest.fixture
async def gemini_model():
    async with ScriptedGemini() as scripted:
        yield scripted
