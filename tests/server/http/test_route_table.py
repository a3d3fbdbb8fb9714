"""Every route, walked anonymously and as another user, and held against the OpenAPI description."""

import json
import re

import asyncssh
import pytest
from jsonschema import Draft202012Validator

from roost_server.browser.leases.profiles import Profiles
from roost_server.browser.vault.requests import Requests
from roost_server.http.openapi import plain_path
from roost_server.http.routing import Access
from roost_server.store.cipher import Cipher
from roost_server.tools.mail.account import Endpoint, MailAccount
from roost_server.tools.mcp.records import NewServer, Remote
from roost_server.tools.sealed import SealedRecords
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import call

MARK = "ada-private"
WITHOUT_ANY_PROOF = {
    ("GET", "/"),
    ("GET", "/healthz"),
    ("GET", "/api/v1/sign-on"),
    ("GET", "/api/v1/tools/oauth/client"),
    ("GET", "/api/v1/tools/oauth/callback"),  # only a redirect into the app
}
"""Every other route must refuse a stranger. To add to this is to publish something."""
# Bodies must be valid, or a refusal would show nothing about whose the thing is.
BODY_VALUES = {"name": "main", "path": "x.md", "port": 8000, "allow": True, "mode": "auto", "when": "in 1 hour"}
BODY_VALUES["url"] = ""  # Any other would be dialled.
BODY_VALUES["files"] = [{"path": "x.md"}]
BODY_VALUES["modified"] = {}
BODIES = {
    "PUT /api/v1/secrets/{name}": {"value": "eves-value", "hosts": ["eve.test"], "version": ""},
    "PUT /api/v1/providers/{name}": {"api": "openai", "url": "https://eve.test", "check": False, "version": ""},
    "PUT /api/v1/vault/entries/{name}": {"password": "eves-value", "sites": ["eve.test"], "version": ""},
    "POST /api/v1/vault/requests/{id}": {"password": "eves-value"},
    "POST /api/v1/terminals/{name}/input": {"text": "x"},
    "POST /api/v1/rules": {"kind": "tool", "subject": "bash"},
    "PUT /api/v1/git-identity": {"name": "Eve"},
    "PUT /api/v1/egress/policy": {"deny": ["eve.test"]},
    "PATCH /api/v1/egress/policy": {"deny": {"add": ["other.test"]}},
    "PATCH /api/v1/agent": {"max_steps": 3},
    "PATCH /api/v1/variables": {"set": {"WHO": "eve"}},
    "PUT /api/v1/dotfiles": {"repository": ""},
    "PATCH /api/v1/me": {"time_zone": "Asia/Tokyo"},
}
KINDS = (
    *("devices", "machines", "machine/checkpoints", "terminals", "terminal-shares", "secrets", "memory/history"),
    *("agents", "conversations", "approvals", "rules", "schedules", "tools/mcp", "vault/entries", "vault/requests"),
    "preview-shares",
    "services",
)
LISTS = {kind: kind for kind in (*KINDS, "providers")} | {
    "ssh/keys": "ssh",
    "browser/profiles": "browser",
    "forks": "machines",
}
"""For each kind of thing that a path can name, the route that lists Ada's."""
SINGLES = ["me", "agent", "webhook", "egress/policy", "git-identity", "model-key", "tools/mail", "variables"]
NEEDS_CHROMIUM = "/api/v1/browser/leases"
"""The tests of leases try these as another user."""


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def answer(api, rule, path, **options):
    """The status and the text of a request, or of a socket's refusal."""
    if not rule.socket:
        async with api.raw(rule.method, path, allow_redirects=False, **options) as response:
            return response.status, (await response.read()).decode(errors="replace")
    query = options.get("params", {})
    async with api.session.ws_connect(api.url + path, params=query) as socket:
        await socket.send_json({"type": "auth", "token": api.token or ""})
        opening = {"type": "run", "argv": ["ls"]} if "exec" in path else {"type": "attach", "viewer": "v"}
        await socket.send_json(opening | {"version": 1, "cols": 80, "rows": 24} | query)
        first = str((await socket.receive()).data)
        if '"error"' in first:
            await socket.receive()
        # ws-term has close codes of its own.
        return {None: 200, 4001: 401}.get(socket.close_code) or socket.close_code - 4000, first


def filled(path, value):
    return re.sub(r"\{\w+\}", value, plain_path(path).replace("{seq}", "1"))


async def test_no_route_answers_a_stranger_and_no_admin_route_a_user(server, ada):
    answered = set()
    for route in server.parts.router.routes:
        rule, path = route.rule, filled(route.rule.path, "0" * 40)
        for stranger in (server.anonymous, Api(server.session, server.url, "wrong")):
            status, _ = await answer(stranger, rule, path)
            if rule.access is not Access.PUBLIC:
                assert status in (401, 429), rule
            elif not 400 <= status < 500:
                answered.add((rule.method, rule.path))
        assert (rule.access is Access.ADMIN) is ("/admin/" in path), rule
        if rule.access is Access.ADMIN:
            assert (await answer(ada, rule, path))[0] == 403, rule
    assert answered == WITHOUT_ANY_PROOF


async def belongings(server, ada, model):
    """Give Ada one of everything."""
    model.script(call("bash", command=f"echo {MARK}"))
    chat = await Chat.start(ada, mode="ask", title=MARK)
    await chat.send(MARK)
    await Inside(server, ada).sh(f"echo {MARK}-text > {MARK}; echo {MARK} > /memory/{MARK}.md; memory sync")
    await ada.post("/api/v1/terminals", {"name": MARK})
    await ada.put(f"/api/v1/secrets/{MARK}", {"value": "secret-value", "hosts": ["api.test"]})
    await ada.post(f"/api/v1/terminals/{MARK}/shares")
    await ada.post("/api/v1/preview-shares", {"port": 8000})
    await ada.post("/api/v1/machines", {"name": MARK})
    await ada.patch("/api/v1/variables", {"set": {"WHO": MARK}})
    await ada.post("/api/v1/services", {"name": MARK, "command": ["sleep", "1d"]})
    await ada.post(f"/api/v1/services/{MARK}/stop")
    await ada.post("/api/v1/machine/checkpoints", {"name": MARK})
    await ada.post("/api/v1/rules", {"kind": "tool", "subject": "bash", "pattern": MARK})
    await ada.post("/api/v1/schedules", {"when": "every day at 8", "text": MARK})
    key = asyncssh.generate_private_key("ssh-ed25519", comment=MARK).export_public_key().decode()
    await ada.post("/api/v1/ssh/keys", {"public_key": key})
    await ada.put(f"/api/v1/vault/entries/{MARK}", {"password": "secret-value", "sites": [f"{MARK}.test"]})
    await ada.put("/api/v1/egress/policy", {"deny": [f"{MARK}.test"]})
    await ada.put("/api/v1/git-identity", {"name": MARK})
    await ada.put("/api/v1/model-key", {"key": model.key})
    await ada.put(f"/api/v1/providers/{MARK}", {"api": "openai", "url": "https://models.test", "check": False})
    await ada.post("/api/v1/webhook")
    await ada.post("/api/v1/agents", {"name": MARK, "command": ["true"]})
    # These four are stored directly, since making them takes an agent, Chromium or a server to sign in to.
    parts, cipher, mail = server.parts, Cipher.load(server.state_dir), Endpoint("mail.test", 993)
    await Requests(parts.db, parts.browser.vault, parts.notifier).open(ada.id, MARK, ["a.test"], ["password"], MARK)
    await Profiles(parts.db, cipher).load(ada.id, MARK)
    remote = Remote(NewServer(MARK, "https://mcp.test"), signed_out=True)
    await SealedRecords(parts.db, cipher, "mcp.1", Remote).put(ada.id, MARK, remote)
    account = MailAccount(address=f"{MARK}@mail.test", imap=mail, smtp=mail)
    await SealedRecords(parts.db, cipher, "mail.1", MailAccount).put(ada.id, "default", account)
    await chat.approval()
    await ada.post("/api/v1/machine/wake")  # It is still waking after the checkpoint.


async def inventory(ada):
    """All that Ada sees, as JSON, without what moves with the clock."""
    found = {path: json.dumps(await ada.get(f"/api/v1/{path}")) for path in [*LISTS.values(), *SINGLES]}
    found["terminals"] = re.sub(r'"title": "[^"]*"', "", found["terminals"])  # Its shell sets that when it likes.
    return {path: re.sub(r'"(\w+_at|\w+_since|last_\w+)": [\d.]+', "", text) for path, text in found.items()}


def body_for(spec, rule):
    if given := BODIES.get(f"{rule.method} {rule.path}"):
        return {"json": given}
    operation = spec["paths"][plain_path(rule.path)][rule.method.lower()]
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    required = spec["components"]["schemas"].get(schema.get("$ref", "").rpartition("/")[2], {}).get("required", [])
    return {"json": {name: BODY_VALUES.get(name, "x") for name in required}} if schema else {}


@pytest.mark.e2e
async def test_no_route_gives_one_user_anothers_things(server, ada, model):
    await belongings(server, ada, model)
    before = await inventory(ada)
    ids = {kind: re.findall(r'"(?:id|name|commit)": "([\w-]{11,})"', before[path]) for kind, path in LISTS.items()}
    del ids["memory/history"][1:]  # Everyone's first commit has the same content, and may have the same id.
    assert all(ids.values()), ids
    assert MARK in before["tools/mail"]
    private = {ada.id, MARK}.union(*ids.values())
    adas_machine = (await server.parts.machines.of(ada.id)).id
    ids["known-agents"] = ids["agents"]
    eve = await server.user("eve")
    spec = await eve.get("/api/v1/openapi.json")

    for rule in (route.rule for route in server.parts.router.routes):
        if rule.access is not Access.USER or rule.path.startswith(NEEDS_CHROMIUM):
            continue
        body = body_for(spec, rule)
        if "{" in rule.path:
            # A route for a new kind of thing fails here until Ada has one.
            for each in ids[rule.path.removeprefix("/api/v1/").partition("/{")[0]]:
                status, text = await answer(eve, rule, path := filled(rule.path, each), **body)
                if rule.method == "PUT" and rule.path.endswith("{name}"):
                    # It makes a thing of her own. The empty version would be refused if it found Ada's.
                    assert status in (200, 204), (rule, each, text)
                    await eve.delete(path)
                elif "{commit" in rule.path:  # The refusal is git's own.
                    assert status in (400, 404), text
                else:
                    assert status == 404, (rule, each, text)
        elif rule.path != "/api/v1/feed" and (
            rule.socket
            or re.search(
                r"/(machine|forks|terminals|files|ports|previews|services|known-agents|dotfiles)(/|$)", rule.path
            )
        ):
            status, text = await answer(eve, rule, rule.path, params={"machine": adas_machine, "path": MARK}, **body)
            assert status == 404, (rule, text)
        else:
            status, text = await answer(eve, rule, rule.path, params={"q": "private"}, **body)
            assert status < (400 if f"{rule.method} {rule.path}" in BODIES else 500), (rule, text)
            assert not any(each in text for each in private), (rule, text)
    (chat,) = (each["id"] for each in await ada.get("/api/v1/conversations"))
    stolen = {"when": "in 1 hour", "text": "x", "conversation_id": chat}
    assert (await eve.refused("POST", "/api/v1/schedules", stolen)).status == 404
    assert await inventory(ada) == before


@pytest.mark.e2e
async def test_the_description_has_every_route_and_real_answers_fit_it(server, model):
    ada = await server.user("ada", admin=True)
    await belongings(server, ada, model)
    spec = await ada.get("/api/v1/openapi.json")
    described = {(method.upper(), path) for path, methods in spec["paths"].items() for method in methods}
    served = {(each.rule.method, plain_path(each.rule.path)) for each in server.parts.router.routes}
    assert described == {(method, path) for method, path in served if path.startswith("/api/")}
    checked = 0
    for path, methods in spec["paths"].items():
        assert all(operation["summary"] for operation in methods.values()), path
        responses = methods.get("get", {}).get("responses", {})
        if "{" not in path and "content" in responses.get("200", {}):
            async with ada.raw("GET", path) as response:
                expected = responses.get(str(response.status), responses["default"])
                schema = expected["content"]["application/json"]["schema"] | {"components": spec["components"]}
                Draft202012Validator(schema).validate(await response.json())
                checked += response.status == 200
    assert checked > 25
