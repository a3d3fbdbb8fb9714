"""The routes of conversations."""

import asyncio

import pytest

from roost_server.conversations.turns import MAX_MESSAGE_BYTES, MAX_QUEUED_MESSAGES
from tests.support.clients.api import next_message
from tests.support.clients.chat import CONVERSATIONS, Chat
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e


async def test_a_message_repeated_at_once_is_stored_and_delivered_once(ada, model):
    model.script(say("hi"))
    chats = await asyncio.gather(*(Chat.start(ada, id="same") for _ in range(5)))
    receipts = await asyncio.gather(*(chat.send("hello\nthere", id="m1") for chat in chats))
    assert receipts == [{"conversation_id": "same", "message_id": "m1", "seq": 1}] * 5
    await chats[0].finish()
    assert await chats[0].send("hello\nthere", id="m1") == receipts[0]
    assert (await ada.refused("POST", f"{chats[0].path}/messages", {"text": "other", "id": "m1"})).status == 409
    (conversation,) = await ada.get(CONVERSATIONS)
    assert (conversation["title"], conversation["state"], conversation["output_tokens"]) == ("hello there", "idle", 5)
    assert len(model.requests) == 1


async def test_bad_requests_are_refused_by_name_and_store_nothing(ada):
    chat = await Chat.start(ada)
    for path, body, status, named in [
        (f"{chat.path}/messages", {"text": " \n"}, 400, "empty"),
        (f"{chat.path}/messages", {"text": "é" * (MAX_MESSAGE_BYTES // 2 + 1)}, 413, "256 KiB"),
        (f"{chat.path}/messages", {"txt": "hi"}, 400, "txt"),
        (f"{CONVERSATIONS}/nope/messages", {"text": "hi"}, 404, "no conversation"),
        (CONVERSATIONS, {"mode": "yolo"}, 400, "mode"),
        (CONVERSATIONS, {"id": "a/b"}, 400, "id"),
        (CONVERSATIONS, {"repository": {"url": "https://me:secret@example.com/a"}}, 400, "no password"),
    ]:
        error = await ada.refused("POST", path, body)
        assert (error.status, named in error.message) == (status, True), error
    assert await chat.events() == []
    assert len(await ada.get(CONVERSATIONS)) == 1


async def test_another_user_sees_nothing_and_may_use_the_same_id(server, ada, model):
    model.script(say("hi"))
    chat = await Chat.start(ada, id="mine")
    await chat.turn("private")
    bob = await server.user("bob")
    for method, tail in [("GET", ""), ("DELETE", ""), ("GET", "/events"), ("GET", "/events/1"), ("POST", "/stop")]:
        assert (await bob.refused(method, chat.path + tail)).status == 404
    async with bob.socket(f"{chat.path}/follow") as socket:
        assert (await socket.receive_json())["code"] == "not_found"
    assert await (await Chat.start(bob, id="mine")).events() == []


async def test_the_log_is_paged_both_ways(ada, model):
    model.fallback = say("ok")
    chat = await Chat.start(ada)
    await chat.turn("one")
    await chat.turn("two")

    async def page(query):
        found = await ada.get(f"{chat.path}/events?{query}")
        return [entry["seq"] for entry in found["entries"]], found["more"]

    assert await page("limit=2") == ([10, 11], True)
    assert await page("before=3") == ([1, 2], False)
    assert await page("after=2&limit=2") == ([3, 4], True)
    assert await page("after=10") == ([11], False)
    assert await page("after=99") == ([], False)


async def test_a_late_follower_gets_the_stored_entries_and_the_reply_so_far(ada, model):
    gate = asyncio.Event()
    model.script(say("one two", gate=gate))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.live("text", "one")
    async with ada.socket(f"{chat.path}/follow?after=1") as socket:
        assert (await socket.receive_json())["entry"]["seq"] == 2
        assert (await next_message(socket, "chat.delta"))["delta"]["text"] == "one "
        gate.set()
        await next_message(socket, "chat.entry", lambda message: message["entry"]["event"]["type"] == "turn_ended")
        await ada.delete(chat.path)
        assert (await next_message(socket, "error"))["code"] == "not_found"


async def test_waiting_messages_are_bounded(ada, model):
    model.script(say("a b", gate=asyncio.Event()))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.live("text", "a")
    await asyncio.gather(*(chat.send("more") for _ in range(MAX_QUEUED_MESSAGES)))
    assert (await ada.refused("POST", f"{chat.path}/messages", {"text": "more"})).status == 429


async def test_a_full_log_ends_the_turn_and_deleting_makes_room(start_server, server_settings, model):
    ada = await (await start_server(**server_settings, agent_log_mib=1)).user()
    model.script(say("x" * (1 << 20), stop_reason="max_tokens"), say("fine"))
    chat = await Chat.start(ada)
    await chat.send("go")
    assert "limit of 1 MiB" in (await chat.finish())["detail"]
    assert (await ada.refused("POST", f"{chat.path}/messages", {"text": "hi"})).status == 413
    await ada.delete(chat.path)
    assert await (await Chat.start(ada)).turn("hi") == "fine"


async def test_a_finished_turn_is_announced_unless_a_page_shows_it(server, ada, model, notices):
    model.script(say("seen"), say("unseen"))
    chat = await Chat.start(ada, title="Errand")
    async with ada.feed() as feed:
        await feed.send_json({"type": "presence", "visible": True, "place": f"/chat/{chat.id}"})
        await chat.turn("one")
    await eventually(lambda: not server.parts.feed.shows(ada.id, lambda place: True))
    await chat.turn("two")
    await eventually(lambda: notices)
    assert [(each.title, each.body, each.place) for each in notices] == [("Errand", "unseen", f"/chat/{chat.id}")]


async def test_suspending_a_user_stops_their_turns(server, ada, model):
    model.script(say("a b", gate=asyncio.Event()))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.live("text", "a")
    await server.parts.suspend_user(ada.id)
    await eventually(lambda: model.requests[0].cancelled)


async def test_with_no_key_send_says_how_to_set_one_and_the_message_is_kept(start_server, server_settings, model):
    server = await start_server(**server_settings | {"anthropic_api_key": None})
    ada = await server.user()
    sent = await server.cli("send", "hello", user=ada)
    assert (sent.returncode, sent.stdout, len(sent.stderr.splitlines())) == (1, "", 1)
    assert "`roost secret set model`" in sent.stderr
    await ada.put("/api/v1/model-key", {"key": "sk-ant-own", "check": False})
    model.script(say("hi"))
    await Chat(ada, "cli").turn("now?")
    assert model.requests[0].last_text.endswith("hello\nnow?")


async def test_an_unreachable_model_gives_one_sentence(start_server, server_settings):
    server = await start_server(**server_settings | {"inference_url": "http://127.0.0.1:9"})
    sent = await server.cli("send", "hello", user=await server.user())
    assert sent.returncode == 1
    assert "Traceback" not in sent.stderr
    assert sent.stderr.splitlines()[-1].startswith("roost: ")
    assert "127.0.0.1" in sent.stderr.splitlines()[-1]
