"""Running a schedule now, its last result, and its repository."""

import time

import pytest

from tests.support.clients.chat import Chat
from tests.support.stand_ins.acp_agent import ScriptedAgent
from tests.support.stand_ins.model import call, say

SCHEDULES = "/api/v1/schedules"
DAILY = {"when": "every day at 8", "text": "news"}

pytestmark = pytest.mark.e2e


async def last(user):
    (schedule,) = await user.get(SCHEDULES)
    return (result := schedule["last_result"]) and (result["state"], result["summary"])


async def run_now(user, schedule):
    return Chat(user, (await user.post(f"{SCHEDULES}/{schedule['id']}/run"))["conversation_id"])


async def test_a_paused_schedule_runs_now_and_shows_the_result_of_its_own_turn(server, ada, model):
    model.script(call("ask", question="Which?"), say("All is well."), say("Something else."), say("Second."))
    schedule = await ada.post(SCHEDULES, DAILY)
    path = f"{SCHEDULES}/{schedule['id']}"
    await ada.patch(path, {"paused": True})
    assert await last(ada) is None
    assert (await (await server.user("bob")).refused("POST", f"{path}/run")).status == 404
    chat = await run_now(ada, schedule)
    await chat.approval()
    assert await last(ada) == ("waiting", "")
    assert "has not ended" in (await ada.refused("POST", f"{path}/run")).message
    await chat.decide(answer="This")
    await chat.finish()
    await chat.turn("by the way")
    assert await last(ada) == ("done", "All is well.")
    assert (await ada.get(SCHEDULES))[0]["paused"]

    await ada.patch(path, {"paused": False})
    await server.parts.agent.schedules.send_due(time.time() + 2 * 86400)
    await chat.finish()
    assert await last(ada) == ("done", "Second.")
    await ada.delete(chat.path)
    assert await last(ada) is None


async def test_a_message_that_was_not_sent_is_the_last_result(server, ada, monkeypatch):
    await ada.post(SCHEDULES, DAILY)
    monkeypatch.setattr("roost_server.conversations.turns.MAX_CONVERSATIONS", 0)
    await server.parts.agent.schedules.send_due(time.time() + 2 * 86400)
    assert await last(ada) == ("not_sent", "The limit of 0 conversations is reached. Delete some.")


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["own", "brought"])
async def test_its_clone_is_brought_up_to_date_but_never_over_work(agent, start_server, upstreams, forge, model):
    forge.create("ada/app", {"README": "hello"})
    server = await start_server(inference_url=model.url, anthropic_api_key=model.key, **upstreams.settings)
    ada = await server.user()
    model.fallback = say("ok")
    name = (await ScriptedAgent.add(ada)).name if agent == "brought" else None
    script = '[[["say", "ok"]], [["say", "ok"]], [["say", "ok"]]]'
    schedule = await ada.post(SCHEDULES, DAILY | {"agent": name})
    wanted = {"repository": {"url": "ada/app.git", "setup": f"echo '{script}' > script.json"}}
    await ada.patch(f"{SCHEDULES}/{schedule['id']}", wanted)
    await (chat := await run_now(ada, schedule)).finish()
    assert (await last(ada))[0] == "failed"
    assert "could not be cloned" in (await last(ada))[1]
    await ada.put("/api/v1/secrets/github", {"value": forge.token})

    async def run_after(commit, command):
        identity = ("-c", "user.name=F", "-c", "user.email=f@example.com")
        made = forge.git("ada/app", *identity, "commit-tree", "-p", "main", "-m", commit, "main^{tree}")
        forge.git("ada/app", "update-ref", "refs/heads/main", made.strip())
        await (await run_now(ada, schedule)).finish()
        assert await last(ada) == ("done", "ok")
        script = f"cd {(await chat.info())['directory']}; git log -1 --format=%s; cat README; {command}"
        return (await server.cli("exec", "--", "sh", "-c", script, user=ada)).stdout

    assert await run_after("One", "git switch -qc side") == "One\nhello"
    assert await run_after("Two", "echo mine > README") == "Two\nhello"
    assert await run_after("Three", "") == "Two\nmine\n"
    assert "NOT be brought up to date" in (await chat.events("prepared"))[-1]["output"]
    assert len(await chat.events("message")) == 3


@pytest.mark.slow
async def test_the_commands(server, ada, model):
    async def cli(*arguments):
        result = await server.cli("schedule", *arguments, user=ada)
        return result.stdout + result.stderr

    model.script(say("All is well."))
    added = await cli("add", "--repo", "ada/app", "--branch", "dev", "every day at 8", "news")
    assert "\n    in https://github.com/ada/app dev\n" in added
    name = added.split()[0]
    assert "github" not in await cli("set", name, "--no-repo", "--text", "weather")
    assert "(paused)" in await cli("pause", name)
    assert await cli("run", name) == "All is well.\n"
    assert (resumed := await cli("resume", name)).count("08:00") >= 3
    assert "last run done" in resumed
    assert resumed.endswith("): All is well.\n")
    assert "owner/name" in await cli("set", name, "--repo", "not a repository")
    both = DAILY | {"repository": {"url": "ada/app"}, "conversation_id": "cli"}
    assert "conversation of its own" in (await ada.refused("POST", SCHEDULES, both)).message
