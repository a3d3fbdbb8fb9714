"""Conversations in forks of their own, on real sandboxes."""

import asyncio
import re

import pytest

from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e
FORKS = "/api/v1/forks"
START = "git init -qb main app; cd app; seq 9 > f; git add f; git -c user.name=a -c user.email=a@a.test commit -qm a"


@pytest.fixture
def server_settings(model):
    return model_settings(model)


@pytest.fixture
async def main(server, ada):
    machine = await server.parts.machines.of(ada.id)
    await sh(machine, START)
    return machine


async def start(server, ada, **options):
    made = await ada.post(FORKS, options)
    return Chat(ada, made["id"]), await server.parts.machines.of(ada.id, made["machine_id"])


async def names(user):
    return [each["name"] for each in await user.get("/api/v1/machines")]


async def test_a_merge_takes_what_was_seen_and_a_drop_names_what_it_would_lose(server, ada, main):
    await ada.patch("/api/v1/agent", {"mode": "edits"})
    (chat, kept), (_, same) = await asyncio.gather(*(start(server, ada, id="one", mode="auto") for _ in range(2)))
    assert kept is same
    _, dropped = await start(server, ada)
    assert (await ada.get(f"{FORKS}/{kept.id}")) | {"version": ""} == {
        "changes": [],
        "change_count": 0,
        "commits": 0,
        "left_out": [],
        "version": "",
    }
    await sh(kept, "sed -i s/1/one/ app/f")
    await sh(dropped, "sed -i s/1/uno/ app/f")
    await sh(main, "sed -i s/9/nine/ app/f")
    seen = await ada.get(f"{FORKS}/{kept.id}")
    await sh(kept, "head -c 3000000 /dev/urandom > later")
    late = await ada.refused("POST", f"{FORKS}/{kept.id}/merge", {"version": seen["version"]})
    assert (late.status, "since you looked" in str(late)) == (409, True)
    assert await sh(main, "ls; grep [a-z] app/f") == "app\nnine\n"

    digest = await sh(kept, "cksum later")
    assert (await ada.post(f"{FORKS}/{kept.id}/merge", {}))["merged"]
    assert await sh(main, "grep [a-z] app/f; cksum later") == f"one\nnine\n{digest}"
    assert [(await chat.info())[field] for field in ("machine_id", "mode")] == [None, "edits"]
    assert await ada.post(f"{FORKS}/{dropped.id}/merge", {}) == {"merged": False, "conflicts": ["app/f"], "notes": []}
    refusal = await ada.refused("DELETE", f"/api/v1/machines/{dropped.id}")
    assert (refusal.status, "changes to app/f." in str(refusal)) == (409, True)
    await ada.delete(f"/api/v1/machines/{dropped.id}?discard_work=true")
    assert await names(ada) == ["main"]


@pytest.mark.slow
async def test_five_agents_try_five_things_at_once(server, ada, main, model):
    def respond(request):
        last = str(request.body["messages"][-1]["content"])
        idea = re.search(r"idea (\d)", last)
        return (
            call("bash", command=f"echo {idea[1]} >> app/f; until [ -e go ]; do sleep .2; done")
            if idea
            else say("Done.")
        )

    model.fallback = respond
    trials = await asyncio.gather(*(start(server, ada) for _ in range(5)))
    for number, (chat, _) in enumerate(trials):
        await chat.send(f"Try idea {number}")
    for number, (_, fork) in enumerate(trials):

        async def has_begun(fork=fork, number=number):
            return await sh(fork, "tail -n +10 app/f") == f"{number}\n"

        await eventually(has_begun, 200)
    assert "at work" in str(await ada.refused("POST", f"{FORKS}/{trials[3][1].id}/merge", {}))
    for chat, fork in trials:
        await sh(fork, "touch go")
        assert (await chat.finish())["outcome"] == "done"
    assert await sh(main, "tail -n +10 app/f") == ""

    async def all_are_remembered():
        return await sh(main, "ls /memory/comms/chat | wc -l") == "5\n"

    await eventually(all_are_remembered, 100)
    await ada.post(f"{FORKS}/{trials[3][1].id}/merge", {})
    for _, fork in (*trials[:3], trials[4]):
        await ada.delete(f"/api/v1/machines/{fork.id}?discard_work=true")
    assert await sh(main, "tail -n +10 app/f") == "3\n"
    await trials[3][0].turn("Now idea 7")
    assert await sh(main, "tail -n +10 app/f") == "3\n7\n"
    await trials[0][0].send("Are you there?")
    assert "was removed" in (await trials[0][0].finish())["detail"]


@pytest.mark.slow
async def test_a_fork_stays_when_its_conversation_goes_or_its_work_is_unknown(server, ada, main):
    assert (await ada.refused("POST", FORKS, {"agent": "nobody"})).status == 404
    await Chat.start(ada, id="plain")
    assert (await ada.refused("POST", FORKS, {"id": "plain"})).status == 409
    assert await names(ada) == ["main"]

    chat, fork = await start(server, ada)
    await sh(fork, "echo work > file; rm -r .local/state/roost/forks")
    await fork.restart()
    await ada.delete(chat.path)
    await eventually(lambda: "this fork is kept" in (fork.notice or ""))
    assert "may have work" in str(await ada.refused("DELETE", f"/api/v1/machines/{fork.id}"))
    assert "no record" in str(await ada.refused("POST", f"{FORKS}/{fork.id}/merge", {}))
    assert await sh(fork, "cat file") == "work\n"


@pytest.mark.slow
async def test_the_commands(server, ada, main, model):
    model.script(call("bash", command="sed -i s/1/one/ f; echo x > ~/.tool"), say("Done."))
    sent = await server.cli("send", "--fork", "--cwd", "app", "go", user=ada)
    (name,) = re.findall(r"roost machine merge (\S+)", sent.stderr)
    assert (await server.cli("machine", "changes", name, user=ada)).stdout == "changed   ~/app/f\nleft out  ~/.tool\n"
    refused = await server.cli("machine", "remove", name, "--yes", user=ada)
    assert "changes to app/f, .tool. Add --discard-work" in refused.stderr
    await sh(main, "sed -i s/1/uno/ app/f")
    assert "--keep-both" in (await server.cli("machine", "merge", name, "--yes", user=ada)).stderr
    merged = await server.cli("machine", "merge", name, "--yes", "--keep-both", user=ada)
    assert merged.stdout.endswith(f"conflict  ~/app/f\nMerged and removed {name}.\n")
    assert await sh(main, "grep -c -e uno -e one app/f") == "2\n"
