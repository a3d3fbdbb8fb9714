"""Scheduled messages and the webhook."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from roost_server.agent.shapes import NewSchedule
from tests.support.clients.api import Api
from tests.support.clients.chat import CONVERSATIONS, Chat
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

SCHEDULES = "/api/v1/schedules"
HOOK = "/api/v1/webhook/messages"
WEEK_SECONDS = 7 * 86400

pytestmark = pytest.mark.e2e


async def test_a_schedule_wakes_the_machine_when_its_time_comes(server, ada, model):
    model.script(call("bash", command="echo up"), say("ok"))
    assert (await server.cli("schedule", "add", "in 1 second", "check", "the", "build", user=ada)).returncode == 0
    (conversation,) = await eventually(lambda: ada.get(CONVERSATIONS))
    chat = Chat(ada, conversation["id"])
    await chat.finish()
    assert await chat.results() == [("ok", "up\n")]
    assert model.requests[0].last_text.endswith("The user may not be watching.]\ncheck the build")
    assert await ada.get(SCHEDULES) == []


async def test_missed_times_send_one_message_even_across_a_restart_and_a_paused_schedule_none(server, ada, model):
    model.fallback = say("ok")
    await ada.post(SCHEDULES, {"when": "every day at 8", "text": "news"})
    paused = await ada.post(SCHEDULES, {"when": "every hour", "text": "never"})
    await ada.patch(f"{SCHEDULES}/{paused['id']}", {"paused": True})
    later = time.time() + WEEK_SECONDS
    await server.parts.agent.schedules.send_due(later)
    await server.restart()
    await server.parts.agent.schedules.send_due(later)
    (conversation,) = await ada.get(CONVERSATIONS)
    chat = Chat(ada, conversation["id"])
    await chat.finish()
    assert [(each["text"], each["source"]) for each in await chat.events("message")] == [("news", "schedule")]
    await server.parts.agent.schedules.send_due(later + 86400)
    assert len(await chat.events("message")) == 2


async def test_schedules_follow_the_users_time_zone_and_are_private(server, ada):
    added = await ada.post(SCHEDULES, {"when": "every weekday at 8", "text": "news"})
    await ada.patch("/api/v1/me", {"time_zone": "Asia/Tokyo"})
    (schedule,) = await ada.get(SCHEDULES)
    assert datetime.fromtimestamp(schedule["next_at"], ZoneInfo("Asia/Tokyo")).hour == 8
    assert "already passed" in (await ada.refused("POST", SCHEDULES, {"when": "2020-01-01 at 9", "text": "x"})).message
    assert (await ada.refused("PATCH", f"{SCHEDULES}/{added['id']}", {"when": "soonish"})).status == 400
    assert (await (await server.user("bob")).refused("DELETE", f"{SCHEDULES}/{added['id']}")).status == 404
    assert await ada.get(SCHEDULES) == [schedule]


async def test_the_webhook_turns_a_post_into_a_message_and_its_token_does_nothing_else(server, ada, model):
    model.fallback = say("ok")
    hook = Api(server.session, server.url, (await ada.post("/api/v1/webhook"))["token"])
    for _ in range(2):
        await hook.post(HOOK, data="\ufeffbuild failed".encode(), headers={"Idempotency-Key": "run 7"})
    await hook.post(HOOK, data="café".encode("latin-1"), headers={"Content-Type": "text/plain; charset=latin-1"})
    await hook.post(HOOK, data=b"caf-dma", headers={"Content-Type": "text/plain; charset=punycode"})
    assert "UTF-8" in (await hook.refused("POST", HOOK, data=b"\x1f\x8b\x08\0\0\0")).message
    assert (await hook.refused("POST", HOOK, data=b"x" * 300_000)).status == 413
    chat = Chat(ada, "webhook")
    await chat.finish()
    assert [each["text"] for each in await chat.events("message")] == ["build failed", "café", "caf-dma"]
    assert "The user did not write it" in model.requests[0].last_text
    assert (await hook.refused("GET", CONVERSATIONS)).status == 401
    assert (await ada.refused("POST", HOOK, data=b"hi")).status == 401
    await ada.post("/api/v1/webhook")
    assert (await hook.refused("POST", HOOK, data=b"hi")).status == 401


async def test_a_webhook_starts_in_ask_first_and_its_mode_outlives_its_conversation(server, ada, model):
    model.fallback = say("ok")
    hook, chat = Api(server.session, server.url, (await ada.post("/api/v1/webhook"))["token"]), Chat(ada, "webhook")

    async def mode_of_next_message():
        await hook.post(HOOK, data=b"hi")
        return (await chat.info())["mode"]

    assert await mode_of_next_message() == "ask"
    await ada.patch(chat.path, {"mode": "edits"})
    await ada.delete(chat.path)
    assert await mode_of_next_message() == "edits"
    await ada.delete(chat.path)
    await Chat.start(ada, id="webhook", mode="auto")
    assert await mode_of_next_message() == "edits"
    await ada.patch("/api/v1/webhook", {"mode": "auto"})
    assert (await chat.info())["mode"] == (await ada.post("/api/v1/webhook"))["mode"] == "auto"
    await ada.delete("/api/v1/webhook")
    assert (await ada.post("/api/v1/webhook"))["mode"] == (await chat.info())["mode"] == "ask"


async def test_a_schedules_mode_outlives_its_conversation(server, ada, model):
    model.fallback = say("ok")
    schedules, now = server.parts.agent.schedules, time.time()
    added = await ada.post(SCHEDULES, {"when": "every hour", "text": "news"})
    await schedules.send_due(now + WEEK_SECONDS)
    chat = Chat(ada, (await ada.get(SCHEDULES))[0]["conversation_id"])
    await ada.patch(chat.path, {"mode": "ask"})
    await ada.delete(chat.path)
    await schedules.send_due(now + 2 * WEEK_SECONDS)
    assert (await chat.info())["mode"] == "ask"
    by_agent = await schedules.add(ada.id, NewSchedule("in 9 weeks", "later"), made_in=chat.id)
    assert (added["mode"], by_agent.mode) == ("auto", "ask")
    await ada.patch(f"{SCHEDULES}/{added['id']}", {"mode": "edits"})
    assert (await chat.info())["mode"] == "edits"


async def test_the_next_times_are_shown_back(ada):
    added = await ada.post(SCHEDULES, {"when": "0 9 * * 1", "text": "news"})
    assert added["upcoming"] == [added["next_at"] + weeks * WEEK_SECONDS for weeks in range(3)]
