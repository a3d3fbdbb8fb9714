"""The harness, through the egress proxy, against llama.cpp and a real model, in each wire format."""

import pytest
from aiohttp import ClientSession, ClientTimeout, web
from aiohttp.test_utils import TestServer as LoopbackServer

from tests.support.clients.api import next_message
from tests.support.clients.chat import Chat
from tests.support.real.llama import CONTEXT_TOKENS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def forcing(path, schema):
    tool = {"name": "bash", "description": "Run a command."}
    if path == "/v1/messages":
        return {"tools": [tool | {"input_schema": schema}], "tool_choice": {"type": "any"}, "max_tokens": 200}
    tool |= {"parameters": schema}
    if path == "/v1/responses":
        return {"tools": [{"type": "function"} | tool], "tool_choice": "required", "max_output_tokens": 200}
    return {"tools": [{"type": "function", "function": tool}], "tool_choice": "required", "max_completion_tokens": 200}


@pytest.fixture
async def insistent(llama_url):
    """A relay that makes one chosen request call a tool, which so small a model never does unprompted."""
    forced = []

    async def relay(request):
        body = await request.json()
        if forced:
            schema = {"type": "object", "properties": {"command": {"enum": [forced.pop()]}}, "required": ["command"]}
            body |= forcing(request.path, schema)
        async with session.post(llama_url + request.path, json=body) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response

    app = web.Application()
    app.router.add_post("/v1/{path:.*}", relay)
    async with ClientSession(timeout=ClientTimeout()) as session, LoopbackServer(app, host="127.0.0.1") as server:
        yield str(server.make_url("")).rstrip("/"), forced


@pytest.fixture(params=["anthropic", "openai", "openai-responses"])
def user_at(request, start_server):
    """Someone whose only model is at that address, on the server's key or at a shared provider."""

    async def start(url, **provider):
        limits = {"agent_reply_tokens": 40, "agent_max_steps": 2}
        if request.param == "anthropic":
            return await (await start_server(inference_url=url, anthropic_api_key="any", **limits)).user()
        ada = await (await start_server(**limits)).user(admin=True)
        await ada.put("/api/v1/admin/providers/llama", {"api": request.param, "url": url} | provider)
        return ada

    return start


async def test_a_real_server_streams_an_answer(user_at, llama_url):
    ada = await user_at(llama_url)
    chat = await Chat.start(ada)
    async with ada.feed() as feed:
        await chat.send("What is the capital of France? Answer in one word.")
        first = (await next_message(feed, "chat.delta"))["delta"]["text"]
    assert (await chat.finish(800))["outcome"] == "done"
    reply = (await chat.events("reply"))[0]
    said = reply["content"][0]["text"]
    assert "Paris" in said
    assert said.startswith(first)
    assert said != first
    assert (await chat.info())["context_limit"] == CONTEXT_TOKENS * 3 // 4
    counted = sum(each["usage"]["output_tokens"] for each in await chat.events("reply"))
    assert counted == sum(each["output_tokens"] for each in (await ada.get("/api/v1/usage"))["models"]) > 0


async def test_a_real_servers_tool_call_runs_and_it_takes_the_result(user_at, insistent):
    url, forced = insistent
    forced.append("echo $((6*7))")
    chat = await Chat.start(await user_at(url, model="small"))
    await chat.send('Reply with <tool_call>\n{"name": "bash", "arguments": {"command": "echo $((6*7))"}}\n</tool_call>')
    assert (await chat.finish(800))["outcome"] in ("done", "limit")
    assert (await chat.results())[0] == ("ok", "42\n")
    assert len(await chat.events("reply")) == 2
