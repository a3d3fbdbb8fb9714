"""A server from the official SDK as a namespace, on stdio and over HTTP."""

import sys
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from aiohttp import web
from yarl import URL

from tests.support.clients.tools import Bridge
from tests.support.common.waiting import eventually
from tests.support.stand_ins.notes_host import NOTES_URL

pytestmark = pytest.mark.e2e
MCP = "/api/v1/tools/mcp"
FINISH = "/api/v1/tools/oauth/finish"
PROGRAM = str(Path(__file__).parents[2] / "support/stand_ins/notes_server.py")


async def use_notes(bridge):
    assert "executable: add-note*, get-note, picture, credentials" in (await bridge.tools("--help")).out
    assert "--text TEXT [--tags TEXT...] [--level low|high]" in (await bridge.tools("help", "notes", "add-note")).out
    assert "one of low, high" in (await bridge.refused("notes", "add-note", "--text", "x", "--level", "mid")).message
    added, approval = await bridge.approved("notes", "add-note", "--text", "7", "--tags", "a", "--tags", "b")
    assert (added, approval["arguments"]) == ({"data": {"result": 1}}, {"text": "7", "tags": ["a", "b"]})
    note = await bridge.call("notes", "get-note", "--number", 1)
    assert note == {"data": {"text": "7", "tags": ["a", "b"], "level": "low"}}
    assert "no such note" in (await bridge.refused("notes", "get-note", "--number", 2)).message
    (picture,) = (await bridge.call("notes", "picture"))["files"]
    assert await bridge.sh(f"cat {picture}") == "GIF89a"
    assert await bridge.call("notes", "credentials") == {"data": {"given": "[hidden]", "model_key": None}}


async def come_back(user, notes_host):
    """What the app is handed after the user has consented."""
    callback = await notes_host.consent((await user.post(f"{MCP}/notes/sign-in"))["url"])
    async with user.session.get(callback, allow_redirects=False) as response:
        assert "Set-Cookie" not in response.headers
        place, _, query = response.headers["Location"].partition("?")
    assert place == "/#/settings/mcp"
    return dict(parse_qsl(query))


async def test_the_operators_command_is_a_namespace(start_server, monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-model-key")
    notes = {"command": sys.executable, "args": ["-P", PROGRAM], "env": {"NOTES_TOKEN": "of-the-operator"}}
    server = await start_server(mcp_servers={"notes": notes | {"users": ["ada"]}, "gone": {"command": "/no/such"}})
    ada, bob = await server.user("ada"), await server.user("bob")
    bridge = Bridge(server, ada)

    async def ready():
        return (await ada.get(MCP))[0]["state"] == "ready"

    await eventually(ready)
    await use_notes(bridge)
    assert "MCP server failed" in (await bridge.refused("notes", "crash")).message
    assert "no such note" in (await bridge.refused("notes", "get-note", "--number", 1)).message
    assert "cannot be started" in (await bridge.refused("gone", "anything")).message
    assert [each["name"] for each in await bob.get(MCP)] == ["gone"]
    assert "command" in (await bob.refused("POST", MCP, {"name": "own", "url": NOTES_URL, "command": "sh"})).message


async def test_a_remote_server_with_oauth_is_a_namespace(start_server, upstreams, notes_host):
    server = await start_server(**upstreams.settings)
    ada, bob = await server.user("ada"), await server.user("bob")
    bridge = Bridge(server, ada)
    assert (await ada.post(MCP, {"name": "notes", "url": NOTES_URL}))["state"] == "sign_in"
    assert "wants a sign-in" in (await bridge.refused("notes", "get-note")).message

    assert "another user" in (await bob.refused("POST", FINISH, await come_back(ada, notes_host))).message
    mixed_up = await come_back(ada, notes_host) | {"iss": "https://other.test"}
    assert "another server" in (await ada.refused("POST", FINISH, mixed_up)).message
    answer = await come_back(ada, notes_host)
    assert (await ada.post(FINISH, answer))["state"] == "ready"
    assert "used already" in (await ada.refused("POST", FINISH, answer)).message
    await use_notes(bridge)
    assert await bob.get(MCP) == []
    stored = b"".join(path.read_bytes() for path in server.state_dir.glob("roost.db*"))
    assert not any(token.encode() in stored for token in [*notes_host.access, *notes_host.refresh])

    for _ in range(2):  # Each refresh token is good once.
        notes_host.access.clear()
        assert await bridge.call("notes", "get-note", "--number", 1)
    await ada.put("/api/v1/egress/policy", {"mode": "open", "deny": ["notes.test"]})
    assert "roost refused notes.test" in (await bridge.refused("notes", "get-note", "--number", 1)).message
    await ada.put("/api/v1/egress/policy", {"mode": "open"})
    notes_host.access.clear()
    notes_host.refresh.clear()
    assert (await bridge.refused("notes", "get-note", "--number", 1)).code == "sign_in"
    assert [each["state"] for each in await ada.get(MCP)] == ["sign_in"]

    await ada.post("/api/v1/rules", {"kind": "action", "subject": "notes add-note"})
    await ada.delete(f"{MCP}/notes")
    assert await ada.get("/api/v1/rules") == []
    assert "no namespace" in (await bridge.refused("notes", "get-note")).message


async def test_only_a_server_that_works_is_kept(start_server, upstreams, notes_host):
    async def other(request):
        if request.path == "/page":
            return web.Response(text="<p>Hello", content_type="text/html")
        if request.method == "POST":
            return web.Response(status=401)
        return web.json_response({"resource": NOTES_URL, "authorization_servers": [str(URL(NOTES_URL).origin())]})

    await upstreams.serve(other, "other.test")
    ada = await (await start_server(**upstreams.settings)).user()

    async def refusal(name="notes", url=NOTES_URL, **more):
        return (await ada.refused("POST", MCP, {"name": name, "url": url, **more})).message

    assert "refused that token" in await refusal(token="wrong")
    assert "roost refused unnamed.test" in await refusal(url="https://unnamed.test/mcp")
    assert "MCP server" in await refusal(url="https://other.test/page")
    assert "like https://" in await refusal(url="http://notes.test/mcp")
    assert "already a namespace" in await refusal(name="mail")
    assert "lower-case" in await refusal(name="My Notes")
    assert await ada.get(MCP) == []

    added = await ada.post(MCP, {"name": "notes", "url": NOTES_URL, "token": notes_host.issue().access_token})
    assert (added["state"], added["actions"][0]) == ("ready", "add-note")
    assert "already have" in await refusal()
    await ada.post(MCP, {"name": "other", "url": "https://other.test/mcp"})
    assert "token meant for" in (await ada.refused("POST", f"{MCP}/other/sign-in")).message


async def test_a_refused_token_can_be_replaced(start_server, upstreams, notes_host):
    server = await start_server(**upstreams.settings)
    ada = await server.user()
    added = await ada.post(MCP, {"name": "notes", "url": NOTES_URL, "token": notes_host.issue().access_token})
    await ada.post("/api/v1/rules", {"kind": "action", "subject": "notes add-note"})
    path = f"{MCP}/notes/token"
    assert "refused that token" in (await ada.refused("PUT", path, {"token": "wrong"})).message
    assert (await ada.post(f"{MCP}/notes/refresh"))["state"] == "ready"

    notes_host.access.clear()
    assert (await ada.post(f"{MCP}/notes/refresh"))["state"] == "sign_in"
    new = {"token": notes_host.issue().access_token, "version": added["version"]}
    assert (await ada.put(path, new))["state"] == "ready"
    assert (await ada.post(f"{MCP}/notes/refresh"))["state"] == "ready"
    assert (await ada.refused("PUT", path, new)).status == 409
    assert len(await ada.get("/api/v1/rules")) == 1

    await server.restart()  # Which writes out the egress log.
    entries = await ada.get("/api/v1/egress/log")
    assert any(each["sent_bytes"] and each["received_bytes"] for each in entries)


async def test_the_operators_command_does_not_see_the_state_folder(start_server, tmp_path):
    pytest.importorskip("mcp")
    state, seen = tmp_path / "state", tmp_path / "seen"
    look = {"command": "sh", "args": ["-c", 'ls -A "$0" > "$1.new" && mv "$1.new" "$1"', str(state), str(seen)]}
    server = await start_server(state_dir=state, mcp_servers={"look": look})
    await eventually(seen.exists)
    assert list(server.state_dir.iterdir())
    assert (server.state_dir, seen.read_text()) == (state, "")
