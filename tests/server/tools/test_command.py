"""The `tools` command in a machine: help, roles, errors, the log, and operators' namespaces."""

import json
import time

import pytest

from roost_server.tools.calls import log as call_log
from roost_server.tools.plugins import installed_namespaces
from roost_vm.errors import RoostError
from tests.support.clients.tools import Bridge

pytestmark = pytest.mark.e2e

PLUGIN = '''
from roost_server.tools.actions import Options, action

class Shout(Options):
    path: str

class Voice:
    """Speech."""

    @action()
    async def shout(self, context, options: Shout):
        return await context.write_file("loud/" + options.path, (await context.read_file(options.path)).upper())
'''


async def test_help_and_the_host_agree_on_what_a_role_may_do(bridge, shop):
    main, task = (await bridge.tools("--help")).out, (await bridge.tools("--help", role="task")).out
    assert "shop: A shop for tests.\n      executable: buy*, stall, fail\n      delegated: restock\n" in main
    assert "executable: restock, fail\n      delegated: buy*\n      unavailable: stall\n" in task
    for name in ("account", "agent-message", "mail", "notify", "schedule", "web"):
        assert f"\n  {name}: " in main
    manual = (await bridge.tools("help", "shop.buy")).out
    assert manual.startswith("tools shop buy --item TEXT [--count N]\n\nOrder something.")
    assert "How many. Default: 1." in manual
    assert (await bridge.tools("shop", "buy", "--help")).out == manual

    refused = await bridge.refused("shop", "buy", "--item", "tea", role="task")
    assert (refused.status, refused.code) == (1, "forbidden")
    assert "delegated: a task agent does not run it. Ask the main agent" in refused.message
    assert "Start a task agent" in (await bridge.refused("shop", "restock")).message
    assert "unavailable to a task agent" in (await bridge.refused("shop", "stall", role="task")).message
    assert "ROOST_ROLE" in (await bridge.refused("shop", "stall", role="boss")).message
    assert not shop.orders


async def test_failures_are_explained_and_logged(server, bridge, shop, caplog):
    assert "Did you mean shop?" in (await bridge.refused("shp", "buy")).message
    wrong = await bridge.refused("shop", "buy", "--item", "tea", "--count", 0)
    assert (wrong.status, wrong.message) == (2, "--count: Expected `int` >= 1. See `tools help shop buy`.")
    assert "not UTF-8" in (await bridge.refused("shop", "buy", "--item", "-", stdin=b"\xe9")).message
    assert "1 MiB" in (await bridge.refused("shop", "buy", "--item", "-", stdin=b"x" * (2**20 + 1))).message
    assert "ran out of time" in (await bridge.refused("shop", "stall")).message
    assert "failed with KeyError" in (await bridge.refused("shop", "fail")).message
    assert "in fail" in caplog.text
    assert "a-secret" not in caplog.text
    caplog.clear()

    log = await bridge.log()
    states = [("shop fail", "failed"), ("shop stall", "failed"), ("shop buy", "refused"), ("shp buy", "refused")]
    assert [(entry["action"], entry["state"]) for entry in log] == states
    assert await bridge.user.get(f"/api/v1/tools/calls?before={log[1]['id']}") == log[2:]
    assert await (await server.user("bob")).get("/api/v1/tools/calls") == []


async def test_the_log_is_bounded_by_count_and_by_age(server, bridge, monkeypatch):
    monkeypatch.setattr(call_log, "MAX_ENTRIES", 2)
    monkeypatch.setattr(call_log, "KEPT_RESULTS", 1)
    await bridge.sh("for _ in 1 2 3 4; do tools account show; done")
    newest, _, oldest = await bridge.log()
    assert (await bridge.call("async", "wait", newest["id"]))["name"] == "ada"
    assert "no longer kept" in (await bridge.refused("async", "wait", oldest["id"])).message
    await server.parts.tools.call_log.prune(time.time() + 29 * 86400)
    assert len(await bridge.log()) == 3
    await server.parts.tools.call_log.prune(time.time() + 31 * 86400)
    assert await bridge.log() == []


async def test_a_mask_covers_errors_and_the_log(server, bridge):
    async def mask(user_id):
        return lambda text: text.replace("hunter2", "[hidden]")

    server.parts.tools.masks.add(mask)
    refused = await bridge.refused("web", "read", "--url", "ftp://hunter2")
    assert "ftp://[hidden]" in refused.message
    assert "hunter2" not in json.dumps(await bridge.log())


async def test_an_entry_point_is_a_namespace(start_server, tmp_path, monkeypatch):
    (tmp_path / "operators_voice.py").write_text(PLUGIN)
    (package := tmp_path / "operators_voice-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: operators-voice\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[roost.tools]\nvoice = operators_voice:Voice\n")
    monkeypatch.syspath_prepend(tmp_path)
    server = await start_server()
    bridge = Bridge(server, await server.user())
    printed = await bridge.sh("mkdir in; cd in; echo hey > a.txt; tools voice shout --path a.txt; cat loud/a.txt")
    assert printed == '"/home/user/in/loud/a.txt"\nHEY\n'

    (package / "entry_points.txt").write_text("[roost.tools]\nvoice = operators_voice:Nothing\n")
    with pytest.raises(RoostError, match="Cannot load the namespace voice"):
        installed_namespaces()
