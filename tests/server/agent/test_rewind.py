"""Rewinding, forking and exporting conversations, with a real machine."""

import json

import pytest

from roost_server.conversations.rewinds import set_aside
from tests.support.clients.chat import Chat, shared_rig_marks
from tests.support.stand_ins.acp_agent import ScriptedAgent
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.openai_model import ScriptedOpenAi

pytestmark = shared_rig_marks()


def write(name, content):
    return call("bash", command=f"echo {content} > {name}")


def files(rig):
    return {path.name: path.read_text().strip() for path in rig.folder.iterdir()}


def seen(model):
    return json.dumps(model.requests[-1].body)


async def numbers(chat):
    return [entry["seq"] for entry in await chat.user.get(f"{chat.path}/messages")]


async def rewind(chat, **wanted):
    plan = await chat.user.post(f"{chat.path}/rewind-plan", wanted)
    return await chat.user.post(f"{chat.path}/rewind", wanted | {"version": plan["version"]})


async def export(chat, kind):
    return (await chat.user.get(f"{chat.path}/export?format={kind}")).decode()


async def two_turns(rig):
    chat = await rig.chat(write("a", "red"), say("It is red.", input_tokens=1000), write("a", "blue"))
    rig.model.script(write("b", "new"), say("It is blue.", input_tokens=3000))
    await chat.turn("Paint it red")
    await chat.turn("Now blue")
    return chat


async def test_an_undo_is_a_rewind_to_just_before_the_rewind():
    assert set_aside([[10, 4]]) == [range(5, 10)]
    assert set_aside([[10, 4], [15, 9]]) == [range(10, 15)]
    assert set_aside([[10, 4], [15, 9], [16, 14]]) == [range(15, 16), range(5, 10)]


async def test_a_rewind_takes_back_the_history_and_the_files_and_can_be_undone_after_more_turns(rig):
    chat = await two_turns(rig)
    whole = json.loads(await export(chat, "json"))["entries"]
    assert [(await chat.info())[key] for key in ("context_tokens", "context_limit")] == [3005, 150_000]
    plan = await rig.user.post(f"{chat.path}/rewind-plan", {})
    assert [(each["path"], each["action"]) for each in plan["files"]] == [("a", "change"), ("b", "delete")]
    assert (plan["message"]["text"], plan["messages_set_aside"]) == ("Now blue", 1)
    await rig.sh("echo mine > b")
    refused = await rig.user.refused("POST", f"{chat.path}/rewind", {"version": plan["version"]})
    assert (refused.status, files(rig)) == (409, {"a": "blue", "b": "mine"})

    await rewind(chat)
    assert (files(rig), (await chat.info())["context_tokens"]) == ({"a": "red"}, 1005)
    assert [each["text"] for each in await chat.events("message")] == ["Paint it red"]
    rig.model.script(write("a", "green"), say("It is green."), say("ok"))
    await chat.turn("Now green")
    assert ("It is red" in seen(rig.model), "blue" in seen(rig.model)) == (True, False)

    undone = await rewind(chat, to=(await numbers(chat))[1])
    assert (undone["messages_set_aside"], undone["messages_brought_back"]) == (1, 1)
    assert files(rig) == {"a": "blue", "b": "mine"}
    await chat.turn("Which colour?")
    assert ("It is blue" in seen(rig.model), "green" in seen(rig.model)) == (True, False)
    assert json.loads(await export(chat, "json"))["entries"][: len(whole)] == whole
    (hit,) = (await rig.user.get("/api/v1/conversation-search", params={"q": '"now green"'}))["hits"]
    assert hit["set_aside"]


async def test_a_call_that_waited_at_the_cut_never_runs_and_a_busy_conversation_is_refused(rig):
    chat = await rig.chat(write("a", "never"), say("to the second"), say("ok"), mode="ask")
    await chat.send("first")
    await chat.approval()
    queued = await chat.send("second")
    assert "Stop it first" in (await rig.user.refused("POST", f"{chat.path}/rewind", {})).message
    fork = Chat(rig.user, (await rig.user.post(f"{chat.path}/fork", {}))["id"])
    await chat.stop()
    await chat.finish()
    assert (await rig.user.refused("POST", f"{chat.path}/rewind", {"to": 2})).status == 404
    await rewind(chat, to=queued["seq"])
    assert await chat.turn("third") == "ok"
    assert ("never ran" in seen(rig.model), "to the second" in seen(rig.model)) == (True, False)
    rig.model.script(say("forked"))
    assert (await fork.turn("third"), files(rig)) == ("forked", {})


async def test_a_fork_goes_its_own_way_and_can_take_the_files_back(rig):
    chat = await two_turns(rig)
    first, second = await numbers(chat)
    made = await rig.user.post(f"{chat.path}/fork", {"before": second})
    assert (made["title"], made["state"], made["input_tokens"]) == ("Fork of Paint it red", "idle", 1010)
    assert (await rig.user.refused("POST", f"{chat.path}/fork", {"id": made["id"]})).status == 409
    fork = Chat(rig.user, made["id"])
    rig.model.script(say("ok"))
    await fork.turn("Now pink")
    assert ("It is red" in seen(rig.model), "blue" in seen(rig.model)) == (True, False)
    assert (len(await chat.events("message")), files(rig)) == (2, {"a": "blue", "b": "new"})
    await rig.user.delete(chat.path)
    await rewind(fork, to=first, spare=["b"])
    assert (files(rig), await fork.events("message")) == ({"b": "new"}, [])


@pytest.mark.slow
async def test_without_its_copy_a_rewind_says_why_and_goes_only_without_the_files(rig):
    chat = await two_turns(rig)
    await rig.sh("rm -r ~/.local/state/roost/marks")
    assert "no longer has its copy" in (await rig.user.refused("POST", f"{chat.path}/rewind", {})).message
    assert len(await chat.events("message")) == 2
    await rewind(chat, files=False)
    assert (len(await chat.events("message")), files(rig)) == (1, {"a": "blue", "b": "new"})


@pytest.mark.slow
async def test_what_a_task_agent_changed_goes_back_too(rig):
    def step(request):
        if "You are a task agent" in request.system:
            return say("Written.") if request.results else write("a", "task")
        if not request.results:
            return call("task_start", title="Write", prompt="Write it")
        started = request.last_text.startswith("Started task")
        return call("task_collect", id=request.last_text.split()[2].rstrip(".")) if started else say("ok")

    chat = await rig.chat(*[step] * 5)
    await chat.turn("Delegate")
    assert files(rig) == {"a": "task"}
    await rewind(chat)
    assert files(rig) == {}


@pytest.mark.slow
async def test_an_outside_agent_gets_a_new_session_with_only_what_is_left(rig):
    agent = await ScriptedAgent.add(rig.user, directory=rig.directory)
    await agent.write(".gitignore", "script.json\nheard.jsonl\nsession-*\n")
    used = ["update", "usage_update", {"used": 500, "size": 2000}]
    turns = [[["run", f"echo {each} > a"], ["say", f"It is {each}."], used] for each in ("red", "blue")]
    chat = await agent.chat(*turns, [["say", "ok"]], [["say", "ok"]])
    await chat.turn("Paint it red")
    sent = await rig.server.cli("send", "--json", "--to", chat.id, "Now blue", user=rig.user)
    report = json.loads(sent.stdout)
    assert (report["text"], report["context_tokens"], report["context_limit"]) == ("It is blue.", 500, 2000)
    assert [(each["name"], each["outcome"]) for each in report["calls"]] == [("bash", "ok")]
    assert "**bash** `echo blue > a`\n\nIt is blue." in await export(chat, "markdown")
    fork = Chat(rig.user, (await rig.user.post(f"{chat.path}/fork", {}))["id"])
    await rewind(chat)
    assert await agent.read("a") == "red\n"
    for each, knows_blue in ((chat, False), (fork, True)):
        await each.turn("Which colour?")
        introduction = (await agent.heard("prompt"))[-1][0]
        assert ("Agent: It is red." in introduction, "It is blue" in introduction) == (True, knows_blue)
    assert len(await agent.heard("opened")) == 3

    await rig.user.patch(chat.path, {"agent": "roost"})
    rig.model.script(say("Mine."), say("Mine again."))
    await chat.turn("And you?")
    await rewind(chat, to=(await numbers(chat))[2])
    await chat.turn("Once more")
    assert ("It is red" in seen(rig.model), "tool_result" in seen(rig.model)) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["openai", "openai-responses"])
async def test_it_works_at_each_format_of_provider(rig, api):
    async with ScriptedOpenAi() as model:
        admin = await rig.server.user("root", admin=True)
        await admin.put(f"/api/v1/admin/providers/{api}", model.provider(api))
        model.script(write("a", "red"), say("It is red.", input_tokens=700), write("a", "blue"), say("It is blue."))
        chat = await rig.chat(model=f"{api}/scripted")
        await chat.turn("Paint it red")
        await chat.turn("Now blue")
        await rewind(chat)
        assert (files(rig), (await chat.info())["context_tokens"]) == ({"a": "red"}, 705)
        fork = Chat(rig.user, (await rig.user.post(f"{chat.path}/fork", {}))["id"])
        for each in (chat, fork):
            model.script(say("Red."))
            await each.turn("Which colour?")
            assert ("It is red" in seen(model), "blue" in seen(model)) == (True, False)


async def test_markdown_keeps_its_shape_whatever_was_said_and_printed(rig):
    chat = await rig.chat(call("bash", command="printf '```\\n\\033[2Jx'\nfalse"), say("Look:\n```py\nopen"))
    await chat.turn("Why?")
    document = await export(chat, "markdown")
    assert document.startswith(f"# Why?\n\nConversation `{chat.id}`, agent `roost`")
    assert "\nWhy?\n\n## Agent\n\n**bash** " in document
    assert ("(error)" in document, "\n````\n```\n" in document, "\x1b" in document) == (True, True, False)
    assert document.endswith("Look:\n```py\nopen\n```\n")
    assert "markdown or json" in (await rig.user.refused("GET", f"{chat.path}/export?format=pdf")).message


@pytest.mark.slow
async def test_the_commands(rig, tmp_path):
    async def roost(*arguments, status=0):
        done = await rig.server.cli(*arguments, user=rig.user)
        assert done.returncode == status, done.stderr
        print(f"$ roost {arguments}\n{done.stdout}{done.stderr}")
        return done.stderr if status else done.stdout

    chat = await two_turns(rig)
    first = (await roost("conversation", "messages", chat.id[:6])).splitlines()[1].split()[0]
    assert "-blue\n+red" in await roost("conversation", "rewind", chat.id, "--dry-run", "--patch")
    assert "Add --yes" in await roost("conversation", "rewind", chat.id, status=1)
    assert "no rewind to undo" in await roost("conversation", "rewind", chat.id, "--undo", status=1)
    assert "2 messages will be set aside" in await roost("conversation", "rewind", chat.id, "--to", first, "--yes")
    assert files(rig) == {}
    assert "agent (rewound): It is blue." in await roost("conversations", "--search", "IS BLUE")
    await roost("conversation", "rewind", chat.id, "--undo", "--yes")
    assert files(rig) == {"a": "blue", "b": "new"}
    fork = (await roost("conversation", "fork", chat.id)).strip()
    rig.model.script(call("bash", command="echo hi"), say("Said.", input_tokens=40))
    report = json.loads(await roost("send", "--json", "--to", fork, "Greet"))
    assert (report["outcome"], report["text"], report["usage"]["input_tokens"]) == ("done", "Said.", 50)
    assert report["calls"] == [{"name": "bash", "input": {"command": "echo hi"}, "outcome": "ok", "output": "hi\n"}]
    assert "It is blue." in await roost("conversation", "export", fork)
    await roost("conversation", "export", fork, "-o", tmp_path / "chat.json")
    assert json.loads((tmp_path / "chat.json").read_text())["conversation"]["id"] == fork
    assert "No conversation has" in await roost("conversations", "--search", "zebra", status=1)
