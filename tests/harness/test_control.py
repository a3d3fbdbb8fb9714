"""Approvals, questions, stopping, and conversations and task agents at once, in both placements."""

import asyncio
import re

from tests.support.clients.chat import CONVERSATIONS, Chat, shared_rig_marks
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Answer, call, say, tool_use

pytestmark = shared_rig_marks()

WAIT_FOR_GO = "echo started; until [ -e go ]; do sleep 0.02; done"


def echo(request):
    return say(request.last_text)


def task_call(tool, **options):
    return lambda request: call(tool, id=re.search(r"Started task (\w+)", str(request.body))[1], **options)


def by_role(main, task):
    """Separate scripts for the main agent and its task agents, whose requests come in any order."""

    def step(request):
        answer = (task if "You are a task agent" in request.system else main).pop(0)
        return answer(request) if callable(answer) else answer

    return step


async def test_in_ask_mode_a_call_waits_through_a_sleep_and_a_denial_reaches_the_model(rig):
    steps = call("read", path="."), call("bash", command="echo x >> ran"), call("write", path="w", content="")
    chat = await rig.chat(*steps, echo, mode="ask")
    await chat.send("go")
    approval = await chat.approval()
    assert (approval["title"], approval["arguments"]) == ("Run echo x >> ran", {"command": "echo x >> ran"})
    await rig.machine.sleep()
    assert not (rig.folder / "ran").exists()
    await chat.decide()
    await chat.decide(False, answer="Not that file.")
    await chat.finish()
    assert (rig.folder / "ran").read_text() == "x\n"
    assert not (rig.folder / "w").exists()
    assert (await chat.results())[2] == ("denied", "The user did not allow this. Not that file.")


async def test_accepting_edits_still_asks_about_commands_until_the_mode_changes(rig):
    chat = await rig.chat(call("write", path="w", content=""), call("bash", command="touch b"), say("ok"), mode="edits")
    await chat.send("go")
    assert (await chat.approval())["subject"] == "bash"
    assert (rig.folder / "w").exists()
    await rig.user.patch(chat.path, {"mode": "auto"})
    await chat.finish()
    assert (rig.folder / "b").exists()
    assert await rig.user.get("/api/v1/approvals") == []


async def test_always_allow_covers_the_same_command_and_not_one_chained_to_it(rig):
    commands = ("touch a", "touch b", "touch c; mkdir d")
    chat = await rig.chat(*(call("bash", command=command) for command in commands), say("ok"), mode="ask")
    await chat.send("go")
    assert (await chat.decide(always=True))["rule"] == "touch *"
    assert (await chat.decide(False))["arguments"]["command"] == "touch c; mkdir d"
    await chat.finish()
    assert sorted(path.name for path in rig.folder.iterdir()) == ["a", "b"]


async def test_a_question_waits_for_its_answer_or_for_a_message(rig):
    ask = call("ask", question="Which?", options=["Red", "Blue"])
    chat = await rig.chat(ask, echo, ask, echo)
    await chat.send("go")
    question = await chat.approval()
    assert (question["kind"], question["title"], question["options"]) == ("question", "Which?", ["Red", "Blue"])
    await chat.decide(answer="Blue")
    await chat.finish()
    assert rig.model.requests[1].last_text == "Blue"
    await chat.send("again")
    await chat.approval()
    assert "neither, green" in await chat.turn("neither, green")


async def test_stop_cancels_the_request_upstream_and_keeps_what_was_said(rig):
    chat = await rig.chat(say("Once upon a time", gate=asyncio.Event()), echo)
    await chat.send("go")
    await chat.live("text", "Once")
    assert (await chat.stop())["state"] == "idle"
    await eventually(lambda: rig.model.requests[0].cancelled)
    ended = await chat.finish()
    assert (ended["outcome"], ended["partial_text"]) == ("stopped", "Once ")
    assert "The user stopped the turn" in await chat.turn("and now?")


async def test_stop_kills_the_command_and_skips_the_calls_after_it(rig):
    calls = [
        tool_use("bash", command="echo $$ > pid; echo started; sleep 600"),
        tool_use("bash", command="touch later"),
    ]
    check = call("bash", command="kill -0 $(cat pid) 2>/dev/null || echo dead; ls")
    chat = await rig.chat(Answer(calls, "tool_use"), check, echo)
    await chat.send("go")
    await chat.live("output", "started")
    await chat.send("check instead")
    await chat.stop()
    assert (await chat.finish())["outcome"] == "done"
    assert await chat.results() == [("stopped", "started\n[Stopped by the user.]"), ("ok", "dead\npid\n")]
    assert "never ran" in rig.model.requests[1].last_text


async def test_stop_withdraws_an_approval(rig):
    chat = await rig.chat(call("bash", command="mkdir ran"), mode="ask")
    await chat.send("go")
    approval = await chat.approval()
    await chat.stop()
    late = await rig.user.refused("POST", f"/api/v1/approvals/{approval['id']}", {"allow": True})
    assert (late.status, late.message) == (409, "This was already withdrawn.")


async def test_deleting_a_conversation_ends_its_background_jobs(rig):
    job = call("bash", command=f"trap 'touch ended; exit' TERM; touch ready; {WAIT_FOR_GO}", background=True)
    chat = await rig.chat(job, say("ok"))
    await chat.turn("go")
    await eventually((rig.folder / "ready").exists)
    await rig.user.delete(chat.path)
    await eventually((rig.folder / "ended").exists)


async def test_a_message_sent_during_a_turn_reaches_the_model_at_its_next_step(rig):
    gate = asyncio.Event()
    chat = await rig.chat(call("bash", command=WAIT_FOR_GO), say("first answer", gate=gate), echo)
    await chat.send("go")
    await chat.live("output", "started")
    await chat.send("also this")
    await rig.sh("touch go")
    await chat.live("text", "first")
    await chat.send("too late")
    gate.set()
    await chat.finish()
    assert rig.model.requests[1].last_text.endswith("also this")
    assert rig.model.requests[2].last_text.endswith("too late")
    assert [event["more"] for event in await chat.events("turn_ended")] == [True, False]


async def test_conversations_run_at_once(rig):
    meet = call("bash", command="touch $ROOST_CONVERSATION; until [ $(ls | wc -l) = 6 ]; do sleep 0.02; done")
    rig.model.fallback = lambda request: say("met") if request.results else meet
    chats = [await rig.chat() for _ in range(6)]
    assert await asyncio.gather(*(chat.turn("go") for chat in chats)) == ["met"] * 6
    assert [await chat.results() for chat in chats] == [[("ok", "")]] * 6


async def test_the_main_agent_starts_messages_and_collects_a_task_agent(rig):
    start = call("task_start", title="Count", prompt="count the files")
    main = [start, task_call("task_collect"), task_call("task_message", text="more"), task_call("task_collect"), echo]
    task = [call("bash", command="echo $ROOST_ROLE"), call("ask", question="?"), say("none"), say("still none")]
    rig.model.fallback = by_role(main, task)
    chat = await rig.chat()
    assert await chat.turn("a secret plan") == "still none"
    assert (await chat.results())[1] == ("ok", "none")
    (child,) = await rig.user.get(f"{CONVERSATIONS}?parent={chat.id}")
    assert child["title"] == "Count"
    assert child["id"] not in [each["id"] for each in await rig.user.get(CONVERSATIONS)]
    role, question = await Chat(rig.user, child["id"]).results()
    assert (role, question[0]) == (("ok", "task\n"), "error")
    told = {("a task agent in" in each.system, "secret plan" in str(each.body)) for each in rig.model.requests}
    assert told == {(True, False), (False, True)}


async def test_a_task_agent_inherits_the_mode_and_is_stopped_with_its_parent(rig):
    main = [call("task_start", title="T", prompt="p"), task_call("task_collect")]
    rig.model.fallback = by_role(main, [call("bash", command="mkdir ran")])
    chat = await rig.chat(mode="ask")
    await chat.send("go")
    (started,) = await chat.until_event("task_started")
    child = Chat(rig.user, started["conversation_id"])
    await child.approval()
    await chat.stop()
    assert (await child.finish())["outcome"] == "stopped"
    assert not (rig.folder / "ran").exists()


async def test_the_agent_command_joins_the_same_conversations(rig):
    chat = await rig.chat(say("from the app"), call("bash", command="pwd"), echo, echo, id=f"a{rig.folder.name}")
    await chat.turn("hello")
    assert re.search(rf"{chat.id[:8]}  idle .* hello\n", await rig.sh("agent --list"))
    assert await rig.sh(f"agent --join {chat.id[:6]} where are you") == f"/home/user/{rig.folder.name}\n"
    assert [event["text"] for event in await chat.events("message")] == ["hello", "where are you"]
    await rig.chat(id=f"{chat.id}-twin")
    assert "Give more of it" in await rig.sh(f"agent --join {chat.id[:6]} hello 2>&1 || true")
    assert (await rig.sh("echo piped in | agent")).endswith("piped in\n")
    assert (await rig.user.get(CONVERSATIONS))[0]["directory"] == f"/home/user/{rig.folder.name}"
