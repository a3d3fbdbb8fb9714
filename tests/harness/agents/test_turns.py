"""A turn of an agent that the user brings, from the message to the log."""

import base64
import io

import pytest
from PIL import Image

from tests.support.clients.chat import Chat, shared_rig_marks
from tests.support.common.waiting import eventually
from tests.support.stand_ins.acp_agent import ScriptedAgent
from tests.support.stand_ins.model import say

pytestmark = shared_rig_marks()


def png():
    Image.new("RGB", (4, 4), "red").save(file := io.BytesIO(), "png")
    return file.getvalue()


async def test_all_that_it_reports_is_logged_and_what_it_asks_is_an_approval(rig, agent):
    await rig.sh("echo 'colour = red' > style")
    await agent.write("shot.png", png())
    picture = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png()).decode()}
    steps = [
        ["update", "agent_thought_chunk", {"content": {"type": "text", "text": "Hmm."}}],
        ["update", "plan", {"entries": [{"content": "Paint", "priority": "high", "status": "in_progress"}]}],
        ["say", "Let me "],
        ["say", "look."],
        ["run", "cat style"],
        ["edit", "style", "red", "blue"],
        ["update", "agent_message_chunk", {"content": picture}],
        ["update", "usage_update", {"used": 1200, "size": 8000}],
        ["say", "Painted."],
    ]
    chat = await agent.chat(steps, mode="ask")
    await chat.send("paint it", attachments=[f"{rig.directory}/shot.png"])
    assert (await chat.approval())["title"] == "Run cat style"
    await chat.decide()
    await chat.until_event("tool_finished")
    assert "-colour = red\n+colour = blue" in (await chat.approval())["change"]["patch"]
    assert await agent.read("style") == "colour = red\n"
    await chat.decide()
    assert (await chat.finish())["outcome"] == "done"

    blocks = [block for reply in await chat.events("reply") for block in reply["content"]]
    said = [block.get("thinking") or block.get("text") or block["name"] for block in blocks]
    assert said == ["Hmm.", "Let me look.", "bash", "edit", "Painted."]
    assert await chat.results() == [("ok", "colour = red\n"), ("ok", "")]
    assert (await chat.events("todos"))[0]["items"] == [{"text": "Paint", "status": "active"}]
    assert (await chat.events("pictured"))[0]["images"][0]["media_type"] == "image/png"
    assert [(await chat.info())[each] for each in ("context_tokens", "context_limit")] == [1200, 8000]
    assert await agent.heard("answer") == ["allow_once", "allow_once"]
    assert (await agent.heard("prompt"))[0][-1] == "image/png"
    assert await agent.read("style") == "colour = blue\n"


async def test_it_is_introduced_once_and_takes_commands_a_mode_and_a_model(rig, agent):
    await rig.sh("mkdir -p .agents/skills/tea; printf -- '---\\nname: tea\\ndescription: Brews\\n---\\n' > SKILL.md")
    await rig.sh("mv SKILL.md .agents/skills/tea; memory sync; echo 'Ada likes oolong.' >> /memory/README.md")
    review = {"name": "review", "description": "Review it", "input": {"hint": "a branch"}}
    first = [["update", "available_commands_update", {"availableCommands": [review]}], ["run", "tools"], ["say", "1"]]
    chat = await agent.chat(first, [["say", "2"]], [["say", "3"]])
    await chat.turn("hello")
    assert (await chat.results())[0][0] == "ok"
    offered = await rig.user.get(f"{chat.path}/offered")
    assert offered["commands"] == [{"name": "review", "description": "Review it", "hint": "a branch"}]
    assert "Choose one" in (await rig.user.refused("PATCH", chat.path, {"choices": {"mode": "wild"}})).message
    await rig.user.patch(chat.path, {"choices": {"mode": "bypass", "model": "large"}})
    await chat.turn("/review main")
    await rig.user.patch(chat.path, {"mode": "ask"})
    await chat.turn("again")

    (introduction, hello), command, (note, _) = await agent.heard("prompt")
    for known in ("oolong", "tea/SKILL.md: Brews", "`tools --help`"):
        assert (known in introduction, known in note) == (True, False)
    assert (hello, command) == ("hello", ["/review main"])
    assert await agent.heard("mode") == ["bypass", "default"]
    assert await agent.heard("model") == ["large"]
    assert len(set(await agent.heard("pid"))) == 1


@pytest.mark.slow
async def test_a_model_that_it_lacks_holds_the_message_until_another_is_chosen(rig, agent):
    chat = await agent.chat([["say", "Hello."]], model="huge")
    await chat.send("one")
    ended = await chat.finish()
    assert (ended["cause"], ended["detail"].endswith("Choose another: small, large.")) == ("unknown_model", True)
    await rig.user.patch(chat.path, {"choices": {"model": "large"}})
    await chat.turn("two")
    assert ((await agent.heard("prompt"))[0][1:], await agent.heard("model")) == (["one", "two"], ["large"])


@pytest.mark.slow
async def test_a_denial_reaches_it_with_the_reason(agent):
    chat = await agent.chat([["run", "touch made"]], [["say", "As you wish."]], mode="ask")
    await chat.send("go")
    await chat.decide(False, answer="Use a branch.")
    assert (await chat.finish())["outcome"] == "done"
    assert [outcome for outcome, _ in await chat.results()] == ["denied"]
    assert await agent.heard("answer") == ["reject_once"]
    assert "Use a branch." in (await agent.heard("prompt"))[1][0]


@pytest.mark.slow
async def test_what_it_would_never_ask_again_needs_the_user_in_any_mode(agent):
    chat = await agent.chat([["run", "true", ["allow_always", "reject_once"]], ["say", "ok"]], mode="auto")
    await chat.send("go")
    assert "will not ask" in (await chat.approval())["arguments"]["note"]
    await chat.decide()
    await chat.finish()
    assert await agent.heard("answer") == ["allow_always"]


@pytest.mark.slow
async def test_calls_side_by_side_are_asked_about_in_turn_and_reports_go_on_meanwhile(agent):
    chat = await agent.chat([["together", ["run", "echo one"], ["run", "echo two"]]], mode="ask")
    await chat.send("go")
    await chat.decide()
    await chat.until_event("tool_finished")
    assert (await chat.approval())["title"] == "Run echo two"
    await chat.decide()
    await chat.finish()
    assert await chat.results() == [("ok", "one\n"), ("ok", "two\n")]
    assert len(await chat.events("asked")) == 2


@pytest.mark.slow
async def test_a_stop_cancels_it_and_a_message_meanwhile_gets_its_own_turn(agent):
    prompts = [["say", "Once"], ["wait_for", "go"]], [["run", "touch made"]], [["say", "Hello."]]
    chat = await agent.chat(*prompts, mode="ask")
    await chat.send("one")
    await chat.live("text", "Once")
    await chat.send("two")
    await agent.write("go")
    await chat.approval()
    await chat.stop()
    assert await chat.turn("three") == "Hello."
    assert [prompt[-1] for prompt in await agent.heard("prompt")] == ["one", "two", "three"]
    assert (await agent.heard("cancelled"), await agent.heard("answer")) == ([True], ["cancelled"])
    assert len(set(await agent.heard("pid"))) == 1


@pytest.mark.slow
async def test_one_that_ignores_a_stop_is_ended(agent):
    chat = await agent.chat([["say", "Once"], ["hang"]], [["say", "Hello."]])
    await chat.send("one")
    await chat.live("text", "Once")
    await chat.stop()
    assert await chat.turn("two") == "Hello."
    assert (await chat.events("turn_ended"))[0]["partial_text"] == "Once"
    assert (len(set(await agent.heard("pid"))), len(await agent.heard("loaded"))) == (2, 1)


@pytest.mark.slow
async def test_a_long_answer_arrives_whole_and_half_a_character_does_no_harm(agent):
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "\ud83d"}}
    chat = await agent.chat([["notify", chunk], ["say", "é" * 250_000]])
    await chat.turn("go")
    assert "".join(reply["content"][0]["text"] for reply in await chat.events("reply")) == "?" + "é" * 250_000


@pytest.mark.slow
async def test_another_agent_takes_over_with_what_was_said(rig, agent):
    chat = await rig.chat(say("I am roost."), say("Back again."))
    await chat.turn("Who are you?")
    await agent.script([["run", "true"], ["say", "I am scripted."]])
    await rig.user.patch(chat.path, {"agent": agent.name})
    await chat.turn("And you?")
    assert "User: Who are you?\n\nAgent: I am roost." in (await agent.heard("prompt"))[0][0]
    await rig.user.patch(chat.path, {"agent": "roost"})
    assert await chat.turn("And now?") == "Back again."
    assert "Agent: I am scripted." in rig.model.requests[1].last_text


@pytest.mark.slow
async def test_deleting_the_conversation_ends_its_program(rig, agent):
    chat = await agent.chat([["say", "Hello."]])
    await chat.turn("go")
    look = f"ls /proc | grep -cx {(await agent.heard('pid'))[0]} || true"
    assert await rig.sh(look) == "1\n"
    await rig.user.delete(chat.path)

    async def gone():
        return await rig.sh(look) == "0\n"

    await eventually(gone)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (["crash", "Out of cheese"], "exited with status 3. Send a message to start it again.\nOut of cheese"),
        pytest.param(["print", "<html>\n" * 200], "not the Agent Client Protocol (<html>)", marks=pytest.mark.slow),
        pytest.param(["print", '{"jsonrpc": "2.0", "i\n'], "not the Agent Client Protocol", marks=pytest.mark.slow),
        pytest.param(["fail", "Quota exceeded"], "failed: Quota exceeded", marks=pytest.mark.slow),
    ],
    ids=["crash", "garbage", "half a message", "error"],
)
async def test_a_fault_ends_the_turn_with_its_reason_and_the_next_turn_works(agent, step, reason):
    chat = await agent.chat([["say", "So far"], step], [["print", "A banner\n"], ["say", "Better."]])
    await chat.send("one")
    ended = await chat.finish()
    assert (ended["outcome"], ended["cause"]) == ("failed", "agent_failed")
    assert reason in ended["detail"]
    assert await chat.turn("two") == "Better."
    assert [reply["content"][0]["text"] for reply in await chat.events("reply")] == ["So far", "Better."]
    assert [prompt[1:] for prompt in await agent.heard("prompt")] == [["one"], ["two"]]


async def test_a_command_that_is_not_there_is_named(rig):
    await rig.user.post("/api/v1/agents", {"name": "absent", "command": ["no-such-agent"]})
    chat = await Chat.start(rig.user, agent="absent")
    await chat.send("go")
    assert "no-such-agent: no such command" in (await chat.finish())["detail"]


@pytest.mark.slow
async def test_a_message_waits_for_the_sign_in(rig):
    agent = await ScriptedAgent.add(rig.user, directory=rig.directory, asking_mode="plan")
    await agent.write("signed-out")
    chat = await agent.chat([["say", "Hello."]])
    await chat.send("one")
    assert (await chat.finish())["cause"] == "sign_in_needed"
    await rig.sh("rm signed-out")
    await chat.turn("two")
    assert ((await agent.heard("prompt"))[0][1:], await agent.heard("mode")) == (["one", "two"], ["plan"])
