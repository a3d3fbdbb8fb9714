"""Each tool, in a real machine, with the loop in it and on the host."""

import base64
import re

from tests.support.clients.chat import shared_rig_marks
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Answer, call, say, tool_use

pytestmark = shared_rig_marks()

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def job_call(action, **options):
    """A `job` call on the job that the conversation started."""
    return lambda request: call("job", id=re.search(r"as job ([\d-]+)", str(request.body))[1], action=action, **options)


async def test_bash_gives_both_streams_and_the_status_and_knows_its_conversation(rig):
    chat = await rig.chat(
        call("bash", command="echo $ROOST_ROLE $ROOST_CONVERSATION; basename $PWD >&2; cat; exit 3"), say("ok")
    )
    await chat.turn("go")
    assert await chat.results() == [("error", f"main {chat.id}\n{rig.folder.name}\n[Exit status 3.]")]
    assert rig.model.requests[1].results[0]["is_error"] is True


async def test_a_timeout_kills_the_command_and_all_it_started(rig):
    command = "timeout 600 sleep 4711 & echo started; wait"
    ((outcome, output),) = await rig.results(call("bash", command=command, timeout_seconds=1))
    assert (outcome, "Killed at its timeout" in output) == ("error", True)
    assert "sleep\x004711" not in await rig.sh("cat /proc/[0-9]*/cmdline 2>/dev/null || true")


async def test_long_output_keeps_its_start_and_end(rig):
    ((_, output),) = await rig.results(call("bash", command="seq 2000000"))
    assert (output[:4], output[-8:]) == ("1\n2\n", "2000000\n")
    assert "characters left out" in output
    assert len(output) < 31_000


async def test_a_program_left_running_with_an_ampersand_neither_holds_the_call_nor_dies(rig):
    chatter = "(while [ ! -e go ]; do echo waiting; sleep 0.02; done; echo last; touch survived) &"
    assert [outcome for outcome, _ in await rig.results(call("bash", command=chatter))] == ["ok"]
    await rig.sh("touch go")
    await eventually((rig.folder / "survived").exists)


async def test_output_is_shown_while_the_command_runs(rig):
    chat = await rig.chat(
        call("bash", command="echo early; until [ -e go ]; do sleep 0.02; done; echo late"), say("ok")
    )
    await chat.send("go")
    await chat.live("output", "early")
    await rig.sh("touch go")
    await chat.finish()
    assert await chat.results() == [("ok", "early\nlate\n")]
    assert (await chat.page())["live"] == []


async def test_a_background_job_can_be_waited_for_and_killed(rig):
    started = call("bash", command="until [ -e go ]; do sleep 0.02; done; echo finished", background=True)
    results = await rig.results(started, job_call("read"), call("bash", command="touch go"), job_call("wait"))
    assert [output for _, output in results[1:]] == ["[Still running.]", "", "finished\n"]
    results = await rig.results(
        call("bash", command="sleep 600", background=True), job_call("kill"), call("job", id="9")
    )
    assert results[1] == ("ok", "[Killed.]")
    assert results[2][0] == "error"


async def test_files_are_written_edited_read_and_searched(rig):
    results = await rig.results(
        call("write", path="src/a é.py", content="one\ntwo\ntwo\n"),
        call("edit", path="src/a é.py", old="two", new="2"),
        call("edit", path="src/a é.py", old="one\ntwo", new="1\n2"),
        call("read", path=f"{rig.directory}/src/a é.py", offset=2),
        call("search", pattern="^TW", ignore_case=True, glob="*.py"),
        call("search", glob="*.py"),
        call("search", pattern="absent"),
        call("read", path="missing"),
        call("search", pattern="two", glob="py"),
        call("search", pattern="src/*.py"),
    )
    assert [outcome for outcome, _ in results] == ["ok", "error", "ok", "ok", "ok", "ok", "ok", *["error"] * 3]
    assert "occurs 2 times" in results[1][1]
    assert [output for _, output in results[3:7]] == [
        "2\t2\n3\ttwo",
        "./src/a é.py:3:two\n",
        "./src/a é.py\n",
        "Nothing matches.",
    ]
    assert (rig.folder / "src/a é.py").read_text() == "1\n2\ntwo\n"


async def test_the_model_sees_images_that_it_reads_or_that_are_attached(rig):
    await rig.sh(f"echo {PNG} | base64 -d > dot.png; cp dot.png big.png; head -c 3700000 /dev/urandom >> big.png")
    chat = await rig.chat(call("read", path="big.png"), say("ok"))
    await chat.turn("look", attachments=[f"{rig.directory}/dot.png", "gone.png", "notes.pdf"])
    first, second = rig.model.requests
    assert [block["source"]["data"] for block in first.last_blocks if block["type"] == "image"] == [PNG]
    assert "[Attached: notes.pdf]" in first.last_text
    assert "gone.png does not exist" in first.last_text
    whole = base64.b64encode((rig.folder / "big.png").read_bytes()).decode()
    assert second.results[0]["content"][1]["source"]["data"] == whole
    (entry,) = [each for each in (await chat.page())["entries"] if each["event"]["type"] == "tool_finished"]
    assert entry["event"]["images"] == [{"media_type": "image/png", "data": ""}]
    assert (await rig.user.get(f"{chat.path}/events/{entry['seq']}"))["event"]["images"][0]["data"] == whole


async def test_bad_calls_are_explained_to_the_model_and_the_others_still_run(rig):
    calls = [
        tool_use("nope"),
        tool_use("bash", cmd="ls"),
        tool_use("read", path="a\0b"),
        tool_use("bash", command="\0"),
    ]
    results = await rig.results(Answer([*calls, tool_use("bash", command="echo hi")], "tool_use"))
    assert [outcome for outcome, _ in results] == ["error"] * 4 + ["ok"]
    assert "no tool named 'nope'" in results[0][1]
    assert "cmd" in results[1][1]


async def test_the_to_do_list_reaches_the_user(rig):
    items = [{"text": "one", "status": "done"}, {"text": "two", "status": "active"}]
    chat = await rig.chat(call("todo", items=items), say("ok"))
    await chat.turn("go")
    assert await chat.events("todos") == [{"type": "todos", "items": items}]


async def test_the_agent_types_into_a_terminal_and_reads_it(rig):
    def read_until_answered(request):
        return say("ok") if "\n42" in request.last_text else call("terminal_read", name="work")

    chat = await rig.chat(call("terminal_read", name="work"), call("terminal_type", name="work", text="echo $((6*7))"))
    rig.model.fallback = read_until_answered
    await chat.turn("go")
    results = await chat.results()
    assert "no terminal named 'work'" in results[0][1]
    assert "echo $((6*7))" in results[-1][1]


async def test_skills_are_listed_and_loaded_on_demand_and_instructions_are_read(rig):
    await rig.sh(
        "mkdir -p ~/skills/tea;"
        "printf -- '---\\nname: tea\\ndescription: Brews.\\n---\\nBoil first.' > ~/skills/tea/SKILL.md;"
        "echo 'Use tabs here.' > AGENTS.md; echo 'Call me Ada.' > ~/AGENTS.md"
    )
    results = await rig.results(call("skill", name="tea"), call("skill", name="pull-request"), call("skill", name="x"))
    system = rig.model.requests[0].system
    assert "- tea: Brews." in system
    assert "- pull-request: " in system
    assert "Boil first." not in system
    assert system.index("Call me Ada.") < system.index("Use tabs here.")
    assert results[0] == ("ok", "The files of this skill are in /home/user/skills/tea.\n\nBoil first.")
    assert "gh pr create" in results[1][1]
    assert results[2][0] == "error"


async def test_commands_get_a_secret_that_was_set_after_the_harness_started(rig):
    show = call("bash", command="echo ${GH_TOKEN:+set}")
    assert await rig.results(show) == [("ok", "\n")]
    await rig.user.put("/api/v1/secrets/github", {"value": "ghp_real"})
    assert await rig.results(show) == [("ok", "set\n")]


async def test_the_diff_shows_the_working_tree_and_leaves_the_index_alone(rig):
    chat = await rig.chat()
    assert "not in a git repository" in (await rig.user.refused("GET", f"{chat.path}/diff")).message
    await rig.sh(
        "git init -qb main; seq 50 > moved; echo a > changed; echo b > gone; git add .;"
        "git -c user.name=A -c user.email=a@example.com commit -qm one;"
        "git mv moved there; echo c >> changed; rm gone; echo new > 'new é'; head -c 9 /dev/zero > blob"
    )
    diff = await rig.user.get(f"{chat.path}/diff")
    assert (diff["branch"], diff["truncated"]) == ("main", False)
    assert [
        (each["path"], each["status"], each["added"], each["removed"], each["binary"]) for each in diff["files"]
    ] == [
        ("blob", "added", 0, 0, True),
        ("changed", "modified", 1, 0, False),
        ("gone", "deleted", 0, 1, False),
        ("new é", "added", 1, 0, False),
        ("there", "renamed", 0, 0, False),
    ]
    assert diff["files"][3]["patch"].endswith("+new\n")
    assert "?? blob" in await rig.sh("git status --short")
