"""The harness, through the egress proxy, against llama.cpp's Messages server and a real model."""

import pytest
from aiohttp import ClientSession, ClientTimeout, web
from aiohttp.test_utils import TestServer as LoopbackServer

from tests.support.clients.api import next_message
from tests.support.clients.chat import Chat

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
async def insistent(llama_url):
    """A relay that makes one chosen request call a tool, which so small a model never does unprompted."""
    forced = []

    async def relay(request):
        body = await request.json()
        if forced:
            schema = {"type": "object", "properties": {"command": {"enum": [forced.pop()]}}, "required": ["command"]}
            tools = [{"name": "bash", "description": "Run a command.", "input_schema": schema}]
            body |= {"tools": tools, "tool_choice": {"type": "any"}, "max_tokens": 200}
        async with session.post(llama_url + request.path, json=body) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response

    app = web.Application()
    app.router.add_post("/v1/messages", relay)
    async with ClientSession(timeout=ClientTimeout()) as session, LoopbackServer(app, host="127.0.0.1") as server:
        yield str(server.make_url("")).rstrip("/"), forced


def settings(url):
    return {"inference_url": url, "anthropic_api_key": "any", "agent_reply_tokens": 40, "agent_max_steps": 2}


async def test_a_real_server_streams_an_answer(start_server, llama_url):
    ada = await (await start_server(**settings(llama_url))).user()
    chat = await Chat.start(ada)
    async with ada.feed() as feed:
        await chat.send("What is the capital of France?")
        first = (await next_message(feed, "chat.delta"))["delta"]["text"]
    assert (await chat.finish(800))["outcome"] in ("done", "limit")
    reply = (await chat.events("reply"))[0]
    said = reply["content"][0]["text"]
    assert "Paris" in said
    assert said.startswith(first)
    assert said != first
    assert reply["usage"]["output_tokens"] > 0


async def test_a_real_servers_tool_call_runs_and_it_takes_the_result(start_server, insistent):
    url, forced = insistent
    forced.append("echo $((6*7))")
    chat = await Chat.start(await (await start_server(**settings(url))).user())
    await chat.send('Reply with <tool_call>\n{"name": "bash", "arguments": {"command": "echo $((6*7))"}}\n</tool_call>')
    assert (await chat.finish(800))["outcome"] in ("done", "limit")
    assert (await chat.results())[0] == ("ok", "42\n")
    assert len(await chat.events("reply")) == 2
