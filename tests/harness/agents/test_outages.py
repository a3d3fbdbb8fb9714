"""A live agent through sleeps, restarts and boots. Its prompt is never sent twice."""

import asyncio
import json

import pytest

from tests.support.clients.chat import Chat
from tests.support.common.waiting import eventually
from tests.support.stand_ins.acp_agent import ScriptedAgent

pytestmark = pytest.mark.e2e


async def said(chat):
    return [block["text"] for reply in await chat.events("reply") for block in reply["content"] if "text" in block]


async def test_an_approval_is_pushed_once_and_outlasts_a_sleep_and_a_restart(start_server, push_service):
    server = await start_server(**push_service.settings)
    ada, phone = await server.user(), push_service.subscribe()
    await ada.put("/api/v1/push/subscription", phone.json)
    agent = await ScriptedAgent.add(ada)
    chat = await agent.chat([["run", "echo x >> count"], ["say", "Counted."]], mode="ask")
    await chat.send("go")
    approval = await chat.approval()
    await eventually(lambda: phone.pushes)
    await ada.post("/api/v1/machine/sleep", {})
    await server.restart()
    assert (await chat.approval(), (await ada.get("/api/v1/machine"))["state"]) == (approval, "asleep")
    await chat.decide()
    assert (await chat.finish())["outcome"] == "done"
    assert (await agent.read("count"), len(await agent.heard("prompt"))) == ("x\n", 1)
    await eventually(lambda: len(phone.pushes) > 1)
    assert [push["body"] for push in phone.payloads] == ["Run echo x >> count", "Counted."]


@pytest.mark.slow
async def test_it_works_on_through_a_sleep_and_a_killed_gateway(server_process):
    owner = await server_process.user()
    agent = await ScriptedAgent.add(owner, directory="~")
    await agent.script([["say", "Once "], ["wait_for", "go"], ["say", "upon a time."], ["run", "echo x >> count"]])
    sending = asyncio.create_task(server_process.cli("send", "--agent", agent.name, "go", user=owner))
    await eventually(lambda: owner.get("/api/v1/conversations"))
    chat = Chat(owner, "cli")
    await chat.live("text", "Once")
    await owner.post("/api/v1/machine/sleep", {})
    await chat.until_event("retrying")
    await chat.live("text", "Once")
    await server_process.kill()
    await server_process.start()
    await agent.write("go")
    sent = await sending
    assert (sent.returncode, sent.stdout.splitlines()[-1]) == (0, "Once upon a time.")
    assert await said(chat) == ["Once upon a time."]
    assert (await agent.read("count"), len(await agent.heard("prompt"))) == ("x\n", 1)


@pytest.mark.slow
async def test_a_cold_boot_ends_the_turn_and_the_session_is_loaded_for_the_next(ada):
    agent = await ScriptedAgent.add(ada)
    chat = await agent.chat([["say", "May I?"], ["run", "touch made"]], [["say", "Here again."]], mode="ask")
    await chat.send("one")
    await chat.approval()
    await ada.post("/api/v1/machine/restart")
    assert "was not sent again" in (await chat.finish())["detail"]
    assert await ada.get("/api/v1/approvals") == []
    await chat.turn("two")
    assert await agent.heard("loaded") == await agent.heard("opened")
    assert [prompt[1:] for prompt in await agent.heard("prompt")] == [["one"], ["two"]]
    assert (await said(chat), await chat.events("noted")) == (["May I?", "Here again."], [])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--forgetful"], []], ids=["cannot load", "lost the session"])
async def test_the_chat_says_so_if_the_session_is_not_loaded(server, ada, flags):
    agent = await ScriptedAgent.add(ada, *flags)
    chat = await agent.chat([["say", "Blue."], ["run", "rm session-*"]], [["say", "Still blue."]])
    await chat.send("Pick a colour.")
    await chat.finish()
    await ada.post("/api/v1/machine/restart")
    await chat.turn("Which was it?")
    assert "could not load its earlier session" in (await chat.events("noted"))[0]["text"]
    assert "User: Pick a colour.\n\nAgent: Blue." in (await agent.heard("prompt"))[1][0]


@pytest.mark.slow
async def test_a_crash_while_it_waits_for_the_user_takes_the_approval_away(server, ada):
    agent = await ScriptedAgent.add(ada)
    chat = await agent.chat([["run", "true"]], mode="ask")
    await chat.send("go")
    await chat.approval()
    await server.cli("exec", "--", "bash", "-c", f"kill -9 {(await agent.heard('pid'))[0]}", user=ada)
    assert "killed by signal 9" in (await chat.finish())["detail"]
    assert await ada.get("/api/v1/approvals") == []


@pytest.mark.slow
async def test_it_starts_in_a_clone_of_the_repository(start_server, upstreams, forge):
    forge.create("ada/app", {"script.json": json.dumps([[["run", "git rev-parse --show-toplevel"], ["say", "ok"]]])})
    ada = await (await start_server(**upstreams.settings)).user()
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    chat = await Chat.start(ada, agent=(await ScriptedAgent.add(ada)).name, repository={"url": "ada/app"})
    await chat.turn("go")
    assert "/repos/app-" in (await chat.results())[0][1]


@pytest.mark.slow
async def test_silence_ends_the_turn(start_server):
    agent = await ScriptedAgent.add(await (await start_server(agent_silent_seconds=10)).user())
    chat = await agent.chat([["say", "Hmm."], ["hang"]])
    await chat.send("go")
    assert "said nothing for 10 seconds" in (await chat.finish())["detail"]
    assert await said(chat) == ["Hmm."]
