"""Pull requests and checks, against the stand-in for GitHub."""

import pytest
from aiohttp import web

from roost_server.review import pull_routes
from roost_server.review.forge_api import Hosted
from roost_vm.errors import RoostError
from tests.support.clients.api import next_message

PULLS = "/api/v1/pull-requests"


async def test_one_is_opened_once_for_the_commit_that_was_seen(forge, ada, mend):
    new = mend | {"title": "Mend", "draft": True, "commit": forge.git("ada/app", "rev-parse", "main").strip()}
    assert (await ada.get(PULLS, params=mend))["pull_request"] is None
    for change, reason in (
        ({"commit": "0" * 40}, "does not end in the commit that you saw"),
        ({"branch": "unpushed"}, "Push it first"),
        ({"branch": "main"}, "needs a branch of its own"),
        ({"branch": "../../../user"}, "not a valid branch name"),
        ({"base": "nowhere"}, "refused: base is invalid"),
        ({"title": " "}, "needs a title"),
        ({"remote": "https://github.com/ada/other"}, "hides it from your token"),
    ):
        assert reason in (await ada.refused("POST", PULLS, new | change)).message
    opened = (await ada.post(PULLS, new))["pull_request"]
    assert (opened["url"], opened["state"], opened["base"]) == ("https://github.com/ada/app/pull/1", "draft", "main")
    assert opened["url"] in (await ada.refused("POST", PULLS, new)).message
    forge.merged.add(1)
    assert (await ada.get(PULLS, params=mend))["pull_request"]["state"] == "merged"
    assert (len(forge.pulls), (await ada.get("/api/v1/machine"))["state"]) == (1, "off")


async def test_checks_come_worst_first_and_pages_hear_again_while_one_runs(forge, ada, mend, monkeypatch):
    monkeypatch.setattr(pull_routes, "LOOK_AGAIN_SECONDS", 0)
    await ada.post(PULLS, mend | {"title": "Mend"})
    forge.check_runs = [{"name": f"test {n}", "status": "completed", "conclusion": "success"} for n in range(60)]
    forge.check_runs += [{"name": "slow", "status": "completed", "conclusion": "timed_out"}]
    forge.statuses = [{"context": "deploy", "state": "pending", "target_url": "javascript:alert(1)"}]
    async with ada.feed() as feed:
        checks = (await ada.get(PULLS, params=mend))["checks"]
        await next_message(feed, "changed", lambda message: PULLS in message["paths"])
    assert [(each["name"], each["state"], each["url"]) for each in checks[:3]] == [
        ("slow", "failed", ""),
        ("deploy", "running", ""),
        ("test 0", "passed", ""),
    ]
    assert len(checks) == 62
    forge.check_runs = None
    view = await ada.get(PULLS, params=mend)
    assert (len(view["checks"]), "not accessible" in view["checks_problem"]) == (1, True)


async def test_a_fork_s_pull_request_goes_upstream(forge, ada, mend):
    forge.create("team/app", {"a": "a\n"})
    fork = mend | {"upstream": "https://github.com/team/app"}
    await ada.post(PULLS, fork | {"title": "Mend"})
    assert (forge.pulls[0]["repository"], forge.pulls[0]["head"]) == ("team/app", "ada:mend/it")
    assert (await ada.get(PULLS, params=fork))["pull_request"]["url"] == "https://github.com/team/app/pull/1"


async def test_a_token_goes_only_to_its_own_hosts_and_for_its_own_user(forge, upstreams, server, ada, mend):
    heard = []

    async def other(request):
        heard.append((request.host, request.headers.get("Authorization")))
        if request.host == "moved.test":
            raise web.HTTPMovedPermanently("https://other.test/")
        return web.Response(text="<html>")

    await upstreams.serve(other, "other.test", "moved.test")
    await server.restart(**upstreams.settings)
    await ada.put("/api/v1/secrets/moved", {"value": "moved-token", "kind": "git", "hosts": ["moved.test"]})

    async def refusal(user, remote):
        return await user.refused("GET", PULLS, params=mend | {"remote": remote})

    assert "need a token for other.test" in (await refusal(ada, "https://other.test/ada/app")).message
    assert "GitHub, Forgejo and Gitea" in (await refusal(ada, "https://moved.test/ada/app")).message
    assert heard == [("moved.test", "Bearer moved-token"), ("other.test", None)]
    assert "need a GitHub token" in (await refusal(await server.user("eve"), mend["remote"])).message
    await ada.put("/api/v1/secrets/github", {"value": "expired"})
    expired = await refusal(ada, mend["remote"])
    assert (expired.status, "refused your token" in expired.message) == (403, True)  # A 401 would unpair the app.
    await ada.put("/api/v1/egress/policy", {"deny": ["api.github.com"]})
    assert "api.github.com" in (await refusal(ada, mend["remote"])).message


def test_a_remote_is_read_however_git_spells_it():
    for address in (
        "https://Forge.test/ada/app.git/",
        "git@forge.test:ada/app",
        "ssh://git@forge.test:2222/ada/app.git",
    ):
        assert Hosted.at(address) == Hosted("forge.test", "", "ada", "app")
    assert Hosted.at("https://example.test/git/ada/app").prefix == "/git"
    for address in ("/srv/app.git", "../app", "ada/app", "https://forge.test:3000/a/b", "https://forge.test/a/../../b"):
        with pytest.raises(RoostError, match="not a repository at a forge"):
            Hosted.at(address)
