"""Services in a real machine: they come back, end whole and gently, and are waited for."""

import asyncio
import json

import pytest

from tests.support.clients.access import Tab
from tests.support.clients.api import next_message
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e
SERVICES = "/api/v1/services"
# While `gate` is closed it waits before it listens, as a slow server does.
SITE = "echo $$ > pid; echo run >> runs; while [ -e gate ]; do sleep 0.05; done; exec python3 -m http.server 8123"


async def add(user, name, command, **more):
    return await user.post(SERVICES, {"name": name, "command": command, **more})


async def until(user, name, **wanted):
    async def matches():
        (view,) = (each for each in await user.get(SERVICES) if each["name"] == name)
        return wanted.items() <= view.items() and view

    return await eventually(matches)


async def log_of(user, name, **query):
    return (await user.get(f"{SERVICES}/{name}/log", params=query))["text"]


async def test_it_comes_back_after_a_crash_and_a_boot_and_a_visit_waits_for_it(server, ada, box):
    await box.sh("mkdir site; echo hello > site/index.html")
    assert (await add(ada, "web", SITE, cwd="~/site"))["state"] == "running"
    await until(ada, "web", ports=[8123])
    tab = await Tab.open(ada, 8123)
    assert await (await Tab.open(ada, 8124)).status() == 502

    # Until it has gone, its port still accepts a connection, and then resets it.
    await box.sh("pid=$(cat site/pid); kill -9 $pid; while [ -e /proc/$pid ]; do sleep 0.01; done")
    assert await tab.status() == 200
    await until(ada, "web", state="running", restarts=1, exit_status=137)

    await box.sh("touch site/gate")
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await server.restart()
    await until(ada, "web", state="off", ports=[8123])
    visit = asyncio.create_task(tab.status())
    await until(ada, "web", state="running", ports=[])
    assert not visit.done()
    await ada.delete("/api/v1/files", params={"path": "site/gate"})
    assert await visit == 200
    assert (box.home / "site/runs").read_text() == "run\n" * 3
    assert (await log_of(ada, "web")).count("Serving HTTP") >= 2
    assert "ended with status 137" in await log_of(ada, "web")


@pytest.mark.slow
@pytest.mark.parametrize("keep_sandboxes", [True, False])
async def test_under_keep_awake_it_is_back_after_a_server_restart_with_no_visit(start_server, keep_sandboxes):
    server = await start_server(keep_sandboxes=keep_sandboxes)
    ada = await server.user()
    await add(ada, "web", "exec python3 -m http.server 8123")
    await ada.patch("/api/v1/machine", {"keep_awake": True})
    await server.restart()
    await until(ada, "web", state="running", ports=[8123])
    assert (await log_of(ada, "web")).count("] started") == (1 if keep_sandboxes else 2)


async def test_one_that_cannot_start_is_refused_and_nothing_is_lost(ada, box):
    await add(ada, "kept", ["sleep", "1d"])
    await box.sh("touch plain")
    for change, status, words in [
        ({"command": ["no-such-program"]}, 400, "no-such-program: no such command"),
        ({"command": ["./plain"]}, 400, "Permission denied"),
        ({"cwd": "nowhere"}, 400, "/home/user/nowhere: no such command or folder"),
        ({"command": r"printf '\e[31mport in use\e[0m'; exit 3"}, 400, "status 3. It printed:\nport in use"),
        ({"command": "setsid sleep 2d &"}, 400, "must stay in the foreground"),
        ({"name": "kept"}, 409, "already a service named kept"),
        ({"name": "../x"}, 400, "name has at most 40"),
        ({"command": []}, 400, "cannot be empty"),
        ({"command": ["a\0b"]}, 400, "NUL"),
        ({"command": "x" * 20_000}, 413, "16 KiB"),
    ]:
        error = await ada.refused("POST", SERVICES, {"name": "new", "command": ["sleep", "2d"]} | change)
        assert (error.status, words in error.message) == (status, True), error.message
    assert [(each["command"], each["state"], each["restarts"]) for each in await ada.get(SERVICES)] == [
        ("sleep 1d", "running", 0)
    ]
    assert await box.sh("ls .local/state/roost/services; pgrep -fx 'sleep 2d' || true") == "kept.log\n"
    assert "It has: kept" in (await ada.refused("POST", f"{SERVICES}/new/restart")).message


TREE = """
(setsid sleep 3d &)
sleep 4d & worker=$!
trap 'sleep 0.3; kill -0 $worker && echo "saved with its worker alive"; exit' TERM
echo "nvm is $FROM_PROFILE"
wait
"""


@pytest.mark.slow
async def test_stopping_asks_the_leader_first_ends_the_whole_tree_and_lasts(ada, box):
    await box.sh("echo 'export FROM_PROFILE=loaded' >> .profile")
    await add(ada, "db", TREE)
    assert await box.sh("pgrep -cfx 'sleep [34]d'") == "2\n"
    assert (await ada.post(f"{SERVICES}/db/stop"))["state"] == "stopped"
    assert await box.sh("pgrep -fx 'sleep [34]d' || true") == ""
    assert "nvm is loaded\nsaved with its worker alive\n" in await log_of(ada, "db")

    await ada.post("/api/v1/machine/restart")
    await until(ada, "db", state="stopped")
    await ada.post(f"{SERVICES}/db/start")
    await ada.post(f"{SERVICES}/db/start")
    assert (await log_of(ada, "db")).count("] started") == 2

    await ada.post("/api/v1/machine/sleep")
    await ada.delete(f"{SERVICES}/db")
    assert box.machine.state == "asleep"
    await box.sh("while pgrep -fx 'sleep [34]d' || [ -e .local/state/roost/services/db.log ]; do sleep 0.05; done")


@pytest.mark.slow
async def test_the_log_is_live_plain_and_bounded(ada, box):
    await box.sh("mkfifo say")
    await add(ada, "talk", "while :; do cat say; done")
    async with ada.socket(f"{SERVICES}/talk/log/live") as socket:
        await next_message(socket, "output", lambda message: "started" in message["text"])
        await box.sh(r"printf '\033[1mcafé\033[0m\007\n' > say")
        await next_message(socket, "output", lambda message: message["text"] == "café\n")
        await box.sh("seq 700000 > say; echo last > say")
        await next_message(socket, "output", lambda message: "last" in message["text"])
        assert await log_of(ada, "talk", lines=2) == "700000\nlast\n"
        assert int(await box.sh("cat .local/state/roost/services/* | wc -c")) < 2.2 * 2**20
        await ada.post("/api/v1/machine/sleep")
        assert "sleep" in (await next_message(socket, "error"))["message"]
    async with ada.socket(f"{SERVICES}/talk/log/live") as socket:
        assert "not awake" in (await next_message(socket, "error"))["message"]


@pytest.mark.slow
async def test_an_idle_service_lets_the_machine_sleep_and_a_reset_stops_it(start_server):
    ada = await (await start_server(idle_seconds=1)).user()
    await add(ada, "ticks", "while sleep 0.3; do date; done")
    await until(ada, "ticks", state="asleep")
    await ada.post("/api/v1/machine/reset")
    await until(ada, "ticks", state="stopped")


async def test_the_agent_adds_one_with_an_approval_that_offers_no_rule(ada, bridge):
    added, approval = await bridge.approved("service", "add", "--name", "w", "--command", "echo up; sleep 1d")
    assert (added["state"], added["cwd"]) == ("running", "/home/user")
    assert "echo up; sleep 1d" in json.dumps(approval)
    assert approval["rule"] is None
    assert "up\n" in (await bridge.call("service", "logs", "--name", "w"))["log"]

    await ada.post(f"{SERVICES}/w/stop")
    refused, _ = await asyncio.gather(bridge.refused("service", "restart", "--name", "w"), bridge.decide(allow=False))
    assert "did not allow" in str(refused)
    await until(ada, "w", state="stopped")


@pytest.mark.slow
async def test_the_commands(server, ada):
    async def roost(*words):
        return await server.cli("machine", "service", *words, user=ada)

    added = await roost("add", "web", "--cwd", "/tmp", "--", "sh", "-c", "pwd; sleep 1d")
    assert added.stdout == "web is running.\n", added.stderr
    assert "sh -c 'pwd; sleep 1d'" in (await roost("list")).stdout
    assert (await roost("restart", "web")).stdout == "web is running.\n"
    assert (await roost("logs", "web")).stdout.count("/tmp\n") == 2
    failed = await roost("add", "bad", "--", "no-such-program")
    assert (failed.returncode, "no such command" in failed.stderr) == (1, True)

    argv = [*server.command, "machine", "service", "logs", "-f", "-n", "1", "web"]
    following = await asyncio.create_subprocess_exec(*argv, env=server.environment(ada), stdout=asyncio.subprocess.PIPE)
    try:
        assert await following.stdout.readline() == b"/tmp\n"
        assert (await roost("stop", "web")).stdout == "web is stopped.\n"
        assert b"ended with status 143" in await following.stdout.readline()
    finally:
        following.kill()
        await following.wait()
    await roost("remove", "web")
    assert json.loads((await roost("list", "--json")).stdout) == []


@pytest.mark.slow
async def test_one_that_ignores_sigterm_is_killed_and_so_is_one_whose_keeper_was(ada, box):
    await add(ada, "orphan", "echo $PPID > keeper; exec sleep 5d")
    before = await box.sh("pgrep -fx 'sleep 5d'; kill -9 $(cat keeper)")
    await until(ada, "orphan", state="running", restarts=1)
    (after,) = (await box.sh("pgrep -fx 'sleep 5d'")).split()
    assert after != before.strip()

    await add(ada, "deaf", "trap '' TERM; sleep 6d")
    await ada.delete(f"{SERVICES}/deaf")
    assert await box.sh("pgrep -fx 'sleep 6d' || true") == ""
