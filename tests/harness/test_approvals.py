"""What an approval shows, what it covers, and who may give it, in both placements."""

import shlex

import pytest_asyncio

from roost_vm.link.messages.agent_chat import signed_id
from tests.harness.test_control import by_role, task_call
from tests.support.clients.chat import Chat, shared_rig_marks
from tests.support.stand_ins.model import call, say

pytestmark = shared_rig_marks()

RULES = "/api/v1/rules"


@pytest_asyncio.fixture(autouse=True, loop_scope="module")
async def _forget_rules(rig):
    yield
    for rule in await rig.user.get(RULES):
        await rig.user.delete(f"{RULES}/{rule['id']}")


async def decide_inside(rig, approval, *key):
    """Allow it from a program in the machine, and return what that printed."""
    program = (
        "import asyncio; from roost_vm.link.local import call_host;"
        "from roost_vm.link.messages.agent_chat import Decide;"
        f"asyncio.run(call_host(Decide({approval['id']!r}, True, '', *{key!r})))"
    )
    return await rig.sh(f"$(awk '/^exec/ {{print $2}}' $(command -v agent)) -c {shlex.quote(program)} 2>&1 || true")


async def test_an_overwrite_shows_what_it_destroys_and_asks_again_if_that_changes(rig):
    await rig.sh("seq 200 > notes; ln -s notes link")
    chat = await rig.chat(call("write", path="link", content="TODO"), say("ok"), mode="ask")
    await chat.send("go")
    first = await chat.approval()
    removed = [f"-{number}" for number in range(1, 201)]
    assert first["change"]["patch"].splitlines()[1:] == [*removed, "+TODO", "\\ No newline at end of file"]
    assert f"{rig.directory}/notes" in first["change"]["paths"]

    await rig.sh("echo precious >> notes")
    await chat.decide()
    second = await chat.approval()
    assert "-precious\n" in second["change"]["patch"]
    assert "has changed" in second["change"]["summary"]
    assert (rig.folder / "notes").read_text().endswith("200\nprecious\n")
    await chat.decide()
    await chat.finish()
    assert (rig.folder / "notes").read_text() == "TODO"


async def test_an_edit_shows_each_place_and_one_that_does_not_fit_is_not_asked_about(rig):
    await rig.sh(r"printf 'a\nx\nb\nx\n' > f; head -c 9 /dev/zero > blob")
    edits = [call("edit", path="f", old=old, new="y", all=True) for old in ("absent", "x")]
    chat = await rig.chat(*edits, call("write", path="blob", content="z"), say("ok"), mode="ask")
    await chat.send("go")
    assert (await chat.approval())["change"]["patch"] == "@@ -1,4 +1,4 @@\n a\n-x\n+y\n b\n-x\n+y\n"
    await rig.sh("echo other > f")
    await chat.decide()
    blob = (await chat.decide(False))["change"]
    assert (blob["patch"], blob["summary"][:20]) == ("", "The file has 9 bytes")
    await chat.finish()
    assert [outcome for outcome, _ in await chat.results()] == ["error", "error", "denied"]


async def test_a_rule_for_a_path_covers_that_file_however_it_is_named_and_no_other(rig):
    await rig.sh("mkdir docs; ln -s ../secret docs/link")
    for pattern in ("notes.md", f"{rig.directory}/docs/*"):
        await rig.user.post(RULES, {"kind": "tool", "subject": "write", "pattern": pattern})
    covered, other = (f"{rig.directory}/notes.md", "docs/a/b"), ("docs/../c", "docs/link")
    chat = await rig.chat(*(call("write", path=path, content="x") for path in covered + other), say("ok"), mode="ask")
    await chat.send("go")
    for path in other:
        assert (await chat.decide(False))["arguments"]["path"] == path
    await chat.finish()
    assert [outcome for outcome, _ in await chat.results()] == ["ok", "ok", "denied", "denied"]


async def test_always_allow_settles_an_identical_card_and_no_unread_one(rig):
    chats = []
    for command in ("mkdir -p a", "mkdir -p a", "mkdir -p unread"):
        chats.append(await rig.chat(call("bash", command=command), mode="ask"))
        await chats[-1].send("go")
        await chats[-1].approval()
    rig.model.fallback = say("ok")
    await chats[0].decide(always=True)
    assert [each["conversation_id"] for each in await rig.user.get("/api/v1/approvals")] == [chats[2].id]
    await chats[0].finish()  # Or its next request could reach the model during the next test.
    await chats[1].finish()
    assert [outcome for outcome, _ in await chats[1].results()] == ["ok"]


async def test_a_task_agent_that_waits_marks_its_parent(rig):
    main = [call("task_start", title="T", prompt="p"), task_call("task_collect"), say("ok")]
    rig.model.fallback = by_role(main, [call("bash", command="true"), say("done")])
    chat = await rig.chat(mode="ask")
    await chat.send("go")
    (started,) = await chat.until_event("task_started")
    child = Chat(rig.user, started["conversation_id"])
    await child.approval()
    assert (await chat.info())["state"] == "waiting"
    await child.decide()
    assert (await chat.finish())["outcome"] == "done"


async def test_inside_the_machine_only_the_client_that_began_the_turn_can_answer(rig):
    chat = await rig.chat(call("bash", command="true"), call("bash", command="mkdir ran"), say("ok"), mode="ask")
    await chat.send("go", id=signed_id("owner", "1"))
    await chat.approval()
    await chat.send("me too", id=signed_id("joiner", "1"))
    await chat.decide()
    approval = await chat.approval()
    assert "me too" in rig.model.requests[1].last_text
    for key in ((), ("joiner",)):
        assert "that began this turn" in await decide_inside(rig, approval, *key)
    assert (await chat.approval())["id"] == approval["id"]
    assert await decide_inside(rig, approval, "owner") == ""
    await chat.finish()
    assert (rig.folder / "ran").exists()


async def test_a_limit_of_one_step_is_named_in_the_singular(rig):
    before = await rig.user.get("/api/v1/agent")
    await rig.user.patch("/api/v1/agent", {"max_steps": 1})
    chat = await rig.chat(call("todo", items=[]))
    await chat.send("go")
    ended = await chat.finish()
    await rig.user.patch("/api/v1/agent", {"max_steps": before["max_steps"]})
    assert "limit of 1 step." in ended["detail"]
