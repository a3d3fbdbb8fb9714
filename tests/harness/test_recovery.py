"""A turn that is cut off resumes and runs nothing twice, in both placements."""

import asyncio

import pytest

from tests.support.clients.chat import Chat, model_settings
from tests.support.stand_ins.model import call, say

SLOW_STEP = call("bash", command="echo x >> count; echo started; until [ -e go ]; do sleep 0.02; done; echo finished")
COUNT = call("bash", command="cat count")

pytestmark = pytest.mark.e2e


@pytest.fixture
def server_settings(model, placement):
    return model_settings(model) | {"agent_placement": placement}


async def test_a_command_outlives_a_sleep_and_a_killed_gateway(server_process, model):
    owner = await server_process.user()
    model.script(SLOW_STEP, COUNT, say("done"))
    sending = asyncio.create_task(server_process.cli("send", "go", user=owner))
    chat = await Chat.start(owner, id="cli")
    await chat.live("output", "started")
    await owner.post("/api/v1/machine/sleep", {})
    await chat.until_event("retrying")
    await chat.live("output", "started")
    await server_process.kill()
    await server_process.start()
    await chat.live("output", "started")
    await server_process.cli("exec", "--", "touch", "go", user=owner)
    sent = await sending
    assert (sent.returncode, sent.stdout) == (0, "done\n")
    assert await chat.results() == [("ok", "started\nfinished\n"), ("ok", "x\n")]
    assert len(model.requests) == 3


async def test_a_command_cut_by_a_cold_boot_is_reported_as_unknown(ada, model):
    model.script(SLOW_STEP, COUNT, say("done"))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.live("output", "started")
    await ada.post("/api/v1/machine/restart")
    assert (await chat.finish())["outcome"] == "done"
    (outcome, _), count = await chat.results()
    assert (outcome, count) == ("unknown", ("ok", "x\n"))
    assert "outcome of this call is unknown" in model.requests[1].last_text


@pytest.mark.slow
async def test_a_command_that_kills_the_harness_is_not_run_again(ada, model):
    model.script(call("bash", command="echo x >> count; kill -9 $PPID"), COUNT, say("done"))
    chat = await Chat.start(ada)
    await chat.turn("go")
    assert [outcome for outcome, _ in await chat.results()] == ["unknown", "ok"]
    assert model.requests[2].last_text == "x\n"


@pytest.mark.slow
async def test_a_cut_reply_and_a_waiting_approval_both_outlive_a_restart(server, ada, model):
    model.script(call("bash", command="echo x >> count"), say("half of it", gate=asyncio.Event()), say("all of it"))
    waiting, talking = await Chat.start(ada, mode="ask"), await Chat.start(ada)
    await waiting.send("run it")
    await waiting.approval()
    await talking.send("talk")
    await talking.live("text", "half")
    await server.restart()
    assert (await talking.finish())["outcome"] == "done"
    assert model.requests[2].body == model.requests[1].body
    model.script(COUNT, say("done"))
    await waiting.decide()
    await waiting.decide()
    await waiting.finish()
    assert await waiting.results() == [("ok", ""), ("ok", "x\n")]


@pytest.mark.slow
async def test_work_keeps_the_machine_awake_and_waiting_for_the_user_does_not(start_server, server_settings, model):
    ada = await (await start_server(**server_settings, idle_seconds=1)).user()
    model.script(call("bash", command="sleep 3"), call("ask", question="More?"), say("done"))
    chat = await Chat.start(ada)
    await chat.send("go")
    await chat.approval()
    assert await chat.events("retrying") == []
    await chat.until_machine("asleep")
    await chat.decide(answer="No")
    assert (await chat.finish())["outcome"] == "done"
