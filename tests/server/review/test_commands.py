"""From a change to a pull request with the CLI, through a real machine."""

import pytest

from tests.support.clients.chat import Chat
from tests.support.clients.egress import Inside

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

PULLS = "/api/v1/pull-requests"


async def test_discard_commit_push_and_open_one_on_a_real_gitea(gitea, upstreams, start_server):
    address = await gitea.create("app", {"a": "a\n", "b": "b\n"})
    server = await start_server(**upstreams.settings)
    ada = await server.user()
    inside, chat = Inside(server, ada), await Chat.start(ada, directory="~/app")
    secret = {"value": gitea.token, "kind": "git", "hosts": ["forge.test"]}

    async def roost(command, *arguments, status=0):
        done = await server.cli("conversation", command, chat.id[:8], *arguments, user=ada)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    await ada.put("/api/v1/secrets/forge", secret)
    await ada.put("/api/v1/git-identity", {"name": "Ada", "email": "ada@example.com"})
    await inside.sh(f"git clone -q {address}; cd app; echo 1 >> a; echo 2 >> b; mkdir junk; echo x > junk/x")
    assert "junk/x" in (unasked := await roost("discard", "junk", status=1))
    assert "Add --yes" in unasked
    assert "Nothing is listed as changed at c" in await roost("discard", "b", "c", "--yes", status=1)
    await roost("discard", "junk", "./b", "--yes")
    assert "to mend/it#1." in await roost("commit", "-m", "Mend a\n\nIt was short.", "--branch", "mend/it#1", "--yes")
    assert "Push it first" in await roost("pull-request", "--yes", status=1)
    await ada.delete("/api/v1/secrets/forge")
    assert "needs a token" in await roost("push", "--yes", status=1)
    await ada.put("/api/v1/secrets/forge", secret)
    assert "Mend a" in await roost("push", "--yes")
    assert "did not find that" in await roost("pull-request", "--base", "nowhere", "--yes", status=1)
    assert await roost("pull-request", "--draft", "--yes") == f"{address}/pulls/1\n"

    pull = await gitea.api.get("/repos/ada/app/pulls/1")
    assert (pull["body"], pull["draft"], pull["head"]["ref"]) == ("It was short.", True, "mend/it#1")
    assert [each["filename"] for each in await gitea.api.get("/repos/ada/app/pulls/1/files")] == ["a"]
    for state, status in (("pending", 8), ("failure", 1), ("success", 0)):
        await gitea.report("app", pull["head"]["sha"], "tests", state, target_url="/ada/app/actions/runs/1")
        assert f"{address}/actions/runs/1" in await roost("checks", status=status)
    assert gitea.token not in await inside.sh("env; cat /run/roost/*.sh; git -C app config --list")


async def test_gitea_s_forks_renames_and_deleted_branches(gitea, upstreams, start_server):
    address = await gitea.create("app", {"a": "a\n"})
    await gitea.api.post("/orgs", {"username": "team"})
    await gitea.api.post("/repos/ada/app/forks", {"organization": "team"})
    await gitea.api.post("/repos/ada/app/branches", {"new_branch_name": "mend"})
    await gitea.write("app", "mend", {"b": "b\n"})
    await gitea.api.patch("/repos/ada/app", {"name": "renamed"})
    ada = await (await start_server(**upstreams.settings)).user()
    await ada.put("/api/v1/secrets/forge", {"value": gitea.token, "kind": "git", "hosts": ["forge.test"]})
    own = {"remote": address, "branch": "mend"}
    fork = own | {"upstream": "https://forge.test/team/app"}

    for where, link in ((own, "ada/renamed/pulls/1"), (fork, "team/app/pulls/1")):
        await ada.post(PULLS, where | {"title": "Mend"})
        assert (await ada.get(PULLS, params=where))["pull_request"]["url"] == f"https://forge.test/{link}"
    await gitea.api.patch("/repos/ada/renamed/pulls/1", {"state": "closed"})
    await gitea.api.delete("/repos/ada/renamed/branches/mend")
    assert (await ada.get(PULLS, params=own))["pull_request"]["state"] == "closed"
