"""Schedules and the webhook work in the machine that was named for them."""

import pytest

from tests.support.clients.api import Api
from tests.support.clients.chat import Chat
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e


@pytest.fixture
async def other(ada):
    return (await ada.post("/api/v1/hosted-machines", {"name": "other"}))["id"]


async def test_a_schedule_takes_a_machine_unless_its_conversation_is_in_another(server, ada, other):
    await server.cli("schedule", "add", "--machine", "other", "every day at 8", "news", user=ada)
    (schedule,) = await ada.get("/api/v1/schedules")
    assert schedule["machine_id"] == (await Chat(ada, schedule["conversation_id"]).info())["machine_id"] == other
    body = {"when": "every day at 8", "text": "news", "conversation_id": (await Chat.start(ada)).id}
    assert "another machine" in (await ada.refused("POST", "/api/v1/schedules", body | {"machine": "other"})).message
    assert (await ada.refused("POST", "/api/v1/schedules", body | {"machine": "typo"})).status == 404


async def test_the_webhook_keeps_its_machine_and_changes_it_only_between_turns(server, ada, other, model):
    model.script(say("one"), call("ask", question="Which?"), say("two"))
    hook, chat = Api(server.session, server.url, (await ada.post("/api/v1/webhook"))["token"]), Chat(ada, "webhook")
    await hook.post("/api/v1/webhook/messages", "first")
    await chat.finish()
    await server.cli("webhook", "--machine", "other", user=ada)
    assert (await chat.info())["machine_id"] == other
    await ada.delete(chat.path)
    assert (await ada.get("/api/v1/webhook"))["machine_id"] == other

    chat = Chat(ada, "webhook")
    await hook.post("/api/v1/webhook/messages", "second")
    await chat.approval()
    assert (await chat.info())["machine_id"] == other
    back = {"machine": (await ada.get("/api/v1/machine"))["id"]}
    assert (await ada.refused("PATCH", "/api/v1/webhook", back)).status == 409
    await chat.decide(answer="This")
    await chat.finish()
    assert (await ada.patch("/api/v1/webhook", back))["machine_id"] is None


async def test_both_follow_a_fork_that_is_merged(ada):
    fork = (await ada.post("/api/v1/forks", {}))["machine_id"]
    schedule = await ada.post("/api/v1/schedules", {"when": "every day at 8", "text": "news", "machine": fork})
    await ada.patch("/api/v1/webhook", {"machine": fork})
    assert (await ada.post(f"/api/v1/forks/{fork}/merge", {}))["merged"]
    await ada.delete(Chat(ada, schedule["conversation_id"]).path)
    assert (await ada.get("/api/v1/schedules"))[0]["machine_id"] is None
    assert (await ada.get("/api/v1/webhook"))["machine_id"] is None
