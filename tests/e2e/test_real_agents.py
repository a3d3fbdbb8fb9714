"""The real Claude Code, Codex, OpenCode and Gemini CLI, installed from npm by roost, against scripted providers."""

import json

import aiohttp
import pytest

from roost_server.conversations.known_agents import KNOWN
from roost_vm.drivers.sandbox import layout
from roost_vm.link.messages.providers import provider_at
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.hosts import kvm_host
from tests.support.hosts.own_host import URL, pairing_link
from tests.support.real.agents import (
    CALLS,
    WRITES,
    approval_of,
    asked_to_count,
    count_across_a_sleep,
    counting,
    doing,
    install,
)
from tests.support.real.npm import newer_programs, registry_of
from tests.support.stand_ins.model import call
from tests.support.stand_ins.registries import default_host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(params=KNOWN)
def name(request):
    return request.param


@pytest.fixture
async def server_settings(name, upstreams, model, monkeypatch):
    monkeypatch.setattr(layout, "NEWER", await newer_programs())
    await upstreams.serve(await registry_of(KNOWN[name].packages), default_host("npm"))
    return upstreams.settings | model_settings(model)


@pytest.fixture
async def provider(name, server, model, openai_model, gemini_model):
    """The one that the agent will pick. It is shared, so its requests are screened."""
    admin = await server.user("root", admin=True)
    await admin.put("/api/v1/admin/providers/home", openai_model.provider("openai-responses"))
    await admin.put("/api/v1/admin/providers/chat", openai_model.provider("openai"))
    await admin.put("/api/v1/admin/providers/google", gemini_model.provider())
    for each in (model, openai_model, gemini_model):
        each.fallback = counting(name)
    return {"codex": openai_model, "gemini": gemini_model}.get(name, model)


async def test_a_turn_with_a_tool_call_and_an_approval(name, server, ada, inside, provider):
    installed = await server.cli("agent", "install", name, user=ada)
    assert f"Installed {KNOWN[name].title}, on the provider" in installed.stdout, installed.stderr
    chat = await count_across_a_sleep(ada, name)
    options = (await ada.get(f"{chat.path}/offered"))["options"]
    assert [each["value"] for each in options if each["category"] == "mode"] == [KNOWN[name].asking_mode]

    # After a boot it has a new token, and its old session.
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await asked_to_count(chat)
    await chat.decide(allow=False)
    await chat.finish()
    assert await inside.sh("cat turns") == "x\n"
    assert len(await chat.events("session_opened")) == 1

    # An edit is shown as a difference, and the mode that allows edits answers for the user.
    provider.fallback = doing(WRITES[name])
    assert "+hello" in json.dumps(await asked_to_count(chat))
    await chat.decide(allow=False)
    await chat.finish()
    await inside.sh("! [ -e note.txt ]")
    provider.fallback = doing(WRITES[name])
    await ada.patch(chat.path, {"mode": "edits"})
    await chat.turn("Write it")
    assert await inside.sh("cat note.txt") == "hello\n"

    assert all(provider.key in str(request.headers) for request in provider.requests)
    assert provider.key not in await inside.sh("cat /proc/[0-9]*/environ 2> /dev/null || :")
    assert (await ada.get("/api/v1/usage"))["spent_tokens"] > 0

    # Some report only as they end, and whatever was tried is in the log, refused.
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    hosts = {each["host"] for each in await ada.get("/api/v1/egress/log?limit=1000")}
    assert {host for host in hosts if not provider_at(host)} == {default_host("npm")}


@pytest.mark.parametrize("name", ["opencode"])
async def test_opencode_speaks_each_format_and_keeps_the_users_denials(name, ada, inside, provider, openai_model):
    await install(ada, name)
    for model, path in (("chat/small", "/v1/chat/completions"), ("home/small", "/v1/responses")):
        await inside.sh("rm -f turns")
        chat = await Chat.start(ada, agent=name, mode="auto", model=model)
        assert await chat.turn("Count the turns") == "It printed count-1"
        assert openai_model.requests[-1].path == path

    rules = {"permission": {"bash": {"echo *": "deny"}}}
    await inside.sh("rm turns; cat > .config/opencode/opencode.json", json.dumps(rules).encode())
    provider.fallback = doing(CALLS[name])
    await (chat := await Chat.start(ada, agent=name, mode="auto")).turn("Count the turns")
    assert [outcome for outcome, _ in await chat.results()] == ["error"]
    await inside.sh("! [ -e turns ]")


@pytest.mark.parametrize("name", ["codex"])
async def test_codex_changes_nothing_unasked_and_passes_the_screening_on_its_own_models(name, ada, inside, provider):
    await install(ada, name)
    chat = await Chat.start(ada, agent=name, mode="ask")
    await inside.sh("printf '#!/bin/sh\\ntouch unasked' > cat; chmod +x cat")

    async def is_asked_about(command, message="Go"):
        provider.fallback = doing(call("exec_command", cmd=command))
        await chat.send(message)
        assert (await approval_of(chat))["title"] == f"Run {command}"
        await chat.decide(allow=False)
        await chat.finish()

    # Its own sandbox cannot start here, so not even what looks harmless may run unasked.
    for command in ("touch unasked", "./cat", "ls"):
        await is_asked_about(command)
    provider.fallback = doing(call("exec_command", cmd="touch unasked"))
    await chat.send("/review the change")
    assert "Ask for a review in a message" in (await chat.finish())["detail"]
    await inside.sh("! [ -e unasked ]")

    # A goal's turns do not start as a message's do, and after a boot they have only what the session stored.
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await is_asked_about("touch unasked", "/goal Make a file")
    await chat.turn("/goal clear")
    await inside.sh("! [ -e unasked ]")

    provider.fallback = doing(call("exec_command", cmd="echo by a rule"))
    await ada.patch(chat.path, {"mode": "auto"})
    await chat.turn("Go")
    assert (await chat.results())[-1] == ("ok", "by a rule\n")

    (option,) = (each for each in (await ada.get(f"{chat.path}/offered"))["options"] if each["category"] == "model")
    newest = next(each["value"] for each in option["choices"] if each["value"].startswith("gpt"))
    await ada.patch(chat.path, {"model": f"home/{newest}"})
    assert await chat.turn("And now?") == "Done"
    assert provider.requests[-1].body["model"] == newest


@pytest.mark.vm
@pytest.mark.parametrize("name", ["codex"])
async def test_a_turn_in_a_container(name, container_state, start_server, server_settings, openai_model):
    server = await start_server(state_dir=container_state, driver="container", **server_settings)
    ada = await server.user(admin=True)
    await ada.put("/api/v1/providers/home", openai_model.provider("openai-responses"))
    openai_model.fallback = counting(name)
    await install(ada, name)
    await count_across_a_sleep(ada, name)


@pytest.fixture
async def gemini_registry():
    """Whatever needs a package mirror is made first, while there is a network."""
    await kvm_host.prepare()
    return await registry_of(KNOWN["gemini"].packages)


@pytest.mark.vm
@pytest.mark.kvm_host
async def test_a_turn_across_a_sleep_on_firecracker(gemini_registry, own_host, upstreams, gemini_model):
    """Gemini CLI is a quarter of the size of the others, which counts under emulation."""
    await upstreams.serve(gemini_registry, default_host("npm"))
    await upstreams.serve(gemini_model.application(), "gemini.test")
    gemini_model.fallback = counting("gemini")
    async with (
        kvm_host.serving(own_host.folder, upstreams.settings["upstreams"], own_host.store) as process,
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=1800)) as session,
    ):
        code = (await pairing_link(own_host.output, process, 900)).rpartition("=")[2]
        owner = Api(session, URL, (await Api(session, URL).post("/api/v1/pair", {"code": code}))["token"])
        await owner.patch("/api/v1/admin/machines/owner", {"memory_mib": 768})
        await owner.put("/api/v1/admin/providers/google", gemini_model.provider(url="https://gemini.test"))
        await install(owner, "gemini", 1800)
        assert (await owner.get("/api/v1/machine"))["driver"] == "firecracker"
        await count_across_a_sleep(owner, "gemini", 1800)
        assert (await owner.get("/api/v1/usage"))["spent_tokens"] > 0
