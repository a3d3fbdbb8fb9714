"""The list of a user's agents, and naming one in a conversation, a schedule or the webhook."""

import time

import pytest

from tests.support.clients.api import Api
from tests.support.clients.chat import CONVERSATIONS, Chat
from tests.support.stand_ins.acp_agent import ScriptedAgent

AGENTS = "/api/v1/agents"
MINE = {"name": "mine", "command": ["my-agent", "--acp"]}

pytestmark = pytest.mark.e2e


async def test_an_agent_is_its_users_own_and_bad_ones_are_refused(server, ada):
    await ada.post(AGENTS, MINE)
    for wrong, status in [({}, 409), ({"name": "roost"}, 409), ({"name": "A b"}, 400), ({"command": []}, 400)]:
        assert (await ada.refused("POST", AGENTS, MINE | wrong)).status == status
    assert "NUL" in (await ada.refused("POST", AGENTS, {"name": "other", "command": ["a\0"]})).message
    assert "cannot be removed" in (await ada.refused("DELETE", f"{AGENTS}/roost")).message
    bob = await server.user("bob")
    assert "mine" not in [each["name"] for each in await bob.get(AGENTS)]
    for method, path, body in [
        ("DELETE", f"{AGENTS}/mine", None),
        ("POST", CONVERSATIONS, {"agent": "mine"}),
        ("PATCH", "/api/v1/agent", {"agent": "mine"}),
        ("PATCH", "/api/v1/webhook", {"agent": "mine"}),
        ("POST", "/api/v1/schedules", {"when": "every day", "text": "x", "agent": "mine"}),
    ]:
        assert "no agent named 'mine'" in (await bob.refused(method, path, body)).message


async def test_removing_the_default_agent_keeps_its_conversations(ada):
    await ada.post(AGENTS, MINE)
    await ada.patch("/api/v1/agent", {"agent": "mine"})
    chat = await Chat.start(ada)
    await ada.delete(f"{AGENTS}/mine")
    assert (await (await Chat.start(ada)).info())["agent"] == "roost"
    await chat.send("hello")
    assert "no agent named 'mine'" in (await chat.finish())["detail"]


@pytest.mark.slow
async def test_the_commands_add_list_and_remove(server, ada):
    await server.cli("agent", "add", "mine", "--", "my-agent", "--acp", "two words", user=ada)
    await server.cli("agent", "default", "mine", user=ada)
    listed = (await server.cli("agent", "list", user=ada)).stdout.splitlines()
    assert "mine yes my-agent --acp 'two words'" in [" ".join(line.split()) for line in listed]
    await server.cli("agent", "remove", "mine", user=ada)
    refused = await server.cli("send", "--agent", "mine", "hello", user=ada)
    assert (refused.returncode, "no agent named 'mine'" in refused.stderr) == (1, True)


@pytest.mark.slow
async def test_a_schedule_and_the_webhook_name_an_agent(server, ada):
    agent = await ScriptedAgent.add(ada, directory="~")
    await agent.script([["say", "No news."]], [["say", "On it."]])
    await server.cli("schedule", "add", "--agent", agent.name, "every day at 8", "news", user=ada)
    await server.parts.agent.schedules.send_due(time.time() + 2 * 86400)
    (conversation,) = await ada.get(CONVERSATIONS)
    assert (await Chat(ada, conversation["id"]).finish())["outcome"] == "done"
    await server.cli("webhook", "--agent", agent.name, user=ada)
    hook = Api(server.session, server.url, (await ada.post("/api/v1/webhook"))["token"])
    await hook.post("/api/v1/webhook/messages", data=b"build failed")
    assert (await Chat(ada, "webhook").finish())["outcome"] == "done"
    assert [prompt[-1].splitlines()[-1] for prompt in await agent.heard("prompt")] == ["news", "build failed"]
