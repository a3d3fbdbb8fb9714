"""Work that had to ask does not come to run unasked, or on files that it was not meant for."""

import time

import pytest

from tests.support.clients.chat import Chat
from tests.support.clients.tools import Bridge
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

SCHEDULES = "/api/v1/schedules"

pytestmark = pytest.mark.e2e


async def waiting_chat(ada, model):
    model.script(call("bash", command="rm -rf build"))
    chat = await Chat.start(ada, mode="ask")
    await chat.send("clean up")
    await eventually(lambda: ada.get("/api/v1/approvals"))
    return chat


async def test_a_reset_withdraws_a_command_that_waits(ada, model):
    chat = await waiting_chat(ada, model)
    await ada.post("/api/v1/machine/reset")
    assert await ada.get("/api/v1/approvals") == []
    assert (await chat.finish())["outcome"] == "stopped"


async def test_a_schedule_cannot_loosen_a_conversation_in_which_an_approval_waits(ada, model):
    chat = await waiting_chat(ada, model)
    schedule = {"when": "every day at 8", "text": "news", "conversation_id": chat.id, "mode": "auto"}
    assert (await ada.refused("POST", SCHEDULES, schedule)).status == 409
    assert ((await chat.info())["mode"], await ada.get(SCHEDULES)) == ("ask", [])


async def test_an_agent_that_must_ask_hands_work_to_none_that_need_not(server, ada, model):
    model.fallback = say("ok")
    bridge, asking, free = Bridge(server, ada), await Chat.start(ada, mode="ask"), await Chat.start(ada, mode="auto")
    await bridge.call("agent-message", "send", "--to", free.id, "--text", "Do it", conversation=asking.id)
    assert (await free.info())["mode"] == "ask"
    await bridge.sh(f"ROOST_CONVERSATION={asking.id} agent 'Do it' </dev/null")
    assert [each["mode"] for each in await ada.get("/api/v1/conversations")] == ["ask"] * 3
    schedule = await ada.post(SCHEDULES, {"when": "every day at 8", "text": "news", "mode": "auto"})
    await bridge.call("schedule", "update", "--id", schedule["id"], "--text", "Do it", conversation=asking.id)
    assert [each["mode"] for each in await ada.get(SCHEDULES)] == ["ask"]


async def test_a_one_time_schedule_outlasts_a_suspension(server, ada):
    await ada.post(SCHEDULES, {"when": "tomorrow 9am", "text": "remind me"})
    await server.parts.suspend_user(ada.id)
    await server.parts.agent.schedules.send_due(time.time() + 3 * 86400)
    await server.parts.accounts.update_user(ada.id, suspended=False)
    assert [(each["text"], each["next_at"]) for each in await ada.get(SCHEDULES)] == [("remind me", None)]
