"""Settings that several devices change at once, and the server's own policy and budget."""

import asyncio
import os
import pty
from subprocess import PIPE

import pytest

from roost_server.conversations.approvals import Decision
from roost_vm.errors import ForbiddenError
from tests.support.clients.api import next_message
from tests.support.common.waiting import eventually

POLICY = "/api/v1/egress/policy"
SERVER_POLICY = "/api/v1/admin/policy"
BUDGET = "/api/v1/admin/budget"
SECRET = {"value": "first", "hosts": ["api.test"]}


@pytest.fixture
async def admin(server):
    return await server.user("root", admin=True)


@pytest.fixture
async def server_settings(upstreams):
    await upstreams.serve(_unused, "a.test", "b.test")
    return upstreams.settings


async def _unused(request):
    raise AssertionError("These tests only connect.")


async def reaches(server, user, host):
    try:
        (await server.parts.egress.egress.dial(user.id, host, 443)).close()
    except ForbiddenError:
        return False
    return True


@pytest.mark.slow
async def test_eight_denials_at_once_all_hold(server, ada):
    hosts = [f"{number}.test" for number in range(8)]
    results = await asyncio.gather(*(server.cli("egress", "deny", host, user=ada) for host in hosts))
    assert [result.returncode for result in results] == [0] * 8
    assert sorted((await ada.get(POLICY))["user"]["deny"]) == hosts


async def test_changes_to_a_policy_all_hold_and_a_bad_one_changes_nothing(ada, admin):
    hosts = [f"{number}.test" for number in range(8)]
    places = [(ada, POLICY, "user"), (admin, SERVER_POLICY, "policy")]
    for user, path, field in [*places, (admin, f"/api/v1/admin/users/{ada.id}/policy", "server")]:
        await asyncio.gather(*(user.patch(path, {"allow": {"add": [f"{field}.{host}"]}}) for host in hosts))
        await user.refused("PATCH", path, {"mode": "ask", "deny": {"add": ["https://a.test"]}})
        too_many = await user.refused("PATCH", path, {"allow": {"add": [f"n{each}.test" for each in range(1000)]}})
        assert "limit of 1000" in too_many.message
        policy = (await user.patch(path, {"allow": {"remove": [f"{field}.0.TEST"]}}))[field]
        assert sorted(host for host in policy["allow"] if field in host) == [f"{field}.{host}" for host in hosts[1:]]
        assert (policy["mode"], policy["deny"]) == ("open", [])


async def test_a_value_saved_whole_from_a_version_that_has_gone_is_refused(ada, admin):
    hers = f"/api/v1/admin/users/{ada.id}"
    for user, path, first, second in [
        (ada, POLICY, {"allow": ["a.test"]}, {"mode": "ask"}),
        (admin, f"{hers}/policy", {"deny": ["a.test"]}, {"mode": "ask"}),
        (admin, f"{hers}/budget", {"tokens": 1}, {"tokens": 2}),
        (admin, BUDGET, {"tokens": 3}, {"tokens": 4}),
        (ada, "/api/v1/git-identity", {"name": "Ada"}, {"email": "ada@example.com"}),
    ]:
        seen = {"version": (await user.get(path)).get("version", "none")}
        results = await asyncio.gather(*(user.put(path, new | seen) for new in (first, second)), return_exceptions=True)
        assert sorted(getattr(result, "status", 200) for result in results) == [200, 409], path
        now = await user.get(path)
        assert now in results
        if path.startswith(hers):
            assert (await user.refused("DELETE", path, params=seen)).status == 409
            await user.delete(path, params={"version": now["version"]})
        await user.put(path, second)


async def test_a_secret_or_key_is_replaced_or_removed_only_as_it_was_seen(ada, admin):
    for user, path in [(ada, "/api/v1/secrets/npm"), (admin, "/api/v1/admin/secrets/npm")]:
        first = await user.put(path, SECRET | {"version": ""})
        taken = await user.refused("PUT", path, SECRET | {"hosts": ["other.test"], "version": ""})
        assert (taken.status, "already" in taken.message) == (409, True)
        seen = {"version": first["version"]}
        second = await user.put(path, SECRET | seen)
        assert (await user.refused("PUT", path, SECRET | seen)).status == 409
        assert (await user.refused("DELETE", path, params=seen)).status == 409
        assert second in await user.get("/api/v1/secrets")

    key = {"key": "sk-first", "check": False}
    for user, path, field in [(ada, "model-key", "own_version"), (admin, "admin/model-key", "server_version")]:
        seen = {"version": (await user.put(f"/api/v1/{path}", key | {"version": ""}))[field]}
        assert (await user.refused("PUT", f"/api/v1/{path}", key | {"version": ""})).status == 409
        now = await user.put(f"/api/v1/{path}", key | seen)
        assert (await user.refused("DELETE", f"/api/v1/{path}", params=seen)).status == 409
        assert (await user.delete(f"/api/v1/{path}", params={"version": now[field]}))[field] == ""


async def test_a_shared_secret_behind_ones_own_is_listed(ada, admin):
    await admin.put("/api/v1/admin/secrets/npm", SECRET)
    await ada.put("/api/v1/secrets/npm", SECRET)
    listed = await ada.get("/api/v1/secrets")
    assert [(each["shared"], each.get("overridden")) for each in listed] == [(False, False), (True, True)]


@pytest.mark.e2e
async def test_the_command_asks_before_it_replaces_a_secret_and_tells_a_script(server, ada):
    before = await ada.put("/api/v1/secrets/npm", SECRET)
    command = ("secret", "set", "npm", "--host", "other.test")
    keyboard, terminal = pty.openpty()
    try:
        process = await asyncio.create_subprocess_exec(
            *server.command, *command, env=server.environment(ada), stdin=terminal, stderr=PIPE, start_new_session=True
        )
        os.write(keyboard, b"n\n")
        assert b"npm, for api.test" in (await process.communicate())[1]
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (process.returncode, await ada.get("/api/v1/secrets")) == (1, [before])
    piped = await server.cli(*command, input="second", user=ada)
    assert (piped.returncode, "This replaced the secret npm, for api.test" in piped.stderr) == (0, True)


@pytest.mark.parametrize(("change", "passes"), [({"mode": "open"}, True), ({"mode": "ask", "deny": ["*.test"]}, False)])
async def test_a_change_of_policy_settles_the_card_that_it_answers(server, ada, change, passes):
    await ada.put(POLICY, {"mode": "ask"})
    waiting = asyncio.create_task(reaches(server, ada, "a.test"))
    [card] = await eventually(lambda: ada.get("/api/v1/approvals"))
    await ada.put(POLICY, {"mode": "ask", "allow": ["b.test"]})
    assert await ada.get("/api/v1/approvals") == [card]

    await ada.put(POLICY, change)
    assert await ada.get("/api/v1/approvals") == []
    assert (await ada.refused("POST", f"/api/v1/approvals/{card['id']}", {"allow": False})).status == 409
    assert await waiting is passes
    assert (await ada.get(POLICY))["user"]["allow"] == []

    await ada.put(POLICY, {"mode": "ask"})
    waiting = asyncio.create_task(reaches(server, ada, "a.test"))
    [card] = await eventually(lambda: ada.get("/api/v1/approvals"))
    await ada.post(f"/api/v1/approvals/{card['id']}", {"allow": True})
    assert await waiting


async def test_deny_holds_for_its_connection_though_the_policy_opened_first(server, ada, monkeypatch):
    asked, answer = asyncio.Event(), asyncio.Future()

    async def ask(user_id, host):
        asked.set()
        return await answer

    monkeypatch.setattr(server.parts.chat.approvals, "ask", ask)
    await ada.put(POLICY, {"mode": "ask"})
    waiting = asyncio.create_task(reaches(server, ada, "a.test"))
    await asked.wait()
    await ada.put(POLICY, {"mode": "open"})
    answer.set_result(Decision("denied"))
    assert not await waiting


async def test_the_servers_policy_settles_cards_also_those_from_before_a_restart(server, ada, admin):
    await server.restart(egress_policy="ask", egress_ask_seconds=0)
    assert [await reaches(server, ada, host) for host in ("a.test", "b.test")] == [False, False]

    async def cards():
        return [card["subject"] for card in await ada.get("/api/v1/approvals")]

    async def only(*hosts):
        return await cards() == list(hosts)

    await eventually(lambda: only("a.test", "b.test"))
    await server.restart(egress_allow="a.test")
    await eventually(lambda: only("b.test"))
    await admin.patch(SERVER_POLICY, {"deny": {"add": ["b.test"]}})
    assert await cards() == []


async def test_an_admin_adds_to_the_settings_while_the_server_runs_and_cannot_undo_them(server, ada, admin):
    assert await reaches(server, ada, "a.test")
    await admin.patch(SERVER_POLICY, {"mode": "allowlist", "allow": {"add": ["b.test"]}})
    await admin.put(BUDGET, {"tokens": 500})
    assert [await reaches(server, ada, host) for host in ("a.test", "b.test")] == [False, True]
    assert (await ada.get("/api/v1/usage"))["budget_tokens"] == 500

    await server.restart(egress_policy="ask", egress_allow="a.test", egress_deny="c.test", budget_tokens=100)
    joined = {"mode": "allowlist", "allow": ["a.test", "b.test"], "deny": ["c.test"]}
    assert ((await ada.get(POLICY))["server"], (await ada.get("/api/v1/usage"))["budget_tokens"]) == (joined, 100)
    for method, path, body in [
        ("PATCH", SERVER_POLICY, {"mode": "open"}),
        ("PATCH", SERVER_POLICY, {"deny": {"remove": ["c.test"]}}),
        ("PATCH", SERVER_POLICY, {"allow": {"remove": ["a.test"]}}),
        ("PUT", BUDGET, {"tokens": 101}),
        ("PUT", BUDGET, {"tokens": None}),
    ]:
        refused = await admin.refused(method, path, body)
        assert (refused.status, "operator" in refused.message) == (409, True)
    assert (await admin.patch(SERVER_POLICY, {"mode": "ask"}))["policy"] == joined | {"mode": "ask"}
    assert (await admin.put(BUDGET, {"tokens": 50}))["tokens"] == 50
    actions = [entry["action"] for entry in await admin.get("/api/v1/admin/audit")]
    assert (actions.count("policy.set"), actions.count("budget.set")) == (2, 2)


@pytest.mark.e2e
async def test_the_commands_for_the_servers_policy_and_budget(server, ada, admin):
    await server.restart(egress_allow="a.test")
    denied = await server.cli("egress", "deny", "a.test", "--server", user=admin)
    assert denied.stdout == "server: open\n  allow a.test\n  deny  a.test\n", denied.stderr
    assert not await reaches(server, ada, "a.test")
    assert "1,000 tokens" in (await server.cli("egress", "default-budget", "1,000", user=admin)).stdout
    assert (await ada.get("/api/v1/usage"))["budget_tokens"] == 1000


async def test_the_feed_tells_of_a_host_that_was_approved(server, ada):
    async with ada.feed() as feed:
        await server.parts.egress.gate.allow(ada.id, "a.test")
        await next_message(feed, "changed", lambda message: "/api/v1/egress" in message["paths"])
