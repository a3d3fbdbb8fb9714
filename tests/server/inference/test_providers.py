"""Adding providers, and reaching them from a real machine in OpenAI's formats."""

import json

import pytest

from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import Refusal, say

OWN, SHARED = "/api/v1/providers", "/api/v1/admin/providers"
REQUESTS = {
    "openai": ("chat/completions", {"model": "small", "messages": [{"role": "user", "content": "hi"}]}),
    "openai-responses": ("responses", {"model": "small", "input": "hi"}),
}


@pytest.fixture
async def root(server):
    return await server.user("root", admin=True)


async def ask(inside, name, api="openai", *options, path=None, key="$ANTHROPIC_API_KEY", **fields):
    usual, body = REQUESTS[api]
    url = f"https://{name}.provider.roost.internal/v1/{path or usual}"
    options = (f'-H "authorization: Bearer {key}" --path-as-is --data-binary @-', *options)
    return await inside.curl(url, *options, stdin=json.dumps(body | fields).encode())


async def test_a_provider_is_checked_listed_without_its_key_and_removed(root, ada, openai_model):
    for wrong, reason in (
        ({"key": "sk-mistyped"}, "refused this key (Incorrect API key provided: [the key])"),
        ({"key": None}, "wants a key"),
        ({"url": f"{openai_model.url}/elsewhere"}, "/elsewhere/v1/models. Check the address"),
        ({"url": "localhost:11434"}, "Write the address like"),
    ):
        assert reason in (await root.refused("PUT", f"{SHARED}/home", openai_model.provider(**wrong))).message
    assert "lower-case" in (await root.refused("PUT", f"{SHARED}/My.Home", openai_model.provider())).message
    assert "another name" in (await root.refused("PUT", f"{SHARED}/anthropic", openai_model.provider())).message
    assert not (await ada.get("/api/v1/model-key"))["ready"]

    (added,) = await root.put(f"{SHARED}/home", openai_model.provider(version=""))
    assert (added["url"], added["model"], added["has_key"]) == (f"{openai_model.url}/v1", "small", True)
    assert openai_model.key not in json.dumps([added, await root.get("/api/v1/admin/audit")])
    assert await ada.get(OWN) == [added | {"url": ""}]
    assert (await ada.get("/api/v1/model-key"))["ready"]
    assert [each["id"] for each in await ada.get("/api/v1/models")][1:] == ["home/small", "home/org/large"]

    assert (await root.refused("PUT", f"{SHARED}/home", openai_model.provider(version=""))).status == 409
    assert (await ada.refused("DELETE", f"{OWN}/home")).status == 404
    await root.delete(f"{SHARED}/home?version={added['version']}")
    assert await ada.get(OWN) == []


async def test_one_provider_that_is_down_does_not_hide_the_models_of_another(root, openai_model, model):
    await root.put(f"{OWN}/down", {"api": "anthropic", "url": model.url, "key": "wrong", "check": False})
    await root.put(f"{OWN}/up", openai_model.provider())
    assert len(await root.get("/api/v1/models")) == 3
    assert "under Providers" in (await root.refused("GET", "/api/v1/models?provider=down")).message


async def test_only_an_admin_may_name_a_private_address(start_server, openai_model):
    server = await start_server(named_upstreams_only=False)
    root, ada = await server.user("root", admin=True), await server.user()
    for url in (openai_model.url, openai_model.url.replace("127.0.0.1", "localhost")):
        refused = await ada.refused("PUT", f"{OWN}/home", openai_model.provider(url=url, check=False))
        assert (refused.status, "Only an admin" in refused.message) == (403, True)

    await root.patch(f"/api/v1/admin/users/{ada.id}", {"admin": True})
    await ada.put(f"{OWN}/home", openai_model.provider())
    assert await ada.get("/api/v1/models")
    await root.patch(f"/api/v1/admin/users/{ada.id}", {"admin": False})
    assert "Only an admin" in (await ada.refused("GET", "/api/v1/models")).message


@pytest.mark.parametrize(
    ("settings", "port", "words"), [({}, 25, "port 25 is closed"), ({"egress_https_only": True}, 8000, "only port 443")]
)
async def test_a_users_provider_opens_no_port_that_the_operator_closed(start_server, settings, port, words):
    server = await start_server(**settings)
    provider = {"api": "openai", "url": f"http://models.test:{port}"}
    assert words in (await (await server.user()).refused("PUT", f"{OWN}/out", provider)).message


@pytest.mark.e2e
async def test_a_shared_provider_gets_its_key_and_is_screened_metered_and_budgeted(
    server, root, ada, inside, openai_model
):
    openai_model.fallback = say("one two three", input_tokens=70, output_tokens=30)
    for api in REQUESTS:
        await root.put(f"{SHARED}/{api}", openai_model.provider(api))
        for stream in (True, False):
            status, body = await ask(inside, api, api, "-H openai-project:other", stream=stream, store=True)
            assert (status, "three" in body) == (200, True)
        assert (await ask(inside, api, api, path="files"))[0] == 403
        assert (await ask(inside, api, api, file_id="file_1"))[0] == 403
        assert (await ask(inside, api, api, key="sk-brought"))[0] == 401
    assert {each.headers["authorization"] for each in openai_model.requests} == {f"Bearer {openai_model.key}"}
    assert [each for each in openai_model.requests if each.body.get("store") or "openai-project" in each.headers] == []
    usage = await ada.get("/api/v1/usage")
    assert [(each["model"], each["input_tokens"], each["output_tokens"]) for each in usage["models"]] == [
        ("openai-responses/small", 140, 60),
        ("openai/small", 140, 60),
    ]

    openai_model.script(Refusal(429, f"The quota of {openai_model.key} is spent."))
    assert "The quota of [the key] is" in (await ask(inside, "openai"))[1]
    status, body = await ask(inside, "gone")
    assert (status, "you have openai, openai-responses" in json.loads(body)["error"]["message"]) == (404, True)

    await root.put(f"/api/v1/admin/users/{ada.id}/budget", {"tokens": 400})
    assert [(await ask(inside, api, api))[0] for api in REQUESTS] == [402, 402]
    assert not any(openai_model.key.encode() in path.read_bytes() for path in server.state_dir.glob("roost.db*"))


@pytest.mark.e2e
async def test_an_own_provider_is_its_users_alone_unscreened_and_under_the_policy(
    start_server, upstreams, openai_model
):
    await upstreams.serve(openai_model.application(), "models.test")
    server = await start_server(**upstreams.settings, budget_tokens=0)
    ada, bob = await server.user(), await server.user("bob")
    inside, openai_model.keyless = Inside(server, ada), True
    openai_model.fallback = say("word " * 80, input_tokens=None)
    await ada.put(f"{OWN}/mine", {"api": "openai", "url": "https://models.test"})

    assert (await ask(inside, "mine", stream=True, novelty=1))[0] == 200
    assert "authorization" not in openai_model.requests[0].headers
    (usage,) = (await ada.get("/api/v1/usage"))["models"]
    assert (usage["payer"], usage["input_tokens"] > 0, usage["output_tokens"]) == ("user", True, 100)
    assert "below /v1/" in (await ask(inside, "mine", path="%2e%2e/admin"))[1]
    assert await bob.get(OWN) == []

    await ada.put("/api/v1/egress/policy", {"deny": ["models.test"]})
    assert (await ask(inside, "mine"))[0] == 403
    await ada.put("/api/v1/egress/policy", {"deny": []})
    await server.restart(own_model_keys=False)
    assert (await ask(inside, "mine"))[0] == 404
    assert len(openai_model.requests) == 1


@pytest.mark.e2e
async def test_the_commands(server, root, openai_model):
    async def roost(*words, **options):
        done = await server.cli("provider", *words, user=root, **options)
        return f"{done.stdout}{done.stderr}"

    pasted = f"{openai_model.key}\r\n".encode("utf-16")
    added = await roost("add", "home", "--api", "openai", "--url", openai_model.url, "--shared", input=pasted)
    assert "roost send --model home/small" in added
    assert "https://home.provider.roost.internal/v1" in await roost("list")
    assert "home/org/large" in await roost("models", "home")
    assert "with --shared" in await roost("remove", "home")
    await roost("remove", "home", "--shared")
    assert await root.get(OWN) == []


async def test_a_shared_server_of_messages_is_never_asked_to_fetch(server, root, model):
    await root.put(f"{SHARED}/home", {"api": "anthropic", "url": model.url, "key": model.key})
    endpoint = await server.parts.inference.loopback.endpoint(root.id, "home")
    model.fallback = say("hello")

    async def status_of(block):
        body, headers = {"messages": [{"role": "user", "content": [block]}]}, {"x-api-key": endpoint.api_key}
        async with server.session.post(f"{endpoint.base_url}/v1/messages", json=body, headers=headers) as response:
            return response.status

    assert await status_of({"type": "image", "source": {"type": "url", "url": "http://printer.test/"}}) == 403
    assert await status_of({"type": "text", "text": "hi"}) == 200
    assert [each.headers["x-api-key"] for each in model.requests] == [model.key]
