"""Keys that need a workspace, and clients that are newer than the server."""

import json

import pytest

from roost_server.inference.metering import Meter
from tests.support.clients.chat import Chat
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e

FIELDS = "/api/v1/admin/model-fields"


@pytest.fixture
def server_settings(model):
    model.fallback = say("hello")
    return {"inference_url": model.url, "anthropic_api_key": model.key}


async def test_a_key_that_belongs_to_no_workspace_is_given_one(start_server, model):
    model.workspace = "wrkspc_1"
    model.fallback = say("hello")
    settings = {"inference_url": model.url, "anthropic_api_key": model.key, "agent_placement": "host"}
    ada = await (await start_server(**settings, anthropic_workspace_id="wrkspc_1")).user()
    chat = await Chat.start(ada)
    assert await chat.turn("on the server's key") == "hello"

    model.workspace = "wrkspc_2"
    for workspace, reason in (("", "anthropic-workspace-id is required"), ("wrkspc_1", "No such workspace")):
        refused = await ada.refused("PUT", "/api/v1/model-key", {"key": "sk-own", "workspace": workspace})
        assert (refused.status, reason in refused.message, "id of its workspace" in refused.message) == (
            400,
            True,
            True,
        )
    await ada.put("/api/v1/model-key", {"key": "sk-own", "workspace": "wrkspc_2"})
    assert await chat.turn("on my own") == "hello"
    assert await ada.get("/api/v1/models") == [{"id": "scripted", "name": "scripted"}]


async def test_an_admin_passes_a_refused_field_but_none_that_is_known_to_leak(server, inside, model):
    root = await server.user("root", admin=True)
    status, body = await inside.ask_model(novelty=1)
    assert (status, "An admin can pass it" in body) == (403, True)
    assert (await inside.ask_model(container="c"))[0] == 403
    assert [(each["name"], each["passed"]) for each in await root.get(FIELDS)] == [("novelty", False)]
    assert (await root.refused("PUT", f"{FIELDS}/container")).status == 403

    await root.put(f"{FIELDS}/novelty")
    assert (await inside.ask_model(novelty=1))[0] == 200
    assert model.requests[-1].body["novelty"] == 1
    await root.delete(f"{FIELDS}/novelty")
    assert (await inside.ask_model(novelty=1))[0] == 403


async def test_what_claude_code_needs_beside_messages(inside):
    assert (await inside.ask_model(safeguards=[{"type": "dangerous_tool_use"}]))[0] == 200
    status, _ = await inside.curl(
        "https://api.anthropic.com/api/claude_code/settings", '-H "x-api-key: $ANTHROPIC_API_KEY"'
    )
    assert status == 404
    status, body = await inside.curl("https://api.anthropic.com/api/web/domain_info?domain=docs.test")
    assert (status, json.loads(body)) == (200, {"domain": "docs.test", "can_fetch": True})

    ending = (await inside.sh('printf %s "$ANTHROPIC_API_KEY"'))[-20:]

    async def is_approved():
        return f'"{ending}"' in (await inside.run("cat .claude.json")).out

    await eventually(is_approved)
    await inside.sh("""echo '{"theme": "dark"}' > .claude.json""")
    await (await inside.machine()).sleep(cold=True)
    await eventually(is_approved)
    assert json.loads(await inside.sh("cat .claude.json"))["theme"] == "dark"
    assert (await inside.sh('printf %s "$ANTHROPIC_API_KEY"')).endswith(ending)


def test_a_stream_in_another_format_is_estimated():
    meter = Meter("m", 40, streamed=True)
    meter.feed(b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % (b"word " * 80))
    assert meter.finish().output >= 100
