"""A message runs as its sender saw the conversation, and no conversation is left with no way on."""

import asyncio
import logging
import re

import pytest

from tests.support.clients.chat import CONVERSATIONS, Chat
from tests.support.stand_ins.model import Answer, Refusal, call, say, text, thinking

pytestmark = pytest.mark.e2e

AGENT = "/api/v1/agent"


async def test_the_stricter_of_a_messages_mode_and_the_conversations_holds(ada, model):
    model.fallback = call("bash", command="mkdir ran")
    for stored, shown, holds in [("auto", "ask", "ask"), ("edits", "auto", "edits")]:
        chat = await Chat.start(ada, mode=stored)
        receipt = await chat.send("go", mode=shown, id="once")
        assert (await chat.approval())["subject"] == "bash"
        assert (await chat.info())["mode"] == holds
        await chat.stop()
        await ada.patch(chat.path, {"mode": "auto"})
        assert await chat.send("go", mode=shown, id="once") == receipt
        assert (await chat.info())["mode"] == "auto"


async def test_preferences_saved_from_an_old_version_are_refused(ada):
    seen = await ada.get(AGENT)
    saved = await ada.patch(AGENT, {"max_steps": 5, "version": seen["version"]})
    late = await ada.refused("PATCH", AGENT, {"max_steps": 200, "max_tokens": 9, "version": seen["version"]})
    assert (late.status, await ada.get(AGENT)) == (409, saved)


async def test_a_conversation_changes_its_model_and_leaves_the_old_ones_thinking_behind(ada, model):
    gate = asyncio.Event()
    model.script(Answer([thinking("first thought"), text("one")]), Refusal(404, "model: clod"))
    model.script(Answer([thinking("second thought"), text("two")]), say("three more", gate=gate))
    chat = await Chat.start(ada)
    await chat.turn("a")
    await ada.patch(chat.path, {"model": "clod"})
    await chat.send("b")
    failure = await chat.finish()
    assert (failure["cause"], "ROOST_" in failure["detail"]) == ("unknown_model", False)
    await ada.patch(chat.path, {"model": "claude"})
    await chat.turn("c")
    await chat.send("d")
    await chat.live("text", "three")
    assert (await ada.refused("PATCH", chat.path, {"model": "other"})).status == 409
    last = model.requests[-1].body
    blocks = [block for said in last["messages"] if said["role"] == "assistant" for block in said["content"]]
    assert last["model"] == "claude"
    assert [block.get("text") or block["thinking"] for block in blocks] == ["one", "second thought", "two"]


@pytest.mark.slow
async def test_a_short_id_reaches_its_conversation_or_is_an_error(server, ada, model):
    model.fallback = say("ok")
    for name in ("0123abcd0000", "0123ef000000", "build-2"):
        await Chat.start(ada, id=name)

    async def send(to):
        return await server.cli("send", "--no-wait", "--to", to, "hi", user=ada)

    assert (await send("0123abcd")).stdout == "0123abcd0000\n"
    assert "0123abcd0000, 0123ef000000" in (await send("0123")).stderr
    assert "no conversation" in (await send("9999abcd")).stderr
    assert (await send("build")).stdout == "build\n"
    await server.cli("schedule", "add", "--to", "0123ef00", "every day at 8", "news", user=ada)
    assert [each["conversation_id"] for each in await ada.get("/api/v1/schedules")] == ["0123ef000000"]
    assert len(await ada.get(CONVERSATIONS)) == 4


async def test_failed_turns_show_to_the_user_and_the_operator(server, ada, model, caplog):
    owner = await server.user("owner", admin=True)
    model.script(say("", stop_reason="refusal"), Refusal(401, "about my secret plan"))
    chat = await Chat.start(ada)
    with caplog.at_level(logging.WARNING):
        for attempt in range(4):
            if attempt == 2:
                await owner.put(f"/api/v1/admin/users/{ada.id}/budget", {"tokens": 0})
            await chat.send("my secret plan")
            assert "API_KEY" not in (await chat.finish())["detail"]
    assert re.search(rf"{chat.id} +failed ", (await server.cli("conversations", user=ada)).stdout)

    causes = {"declined": 1, "key_refused": 1, "budget_spent": 2}
    listed = await owner.get(f"/api/v1/admin/failures?user={ada.id}")
    assert {each["cause"]: each["count"] for each in listed} == causes
    assert await owner.get(f"/api/v1/admin/failures?user={owner.id}") == []
    assert (await ada.refused("GET", "/api/v1/admin/failures")).status == 403
    assert re.search(r"ada +budget_spent +2 ", (await server.cli("failures", "ada", user=owner)).stdout)
    metrics = (await owner.get("/metrics")).decode()
    for cause, count in causes.items():
        assert f'roost_agent_failures_total{{cause="{cause}"}} {count}.0' in metrics
        assert sum("ada" in line and cause in line for line in caplog.messages) == count
    assert "secret plan" not in caplog.text + str(listed)


@pytest.fixture
async def cloner(start_server, server_settings, upstreams, forge, model):
    """A server, and an admin of it who may clone ada/app."""
    forge.create("ada/app", {"README": "hello"})
    server = await start_server(**server_settings, **upstreams.settings)
    user = await server.user(admin=True)
    await user.put("/api/v1/secrets/github", {"value": forge.token})
    model.fallback = lambda request: say(request.last_text) if request.results else call("bash", command="ls")
    return server, user


@pytest.mark.slow
async def test_a_stopped_set_up_is_skipped_and_a_reset_clones_again(cloner, model):
    server, ada = cloner
    setup = "touch begun; [ -e ~/slow ] || exit 0; echo installing; sleep 600"
    chat = await Chat.start(ada, repository={"url": "ada/app.git", "setup": setup})
    await server.cli("exec", "--", "touch", "slow", user=ada)
    await chat.send("one")
    await chat.live("output", "installing")
    await chat.stop()
    await chat.send("two")
    assert (await chat.finish(30))["outcome"] == "done"
    assert "set-up was stopped" in model.requests[0].last_text

    await ada.post("/api/v1/machine/reset")
    assert await chat.turn("three") == "README\nbegun\n"
    assert "cloned again" in model.requests[-2].last_text


@pytest.mark.slow
async def test_a_failed_set_up_and_a_failed_clone_show(cloner, forge):
    server, ada = cloner
    forge.create("ada/broken", {".roost/setup": "echo no compiler; exit 3"})
    sent = await server.cli("send", "--repo", "ada/broken.git", "go", user=ada)
    assert "set-up failed" in sent.stderr
    assert "no compiler" in sent.stderr
    chat = await Chat.start(ada, repository={"url": "ada/missing.git"})
    await chat.send("go")
    await chat.finish()
    assert {each["cause"] for each in await ada.get("/api/v1/admin/failures")} == {"clone_failed", "setup_failed"}
    elsewhere = await server.cli("send", "--to", chat.id, "--repo", "ada/app.git", "go", user=ada)
    assert "not on that repository" in elsewhere.stderr


@pytest.mark.parametrize("how", ["turned off", "suspended"])
async def test_a_turn_that_is_cut_on_purpose_ends_and_wakes_nothing(server, ada, model, how):
    machine = await server.parts.machines.of(ada.id)
    model.script(call("bash", command="echo started; exec sleep 612"))
    model.script(call("bash", command="pgrep -fx 'sleep 612' || echo dead"), lambda request: say(request.last_text))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.live("output", "started")
    await chat.send("and then this")
    states = []
    machine.watch(lambda changed: states.append(changed.state))
    if how == "suspended":
        await server.parts.suspend_user(ada.id)
        await server.parts.accounts.update_user(ada.id, suspended=False)
    else:
        await ada.post("/api/v1/machine/sleep", {"cold": True})
    ended = await chat.finish(30)
    assert (ended["outcome"], how in ended["detail"]) == ("stopped", True)
    assert (len(await chat.events("turn_started")), len(model.requests), "waking" in states) == (1, 1, False)

    assert await chat.turn("is it still running?") == "dead\n"
