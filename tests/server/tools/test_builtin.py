"""The `account`, `agent-message`, `notify`, `schedule` and `web` namespaces."""

import pytest
from aiohttp import web

from roost_server.machines.commands.running import run
from roost_server.tools.builtin.messages import MAX_MESSAGES, PACE_SECONDS, MessageLimit
from roost_vm.errors import LimitError
from roost_vm.link.messages.core import Exec
from roost_vm.login import as_in_a_terminal
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.tools import Bridge
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say


async def test_schedules_follow_the_accounts_time_zone(ada, bridge):
    profile, approval = await bridge.approved("account", "set-time-zone", "--zone", "Asia/Tokyo")
    assert (profile["name"], approval["title"]) == ("ada", "Set your time zone to Asia/Tokyo")
    added = await bridge.call("schedule", "add", "--when", "every weekday at 8am", "--text", "Brief me")
    assert added["next"].endswith("T08:00:00+09:00")
    assert (await bridge.call("schedule", "update", "--id", added["id"], "--paused"))["next"] is None
    assert [each["paused"] for each in await ada.get("/api/v1/schedules")] == [True]
    _, approval = await bridge.approved("schedule", "remove", "--id", added["id"])
    assert "Brief me" in approval["title"]
    assert await bridge.call("schedule", "list") == []


async def test_a_notification_leads_to_its_conversation(server, ada, bridge):
    sent = []

    async def send(user_id, notice):
        sent.append((user_id, notice.title, notice.place))

    server.parts.notifier.senders.append(send)
    await bridge.call("notify", "send", "--title", "Build\ndone", conversation="c1")
    assert await eventually(lambda: sent) == [(ada.id, "Build done", "/chat/c1")]


def test_messages_are_paced_for_each_user():
    pace = MessageLimit("messages")
    for second in range(MAX_MESSAGES):
        pace.count("ada", second)
    with pytest.raises(LimitError):
        pace.count("ada", PACE_SECONDS - 1)
    pace.count("bob", PACE_SECONDS - 1)
    pace.count("ada", PACE_SECONDS)


@pytest.mark.e2e
async def test_agents_message_each_other_within_one_account(start_server, model):
    server = await start_server(**model_settings(model), agent_placement="host")
    ada, bob = await server.user("ada"), await server.user("bob")
    bridge, chat, theirs = Bridge(server, ada), await Chat.start(ada, mode="ask"), await Chat.start(bob)
    model.script(say("On it."), say("Noted."))
    receipt = await bridge.call("agent-message", "start", "--text", "Watch the build", conversation=chat.id)
    started = Chat(ada, receipt["conversation_id"])
    await started.finish()
    assert (await started.info())["mode"] == "ask"
    await bridge.call("agent-message", "send", "--to", chat.id, "--text", "It is green", conversation=started.id)
    await chat.finish()
    (message,) = await chat.events("message")
    assert (message["source"], message["text"]) == (
        "agent",
        f"From the agent of conversation {started.id}:\nIt is green",
    )
    assert {each["id"] for each in await bridge.call("agent-message", "list")} == {chat.id, started.id}
    assert (await bridge.refused("agent-message", "send", "--to", theirs.id, "--text", "Hi")).code == "not_found"


async def test_a_page_is_read_as_text_under_the_egress_policy(start_server, upstreams):
    async def site(request):
        if to := request.query.get("to"):
            raise web.HTTPFound(to)
        if request.path == "/logo":
            return web.Response(body=b"GIF89a", content_type="image/gif")
        page = '<meta charset="latin1"><title>Café</title><h1>Menu</h1><a href="tea">Tea</a>'
        return web.Response(body=page.encode("latin-1"), content_type="text/html")

    await upstreams.serve(site, "site.test", "barred.test")
    server = await start_server(**upstreams.settings, egress_deny="barred.test")
    bridge = Bridge(server, await server.user())
    first = await bridge.call("web", "read", "--url", "site.test/?to=/shop/", "--limit", 6)
    assert (first["url"], first["title"], first["text"]) == ("https://site.test/shop/", "Café", "# Menu")
    rest = await bridge.call("web", "read", "--url", first["url"], "--offset", first["next_offset"])
    assert (rest["text"], rest["next_offset"]) == ("\n\n[Tea](https://site.test/shop/tea)", None)
    for url, message in {
        "site.test/?to=https://barred.test/": "roost refused barred.test",
        "site.test/?to=gopher://site.test/": "not a page",
        "site.test/logo": "image/gif, not text",
        "gopher://site.test/": "not an address",
    }.items():
        assert message in (await bridge.refused("web", "read", "--url", url)).message


async def test_a_schedule_works_in_the_machine_where_it_was_made(server, ada):
    other = await ada.post("/api/v1/hosted-machines", {"name": "other"})
    machine = await server.parts.machines.of(ada.id, "other")
    command = Exec(as_in_a_terminal(["tools", "schedule", "add", "--when", "every day at 8", "--text", "Clean up"]))
    assert (await run(await machine.wake("a test"), command)).status == 0
    (schedule,) = await ada.get("/api/v1/schedules")
    for _ in ("at first", "and once its conversation was deleted"):
        chat = Chat(ada, (await ada.post(f"/api/v1/schedules/{schedule['id']}/run"))["conversation_id"])
        assert (await ada.get(chat.path))["machine_id"] == other["id"]
        await ada.delete(chat.path)
