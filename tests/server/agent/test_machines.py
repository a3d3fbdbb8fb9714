"""What the dispatcher asks of a machine, and what it lets a machine ask."""

import asyncio
import json
import shlex

import pytest
from aiohttp import web

from roost_server.agent import aftermath
from roost_server.conversations.asking import Ask
from roost_server.machines.commands.running import run
from roost_vm.errors import UnavailableError
from roost_vm.link.messages.core import Exec
from tests.support.clients.chat import Chat
from tests.support.clients.machines import open_terminal, type_text, wait_for_screen
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e


@pytest.fixture
async def machine(server, ada):
    return await server.parts.machines.of(ada.id)


async def sh(machine, script):
    result = await run(await machine.wake("a test"), Exec(["bash", "-c", script]))
    return (result.stdout + result.stderr).decode()


async def test_on_the_host_only_a_machine_tool_wakes_the_machine(ada, machine, model):
    states = []
    machine.watch(lambda changed: states.append(changed.state))
    model.script(call("todo", items=[]), call("ask", question="Sure?"), say("hi"))
    chat = await Chat.start(ada)
    await chat.send("hello")
    await chat.decide(answer="Yes")
    assert (await chat.finish())["outcome"] == "done"
    assert states == []
    model.script(call("bash", command="echo awake"), say("ok"))
    await chat.turn("run something")
    assert (await chat.results())[-1] == ("ok", "awake\n")


async def test_on_the_host_a_sleeping_machine_is_described_as_it_last_was(ada, machine, model):
    await sh(machine, "echo 'Call me Ada.' > AGENTS.md")
    model.fallback = say("ok")
    await (await Chat.start(ada)).turn("one")
    await machine.sleep()
    await (await Chat.start(ada)).turn("two")
    assert "Call me Ada." in model.requests[1].system
    assert machine.link is None


async def test_moving_the_agent_to_the_host_takes_the_token_and_the_route_from_the_machine(ada, machine, model):
    show_token = call("bash", command="echo ${ANTHROPIC_API_KEY:-none}")
    await ada.patch("/api/v1/agent", {"placement": "guest"})
    gate = asyncio.Event()
    model.script(show_token, say("one two", gate=gate), show_token, say("ok"))
    chat = await Chat.start(ada)
    await chat.send("in the guest")
    await chat.live("text", "one")
    assert (await ada.refused("PATCH", "/api/v1/agent", {"placement": "host"})).status == 409
    gate.set()
    await chat.finish()
    await ada.patch("/api/v1/agent", {"placement": "host"})
    await chat.turn("on the host")
    token, after = (output.strip() for _, output in await chat.results())
    assert (token != "none", after) == (True, "none")
    request = f"curl -s -w '%{{http_code}}' -H 'x-api-key: {token}' -d '{{}}' https://api.anthropic.com/v1/messages"
    assert (await sh(machine, request))[-3:] in ("401", "403")
    assert len(model.requests) == 4


async def test_a_message_that_could_not_boot_the_machine_is_delivered_when_it_next_wakes(
    ada, machine, model, monkeypatch
):
    async def fail(reason):
        raise UnavailableError("The disk is full.")

    await ada.patch("/api/v1/agent", {"placement": "guest"})
    chat = await Chat.start(ada)
    with monkeypatch.context() as patched:
        patched.setattr(machine, "wake", fail)
        await chat.send("hello")
        assert (await chat.finish())["detail"] == "The disk is full."
    model.script(say("hi"))
    await machine.wake("the terminal")
    await chat.until_event("reply")
    assert model.requests[0].last_text.count("hello") == 1


async def test_turns_that_ended_while_it_slept_are_recorded_in_order_at_its_next_wake(ada, machine, model, monkeypatch):
    recorded, perform = [], aftermath.perform

    async def spy(link, operation, answer):
        recorded.extend([operation.text] if hasattr(operation, "text") else [])
        return await perform(link, operation, answer)

    monkeypatch.setattr(aftermath, "perform", spy)
    model.script(say("Hi."), call("todo", items=[]), say("Noted."))
    chat = await Chat.start(ada)
    await chat.turn("Hello.")
    await chat.turn("I like tea.")
    assert recorded == []
    await machine.wake("the terminal")
    await eventually(lambda: len(recorded) == 2)
    assert recorded == ["User: Hello.\n\nAgent: Hi.", "User: I like tea.\n\nAgent: [todo: ]\n\nAgent: Noted."]


async def test_a_machine_cannot_approve_what_guards_the_outside(server, ada, machine):
    asker = asyncio.create_task(server.parts.chat.approvals.ask(ada.id, Ask("action", "mail send", "Send mail")))
    (approval,) = await eventually(lambda: ada.get("/api/v1/approvals"))
    program = (
        "import asyncio; from roost_vm.link.local import call_host;"
        "from roost_vm.link.messages.agent_chat import Decide;"
        f"asyncio.run(call_host(Decide({json.dumps(approval['id'])}, True)))"
    )
    python = "$(awk '/^exec/ {print $2}' $(command -v agent))"
    assert "cannot be decided from inside" in await sh(machine, f"{python} -c {shlex.quote(program)}")
    assert not asker.done()
    asker.cancel()


async def test_a_new_host_becomes_an_approval(start_server, server_settings, upstreams):
    async def greet(request):
        return web.Response(text="reached")

    await upstreams.serve(greet, "new.test")
    server = await start_server(**server_settings, **upstreams.settings, egress_policy="ask")
    ada = await server.user()
    fetching = asyncio.create_task(sh(await server.parts.machines.of(ada.id), "curl -s https://new.test/"))
    (approval,) = await eventually(lambda: ada.get("/api/v1/approvals"))
    assert (approval["kind"], approval["subject"]) == ("host", "new.test")
    assert approval["id"] in (await server.cli("approve", user=ada)).stdout
    assert (await server.cli("approve", approval["id"], user=ada)).stdout.startswith("Allowed")
    assert await fetching == "reached"


async def test_a_repository_that_cannot_be_cloned_says_so_and_the_next_message_tries_again(
    start_server, server_settings, upstreams, forge, model
):
    forge.create("ada/app", {"README": "hello"})
    ada = await (await start_server(**server_settings, **upstreams.settings)).user()
    chat = await Chat.start(ada, repository={"url": "ada/app.git", "setup": "cat README; false"})
    await chat.send("one")
    assert "could not be cloned. If it is private, add a token" in (await chat.finish())["detail"]
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    model.script(say("ok"))
    await chat.turn("two")
    assert "helloThe set-up command failed with status 1." in model.requests[0].last_text


async def test_a_message_stopped_before_the_machine_was_up_reaches_the_model_as_stopped(
    ada, machine, model, monkeypatch
):
    await ada.patch("/api/v1/agent", {"placement": "guest"})
    monkeypatch.setattr(machine, "wake", lambda reason: asyncio.Event().wait())
    chat = await Chat.start(ada)
    await chat.send("delete everything")
    await chat.stop()
    await ada.patch("/api/v1/agent", {"placement": "host"})
    model.script(say("hi"))
    await chat.turn("hello")
    said = model.requests[0].last_text
    assert said.index("delete everything") < said.index("The user stopped") < said.index("hello")


async def test_in_a_terminal_agent_asks_takes_answers_and_stops_at_ctrl_c(ada, machine, model):
    await ada.patch("/api/v1/agent", {"mode": "ask"})
    ask = call("ask", question="Which?", options=["Red", "Blue"])
    model.script(ask, call("bash", command="echo painted"), say("Finished painting", gate=asyncio.Event()))
    await open_terminal(machine)
    for keys, then in [("agent\r", "\n>"), ("paint it\r", "answer>"), ("2\r", "Allow?"), ("y\r", "Finished")]:
        await type_text(machine, keys)
        await wait_for_screen(machine, then)
    await type_text(machine, "\x03")
    await wait_for_screen(machine, "Stopped by the user.")
    assert [request.last_text for request in model.requests[1:]] == ["Blue", "painted\n"]
