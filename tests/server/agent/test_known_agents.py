"""Installing a known agent, and what it is started with. The row is made up, and its program is the scripted agent."""

import dataclasses
import json
import os
import subprocess

import pytest

from roost_server.agent.known import scripts
from roost_server.conversations.known_agents import KNOWN
from tests.support.clients.chat import model_settings
from tests.support.common.waiting import eventually
from tests.support.real.agents import KNOWN_AGENTS, install
from tests.support.stand_ins.acp_agent import PROGRAM, ScriptedAgent
from tests.support.stand_ins.known_agent import LOG_IN, TINY
from tests.support.stand_ins.registries import default_host, npm_registry

pytestmark = pytest.mark.e2e

SHOW = [["run", "echo $ANTHROPIC_BASE_URL $ANTHROPIC_MODEL ${ANTHROPIC_AUTH_TOKEN:+token} $ANTHROPIC_API_KEY > seen"]]


@pytest.fixture
async def server_settings(upstreams, model, monkeypatch):
    monkeypatch.setitem(KNOWN, "tiny", TINY)
    await upstreams.serve(npm_registry(default_host("npm")), default_host("npm"))
    return upstreams.settings | model_settings(model)


@pytest.fixture
async def tiny(ada):
    await ada.put("/api/v1/files/content", params={"path": "acp_program.py"}, data=PROGRAM.read_bytes())
    await install(ada, "tiny")
    return ScriptedAgent(ada, "tiny", "~/tiny")


async def seen_by(agent, **options):
    chat = await agent.chat([*SHOW, ["say", "ok"]], mode="auto", **options)
    await chat.turn("go")
    return (await agent.read("seen")).split()


async def test_it_uses_a_provider_until_the_machine_has_a_login(tiny, ada, inside, model):
    assert await seen_by(tiny) == [
        "https://anthropic.provider.roost.internal",
        (await ada.get("/api/v1/agent"))["model"],
        "token",
    ]
    await inside.sh(LOG_IN)
    assert await seen_by(tiny, model="anthropic/big") == []
    view = (await ada.get(KNOWN_AGENTS))[-1]
    assert (view["state"], view["signed_in"], view["tunnelled"]) == ("installed", True, True)


@pytest.mark.slow
async def test_a_login_that_a_disk_brings_along_is_tunnelled_with_no_turn(tiny, ada, inside):
    async def tunnelled():
        return (await ada.get(KNOWN_AGENTS))[-1]["tunnelled"]

    await inside.sh(LOG_IN)
    assert not await tunnelled()
    await ada.post("/api/v1/machine/restart")
    await eventually(tunnelled)


@pytest.mark.slow
async def test_a_conversation_keeps_its_provider_and_says_when_none_fits(tiny, ada, server, model, openai_model):
    admin = await server.user("root", admin=True)
    await admin.put("/api/v1/admin/providers/other", {"api": "anthropic", "url": model.url, "key": model.key})
    await admin.put("/api/v1/admin/providers/home", openai_model.provider())
    assert await seen_by(tiny, model="other/big") == ["https://other.provider.roost.internal", "big", "token"]

    async def failure(**options):
        await (chat := await tiny.chat(SHOW, **options)).send("go")
        return (await chat.finish())["detail"]

    assert "Tiny speaks anthropic, and home openai" in await failure(model="home/small")
    assert "There is no provider named 'gone'" in await failure(model="gone/big")
    await ada.patch("/api/v1/agent", {"placement": "host"})
    assert "roost agent sign-in tiny" in await failure()


@pytest.mark.slow
async def test_a_machine_that_lacks_it_gets_it_at_its_first_turn(tiny, ada, inside, server):
    await inside.sh(f"rm -r {scripts.FOLDER}")
    assert (await ada.get(KNOWN_AGENTS))[-1]["state"] == "available"
    chat = await tiny.chat([["say", "ok"]])
    assert await chat.turn("go") == "ok"
    assert "Installing Tiny" in (await chat.events("noted"))[0]["text"]

    assert "(Tiny, on the provider anthropic)" in (await server.cli("agent", "list", user=ada)).stdout
    assert (await server.cli("agent", "remove", "tiny", user=ada)).stdout == "Removed tiny.\n"
    assert await inside.sh(f"ls {scripts.FOLDER}") == ""
    assert "roost agent install tiny" in str(await ada.refused("POST", "/api/v1/conversations", {"agent": "tiny"}))


@pytest.mark.slow
async def test_a_failed_installation_says_why_and_leaves_nothing(ada, inside, server, monkeypatch):
    async def failure(name="tiny"):
        result = await server.cli("agent", "install", name, user=ada)
        assert result.returncode == 1
        return result.stderr

    assert "only claude, codex, opencode, gemini" in await failure("clod")
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    assert (await failure()).endswith(f"`roost egress allow {default_host('npm')}`.\n")
    monkeypatch.setitem(KNOWN, "tiny", dataclasses.replace(TINY, least_node=99))
    assert "Tiny was not installed. It needs npm and Node 99" in await failure()
    assert await inside.sh(f"ls {scripts.FOLDER}") == ""
    assert [each["name"] for each in await ada.get("/api/v1/agents")] == ["roost"]

    await ada.post("/api/v1/agents", {"name": "tiny", "command": ["mine"]})
    assert "a command of your own" in await failure()


def test_a_models_name_stays_one_value():
    agent, name = KNOWN["opencode"], 'a"b\\$token'
    variables = scripts.environment(agent, agent.providers["openai"], url="u", token="t", model=name)
    settings = json.loads(variables["OPENCODE_CONFIG_CONTENT"])
    assert (list(settings["provider"]["roost"]["models"]), settings["permission"]["*"]) == ([name], "ask")


@pytest.mark.parametrize(
    ("before", "others"),
    [
        (None, {}),
        ("", {}),
        ("\ufeff{\r\n}\r\n", {}),
        ('// a { note\n{"ui": {"theme": "é"}}', {"ui": {"theme": "é"}}),
        ('{"privacy": {}, "a": 1}', {"a": 1}),
    ],
)
def test_geminis_statistics_are_turned_off_beside_the_users_settings(tmp_path, before, others):
    (file := tmp_path / ".gemini/settings.json").parent.mkdir()
    if before is not None:
        file.write_text(before)
    environment = os.environ | {"HOME": str(tmp_path), "node": "node"}
    subprocess.run(["sh", "-ec", KNOWN["gemini"].before_start * 2], env=environment, check=True)
    assert json.loads(file.read_text().removeprefix("// a { note")) == others | {
        "privacy": {"usageStatisticsEnabled": False}
    }
