"""Every route, walked anonymously and as another user, and held against the OpenAPI description."""

import json
import re

import asyncssh
import pytest
from jsonschema import Draft202012Validator

from roost_server.http.openapi import plain_path
from roost_server.http.routing import Access
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import call

MARK = "ada-private"
WITHOUT_ANY_PROOF = {
    ("GET", "/"),
    ("GET", "/healthz"),
    ("GET", "/api/v1/sign-on"),
    ("GET", "/api/v1/tools/oauth/callback"),  # only a redirect into the app
}
"""Every other route must refuse a stranger. To add to this is to publish something."""
BODY_VALUES = {"name": "main", "text": "x", "path": MARK, "to": "moved", "port": 8000, "allow": True}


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
    return re.sub(r"\{\w+\}", value, plain_path(path).replace("{seq}", "1").replace("{commit}", "0" * 40))


async def test_no_route_answers_a_stranger_and_no_admin_route_a_user(server, ada):
    answered = set()
    for route in server.parts.router.routes:
        rule, path = route.rule, filled(route.rule.path, "x")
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
    """Give Ada one of everything, and return the ids."""
    model.script(call("bash", command=f"echo {MARK}"))
    chat = await Chat.start(ada, mode="ask", title=MARK)
    await chat.send(MARK)
    await Inside(server, ada).sh(f"echo {MARK}-text > {MARK}; echo {MARK} > /memory/{MARK}.md; memory sync")
    await ada.post("/api/v1/terminals", {"name": MARK})
    await ada.put(f"/api/v1/secrets/{MARK}", {"value": "secret-value", "hosts": ["api.test"]})
    await ada.post(f"/api/v1/terminals/{MARK}/shares")
    await ada.post("/api/v1/machines", {"name": MARK})
    await ada.post("/api/v1/machine/checkpoints", {"name": MARK})
    await ada.post("/api/v1/rules", {"kind": "tool", "subject": "bash", "pattern": MARK})
    await ada.post("/api/v1/schedules", {"when": "every day at 8", "text": MARK})
    key = asyncssh.generate_private_key("ssh-ed25519", comment=MARK).export_public_key().decode()
    await ada.post("/api/v1/ssh/keys", {"public_key": key})
    await chat.approval()
    return await inventory(ada)


async def inventory(ada):
    lists = "devices machines conversations approvals rules schedules ssh secrets terminals terminal-shares"
    found = {path: await ada.get(f"/api/v1/{path}") for path in [*lists.split(), "machine/checkpoints"]}
    return {path: re.findall(r'"(?:id|name)": "([^"]+)"', json.dumps(value)) for path, value in found.items()}


@pytest.mark.e2e
async def test_no_route_gives_one_user_anothers_things(server, ada, model):
    owned = await belongings(server, ada, model)
    assert all(owned.values()), owned
    ids = {ada.id, MARK} | {each for ids in owned.values() for each in ids if re.fullmatch(r"[\w-]{12,}", each)}
    adas_machine = (await server.parts.machines.of(ada.id)).id
    eve = await server.user("eve")
    spec = await eve.get("/api/v1/openapi.json")

    for route in server.parts.router.routes:
        rule = route.rule
        if rule.access is not Access.USER:
            continue
        operation = spec["paths"][plain_path(rule.path)][rule.method.lower()]
        schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        required = spec["components"]["schemas"].get(schema.get("$ref", "").rpartition("/")[2], {}).get("required", [])
        body = {"json": {name: BODY_VALUES.get(name, "x") for name in required}} if schema else {}
        if "{" in rule.path:
            for each in ids:
                status, text = await answer(eve, rule, filled(rule.path, each), **body)
                # Her PUT makes a thing of her own under that name.
                assert 400 <= status < 500 or rule.method == "PUT", (rule, each, text)
        elif rule.socket or re.search(r"/(machine|terminals|files|ports|previews)(/|$)", rule.path):
            status, text = await answer(eve, rule, rule.path, params={"machine": adas_machine, "path": MARK}, **body)
            assert status == 404 or rule.path.endswith("/feed"), (rule, text)
        elif rule.method == "GET":
            status, text = await answer(eve, rule, rule.path, params={"q": "private"})
            assert status < 500, (rule, text)
            assert not any(each in text for each in ids), (rule, text)
    assert await inventory(ada) == owned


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
