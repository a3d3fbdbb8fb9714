"""A call runs once, and only as it was allowed, whatever happens to the command, the machine or the server."""

import asyncio
import contextlib
import json

import pytest

from roost_server.machines.states import State
from roost_server.tools.calls import calls
from roost_vm.link.messages.tools import Accepted, Answer, Command, Exit, RunTool
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.tools import Bridge
from tests.support.common.links import linked
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e
BUY = ("shop", "buy", "--item", "tea")


async def buy_unattended(bridge, environment=""):
    """Leave the command running in the machine, and wait for its approval."""
    command = f"{environment} setsid tools {' '.join(BUY)}"
    await bridge.sh(f"{command} >out 2>err </dev/null & echo $! >pid")
    await eventually(lambda: bridge.sh("cat err"))
    return await bridge.approval()


async def outcome(bridge):
    return await eventually(lambda: bridge.sh("cat out; grep '^{' err || true"))


async def test_an_approval_allows_exactly_one_call(bridge, shop):
    result, approval = await bridge.approved(*BUY)
    assert (result, approval["title"], approval["arguments"]) == ({"order": 1}, "Buy 1 tea", {"item": "tea"})
    again = asyncio.create_task(bridge.refused(*BUY))
    await bridge.decide(allow=False, answer="Enough tea.")
    assert ((await again).code, shop.orders) == ("denied", ["tea"])
    assert "Enough tea." in (await again).message

    tea, yacht = (asyncio.create_task(bridge.tools("shop", "buy", "--item", item)) for item in ("tea", "yacht"))

    async def both():
        pending = await bridge.user.get("/api/v1/approvals")
        return len(pending) == 2 and {each["arguments"]["item"]: each["id"] for each in pending}

    asked = await eventually(both)
    await bridge.user.post(f"/api/v1/approvals/{asked['tea']}", {"allow": True, "always": True})
    assert ((await tea).status, shop.orders, yacht.done()) == (0, ["tea", "tea"], False)
    await bridge.user.post(f"/api/v1/approvals/{asked['yacht']}", {"allow": False})
    assert (await yacht).status == 1

    by_rule = await bridge.tools(*BUY)
    assert (by_rule.out, by_rule.err) == ('{"order": 3}\n', "")
    log = await bridge.log()
    assert (log[0]["approval"], log[-1]["approval"]) == ("rule", approval["id"])


async def test_a_waiting_command_sleeps_and_is_woken_with_its_result(bridge, shop):
    await buy_unattended(bridge)
    machine = await bridge.machine()
    await machine.sleep()
    await machine.wake("a test")
    await machine.sleep()
    await bridge.decide()
    await eventually(lambda: machine.state is State.AWAKE)
    assert await outcome(bridge) == '{"order": 1}\n'
    assert (shop.orders, len(await bridge.log())) == (["tea"], 1)
    assert (await bridge.sh("cat err")).count("Waiting for the user's approval") == 1


async def test_a_sleep_in_the_middle_of_an_action_does_not_run_it_again(bridge, shop):
    shop.open.clear()
    await buy_unattended(bridge)
    await bridge.decide(always=True)
    await eventually(lambda: shop.orders)
    await (await bridge.machine()).sleep()
    await bridge.sh("true")
    shop.open.set()
    assert (await outcome(bridge), shop.orders) == ('{"order": 1}\n', ["tea"])


async def test_a_killed_command_that_is_run_again_joins_its_call(bridge, shop):
    await buy_unattended(bridge)
    await bridge.sh("kill $(cat pid)")
    (entry,) = await bridge.call("async", "list")
    assert entry["state"] == "waiting"
    assert "not ended yet" in (await bridge.refused("async", "wait", entry["id"], "--seconds", 0.01)).message
    await bridge.decide()
    await eventually(lambda: shop.orders)
    assert (await bridge.call(*BUY), shop.orders) == ({"order": 1}, ["tea"])
    assert (await bridge.approved(*BUY))[0] == {"order": 2}


async def test_a_restart_keeps_a_waiting_call_and_never_repeats_a_running_one(server, bridge, shop):
    async def restart():
        server.parts.machines.keep_sandboxes = False  # The command is lost, as at a reboot, and is then run anew.
        await server.restart()
        shop.install(server)

    approval = await buy_unattended(bridge)
    await restart()
    assert await bridge.decide() == approval
    assert (await bridge.call(*BUY), shop.orders) == ({"order": 1}, ["tea"])

    shop.open.clear()
    await buy_unattended(bridge)
    await bridge.decide(always=True)
    await eventually(lambda: len(shop.orders) == 2)
    await restart()
    assert "may or may not have had its effect" in (await bridge.refused(*BUY)).message
    assert ((await bridge.log())[0]["state"], len(shop.orders)) == ("interrupted", 2)


async def test_a_command_that_outlives_the_server_rejoins_its_call(server, bridge, shop):
    @contextlib.asynccontextmanager
    async def asking(request):
        """What init does on each new link."""
        async with linked(host_services=server.parts.machines.host.services.for_peer(await bridge.machine())) as (
            _,
            link,
        ):
            with link.open(request) as stream:
                await stream.send(Command(list(BUY)))
                yield stream

    async def answer(request):
        async with asking(request) as stream:
            while not isinstance(end := await stream.receive(Answer), Exit):
                assert end
            return end

    async with asking(RunTool("0" * 16)) as stream:
        assert await stream.receive(Answer) == Accepted("0" * 16)
        approval = await bridge.approval()
        await server.restart()
    shop.install(server)
    assert await bridge.decide(always=True) == approval
    for accepted in (True, True, False):
        assert (await answer(RunTool("0" * 16, accepted))).stdout == '{"order": 1}\n'
    assert "no call" in (await answer(RunTool("1" * 16, accepted=True))).stderr
    assert shop.orders == ["tea"]


async def test_background_calls_are_listed_limited_and_their_owners_alone(server, bridge, shop, monkeypatch):
    monkeypatch.setattr(calls, "MAX_OPEN_CALLS", 1)
    shop.open.clear()
    started = await bridge.call("shop", "restock", role="task")
    assert [(each["id"], each["state"]) for each in await bridge.call("async", "list")] == [(started["id"], "running")]
    assert "limit of 1 calls" in (await bridge.refused("account", "show")).message
    other = Bridge(server, await server.user("bob"))
    assert (await other.refused("async", "wait", started["id"])).code == "not_found"
    shop.open.set()
    assert [each["state"] for each in await bridge.call("async", "wait")] == ["done"]
    assert await bridge.call("async", "wait", started["id"]) == "restocked"


async def test_an_agent_is_told_of_a_decision_that_came_after_its_command_timed_out(start_server, model, shop):
    server = await start_server(**model_settings(model), agent_placement="host")
    shop.install(server)
    ada = await server.user()
    model.script(call("bash", command=f"tools {' '.join(BUY)} 2>err & until [ -s err ]; do sleep 0.1; done; kill $!"))
    model.script(say("I asked."), call("bash", command="tools async wait"), say("It is ordered."))
    chat = await Chat.start(ada)
    await chat.send("Buy tea.")
    await chat.until_event("turn_ended")
    await chat.decide()

    async def told():
        return len(await chat.events("turn_ended")) == 2

    await eventually(told)
    assert "`tools shop buy` was decided (done)" in (await chat.events("message"))[-1]["text"]
    (entry,) = json.loads((await chat.results())[-1][1])
    assert (entry["role"], entry["conversation_id"], shop.orders) == ("main", chat.id, ["tea"])
