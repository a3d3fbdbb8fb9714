"""Nothing passes uncounted, and nothing passes for a user who is suspended or removed."""

import asyncio
import contextlib
import json
import ssl

import aiohttp
import pytest
from aiohttp import web

from roost_vm.errors import ForbiddenError
from tests.support.clients.api import next_message
from tests.support.clients.egress import MESSAGE
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Refusal, say

GET = b"GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n"


async def site(request):
    if request.path != "/endless":
        return web.Response(body=bytes(50_000))
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"begun")
    return await asyncio.Future()


@pytest.fixture
async def server_settings(model, upstreams):
    await upstreams.serve(site, "example.com", "behind.example.com")
    return upstreams.settings | {"inference_url": model.url, "anthropic_api_key": model.key}


async def ask(server, user, **fields):
    """A request as the host's own agent makes it."""
    endpoint = await server.parts.inference.loopback.endpoint(user.id)
    url, headers = f"{endpoint.base_url}/v1/messages", {"x-api-key": endpoint.api_key}
    return await server.session.post(url, json=MESSAGE | fields, headers=headers)


async def never(request):
    await asyncio.Future()


async def ends(reader):
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        await reader.read()


@pytest.mark.parametrize("own_key", [False, True])
async def test_a_cancelled_request_that_does_not_stream_counts_at_its_most(server, ada, model, own_key):
    if own_key:
        await ada.put("/api/v1/model-key", {"key": "sk-ant-own"})
    model.script(never)
    document = {"type": "document", "source": {"type": "text", "data": "x" * 40_000}}
    picture = {"type": "image", "source": {"type": "base64", "data": "A" * 2_000_000}}
    messages = [{"role": "user", "content": [document, picture]}]
    request = asyncio.create_task(ask(server, ada, max_tokens=4000, messages=messages))
    await eventually(lambda: model.requests)
    request.cancel()
    await eventually(lambda: model.requests[0].cancelled)
    [usage] = (await ada.get("/api/v1/usage"))["models"]
    assert (usage["requests"], usage["output_tokens"]) == (1, 4000)
    assert 10_000 < usage["input_tokens"] < 15_000


@pytest.mark.e2e
async def test_a_request_that_is_open_when_the_server_is_killed_is_counted_once(server_process, model):
    owner = await server_process.user()
    model.script(say("whole"), Refusal(400), never)
    curl = """curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -d '%s' https://api.anthropic.com/v1/messages"""
    script = "; ".join([curl % json.dumps(MESSAGE)] * 3)
    program = asyncio.create_task(server_process.cli("exec", "--", "sh", "-c", script, user=owner))
    await eventually(lambda: len(model.requests) == 3)
    assert (await owner.get("/api/v1/usage"))["models"][0]["requests"] == 1
    await server_process.kill()
    await program
    await server_process.start()
    [usage] = (await owner.get("/api/v1/usage"))["models"]
    assert (usage["requests"], usage["output_tokens"]) == (2, 5 + MESSAGE["max_tokens"])


@pytest.mark.e2e
async def test_the_hosts_own_traffic_is_counted_while_it_is_open_and_the_feed_tells(server, ada, model):
    async def told(feed, path):
        await next_message(feed, "changed", lambda message: path in message["paths"])

    async with ada.feed() as feed, server.parts.egress.egress.session(ada.id) as session:
        for requests in (1, 2):
            await (await session.get("https://example.com/")).read()
            [entry] = await ada.get("/api/v1/egress/log")
            assert (entry["sent_bytes"] > 0, entry["received_bytes"] // 50_000) == (True, requests)
            await told(feed, "/api/v1/egress")
        model.script(say("hello"))
        await (await ask(server, ada)).read()
        await told(feed, "/api/v1/usage")


async def test_a_denial_cuts_the_hosts_own_connection(server, ada):
    async with server.parts.egress.egress.session(ada.id) as session:
        response = await session.get("https://example.com/endless")
        await ada.put("/api/v1/egress/policy", {"deny": ["example.com"]})
        with pytest.raises(aiohttp.ClientError):
            await response.read()


async def test_the_host_does_nothing_for_a_suspended_or_removed_user(server, ada, model):
    egress, accounts = server.parts.egress.egress, server.parts.accounts
    model.script(say("one two", gate=asyncio.Event()), say("again"))
    async with egress.session(ada.id) as session:
        responses = [await ask(server, ada, stream=True), await session.get("https://example.com/endless")]
        await server.parts.suspend_user(ada.id)
        refused = await ask(server, ada)
        assert (refused.status, "suspended" in await refused.text(), len(model.requests)) == (403, True, 1)
        for response in responses:
            with pytest.raises(aiohttp.ClientError):
                await response.read()
        with pytest.raises(ForbiddenError, match="suspended"):
            await session.get("https://example.com/")

    await accounts.update_user(ada.id, suspended=False)
    assert "again" in await (await ask(server, ada)).text()
    assert (await ada.get("/api/v1/usage"))["models"][0]["requests"] == 2
    await server.parts.remove_user(ada.id)
    assert (await ask(server, ada)).status == 403
    with pytest.raises(ForbiddenError, match="removed"):
        await egress.dial(ada.id, "example.com", 443)


@pytest.mark.e2e
async def test_the_proxy_cuts_and_refuses_a_suspended_user_whose_machine_still_runs(server, door, ada, model):
    """The door has a link of its own, which stays when the machine is stopped."""
    model.script(say("one two", gate=asyncio.Event()))
    body = json.dumps(MESSAGE | {"stream": True})
    head = f"POST /v1/messages HTTP/1.1\r\nHost: api.anthropic.com\r\nx-api-key: {door.token}\r\nconnection: close"
    request = f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
    (tunnel, first), (stream, second) = await door.connect("example.com"), await door.connect("api.anthropic.com")
    with contextlib.closing(first), contextlib.closing(second):
        second.write(request)
        await stream.readuntil(b"text_delta")
        await server.parts.suspend_user(ada.id)
        answer = await door.send("api.anthropic.com", request)
        assert (answer[:12], b"suspended" in answer, len(model.requests)) == (b"HTTP/1.1 403", True, 1)
        await ends(tunnel)
        await ends(stream)
    assert b"suspended" in await door.send("example.com", GET % (b"", b"example.com"))


@pytest.mark.e2e
async def test_an_allowed_name_is_no_way_to_another_site_and_a_denial_cuts_an_inspected_answer(server, door, ada):
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist", "allow": ["example.com"]})
    reader, writer = await door.connect("example.com")
    with contextlib.closing(writer):
        writer.write(GET % (b"", b"behind.example.com"))
        assert (await reader.readline()).startswith(b"HTTP/1.1 421")
        writer.write(GET % (b"endless", b"example.com"))
        await reader.readuntil(b"begun")
        await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
        await ends(reader)


@pytest.mark.e2e
async def test_the_operator_can_keep_a_host_tunnelled_under_an_allowlist(server, inside):
    await server.restart(egress_policy="allowlist", egress_allow="example.com", egress_tunnelled="example.com")
    assert "issuer: CN=Test upstreams" in await inside.sh("curl -sv -o /dev/null https://example.com/ 2>&1")


async def test_a_made_up_key_does_not_avoid_the_budget_at_a_provider_that_takes_any(start_server, upstreams):
    async def careless(request):
        return web.json_response({"usage": {"input_tokens": 7, "output_tokens": 0}})

    await upstreams.serve(careless, "model.test")
    server = await start_server(**upstreams.settings, inference_url="https://model.test")
    ada = await server.user("ada")
    await ada.put("/api/v1/model-key", {"key": "made-up"})
    await server.restart(anthropic_api_key="shared", budget_tokens=5)
    assert [(await ask(server, ada)).status for _ in range(2)] == [200, 402]
    assert "does not check keys" in (await ada.refused("PUT", "/api/v1/model-key", {"key": "made-up"})).message
    await server.restart(own_model_keys=True)
    assert (await ask(server, ada)).status == 200


@pytest.mark.parametrize(
    ("https_only", "port", "words"), [(False, 25, "port 25 is closed"), (True, 8443, "only port 443")]
)
async def test_tools_and_the_browser_keep_off_the_ports_that_the_operator_closed(
    start_server, server_settings, https_only, port, words
):
    server = await start_server(**server_settings, egress_https_only=https_only)
    ada, egress = await server.user(), server.parts.egress.egress
    with pytest.raises(ForbiddenError, match=words):
        await egress.dial(ada.id, "example.com", port)
    async with egress.session(ada.id) as session:
        with pytest.raises(ForbiddenError, match=words):
            await session.get(f"http://example.com:{port}/")
