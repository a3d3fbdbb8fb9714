"""The real agents' own sign-ins, in a terminal, against scripted stand-ins for the vendors' servers."""

import base64
import json
import re
import time

import pytest
from aiohttp import web

from roost_server.conversations.known_agents import KNOWN
from roost_vm.drivers.sandbox import layout
from tests.support.clients.chat import Chat
from tests.support.common.waiting import eventually
from tests.support.real.agents import KNOWN_AGENTS, count_across_a_sleep, counting, install
from tests.support.real.npm import newer_programs, registry_of
from tests.support.stand_ins.model import say
from tests.support.stand_ins.registries import default_host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

CLAUDE_TOKEN = "sk-ant-oat01-of-a-subscription"
CLAIMS = {
    "email": "ada@example.com",
    "exp": int(time.time()) + 86400,
    "https://api.openai.com/auth": {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"},
}
CHATGPT_TOKEN = f"e30.{base64.urlsafe_b64encode(json.dumps(CLAIMS).encode()).decode().rstrip('=')}.c2ln"
ANSWERS = {
    "platform.claude.com/v1/oauth/token": {
        "access_token": CLAUDE_TOKEN,
        "refresh_token": "sk-ant-ort01-refresh",
        "expires_in": 86400,
        "scope": "user:inference user:profile",
        "account": {"uuid": "account", "email_address": "ada@example.com"},
        "organization": {"uuid": "organization"},
    },
    "api.anthropic.com/api/oauth/profile": {
        "account": {"uuid": "account", "email": "ada@example.com"},
        "organization": {"uuid": "organization", "organization_type": "claude_max"},
    },
    "api.anthropic.com/api/oauth/claude_cli/roles": {"organization_role": "admin"},
    "auth.openai.com/api/accounts/deviceauth/usercode": {"device_auth_id": "d", "user_code": "AB-12", "interval": "1"},
    "auth.openai.com/api/accounts/deviceauth/token": dict.fromkeys(
        ("authorization_code", "code_challenge", "code_verifier"), "code"
    ),
    "chatgpt.com/backend-api/wham/accounts/check": {
        "accounts": [
            {
                "id": "account",
                "plan_type": "plus",
                "workspace_backend_origin": "https://chatgpt.com",
                "account_routing_override": "NO_CONSTRAINT",
            }
        ]
    },
    "oauth2.googleapis.com/token": {"access_token": "ya29.token", "refresh_token": "refresh", "expires_in": 3600},
    "auth.openai.com/oauth/token": dict.fromkeys(("id_token", "access_token", "refresh_token"), CHATGPT_TOKEN),
}


class Vendors:
    """Every host that takes a login. What it has no answer to is a 404."""

    def __init__(self, model, openai_model):
        self.paths = []
        self._models = {"/v1/messages": model._messages, "/backend-api/codex/responses": openai_model._infer}

    async def serve(self, request):
        self.paths.append(request.path)
        if request.method == "POST" and request.path in self._models:
            return await self._models[request.path](request)
        if answer := ANSWERS.get(request.host + request.path):
            return web.json_response(answer)
        return web.json_response({}, status=426 if "upgrade" in request.headers else 404)


@pytest.fixture
def vendors(model, openai_model):
    yield (vendors := Vendors(model, openai_model))
    assert not [path for path in vendors.paths if re.search("analytics|event|metrics|telemetry", path)]


@pytest.fixture
async def server_settings(name, upstreams, vendors, model, openai_model, monkeypatch):
    monkeypatch.setattr(layout, "NEWER", await newer_programs())
    await upstreams.serve(await registry_of(KNOWN[name].packages), default_host("npm"))
    await upstreams.serve(vendors.serve, *KNOWN[name].login.hosts)
    model.fallback = openai_model.fallback = counting(name)
    return upstreams.settings | {"inference_url": model.url, "anthropic_api_key": model.key}


class SignIn:
    def __init__(self, user, terminal):
        self.user, self.path = user, f"/api/v1/terminals/{terminal}"

    @classmethod
    async def begin(cls, user, name):
        await install(user, name)
        return cls(user, (await user.post(f"{KNOWN_AGENTS}/{name}/sign-in"))["terminal"])

    async def shows(self, pattern):
        async def shown():
            self.text = (await self.user.get(f"{self.path}/screen?history=100"))["text"]
            return re.search(pattern, self.text.replace("\n", ""))

        try:
            return await eventually(shown)
        finally:
            print(self.text)

    async def type(self, text):
        await self.user.post(f"{self.path}/input", {"text": text, "enter": True})


async def assert_unread(server, user, name, token):
    await user.post("/api/v1/machine/sleep", {"cold": True})
    log = await user.get("/api/v1/egress/log?limit=1000")
    assert {each["outcome"] for each in log} == {"tunnelled"}, {(each["host"], each["outcome"]) for each in log}
    assert {each["host"] for each in log} <= {default_host("npm"), *KNOWN[name].login.hosts}
    assert (await user.get("/api/v1/usage"))["spent_tokens"] == 0
    assert not any(token.encode() in file.read_bytes() for file in server.state_dir.iterdir() if file.is_file())


@pytest.mark.parametrize("name", ["claude"])
async def test_claude_code_runs_on_its_login_until_it_is_signed_out(name, server, ada, model):
    sign_in = await SignIn.begin(ada, name)
    state = (await sign_in.shows(r"authorize\?z-([\w-]{43}).*Paste code"))[1]
    await sign_in.type(f"code#{state}")
    await sign_in.shows("Claude Code is signed in")

    chat = await count_across_a_sleep(ada, name)
    assert {(each.headers["authorization"], each.headers.get("x-api-key")) for each in model.requests} == {
        (f"Bearer {CLAUDE_TOKEN}", None)
    }
    await assert_unread(server, ada, name, CLAUDE_TOKEN)

    model.reset()
    model.fallback = say("On the key")
    assert await (await Chat.start(ada)).turn("And roost's own agent?") == "On the key"
    assert (await server.cli("agent", "sign-out", name, user=ada)).stdout == "claude is signed out.\n"
    assert await chat.turn("And now?") == "On the key"
    assert all(model.key in str(each.headers) and CLAUDE_TOKEN not in str(each.headers) for each in model.requests)


@pytest.mark.parametrize("name", ["codex"])
async def test_codex_runs_on_its_login(name, server, ada, inside, openai_model):
    sign_in = await SignIn.begin(ada, name)
    await sign_in.shows("AB-12.*Codex is signed in")
    await inside.sh(
        "printf '[features]\\nenable_request_compression = false\\n' >> .codex/config.toml"
    )  # No zstd here.
    await count_across_a_sleep(ada, name)
    assert {each.headers["authorization"] for each in openai_model.requests} == {f"Bearer {CHATGPT_TOKEN}"}
    await assert_unread(server, ada, name, CHATGPT_TOKEN)


@pytest.mark.parametrize("name", ["gemini"])
async def test_gemini_cli_gets_its_login_and_loses_it(name, ada, inside):
    sign_in = await SignIn.begin(ada, name)
    await sign_in.shows("Sign in with Google")
    await sign_in.type("")
    await sign_in.shows("authorization code")
    await sign_in.type("code")

    async def signed_in():
        return (await ada.get(KNOWN_AGENTS))[-1]["signed_in"]

    await eventually(signed_in)
    await ada.delete(f"{KNOWN_AGENTS}/{name}/sign-in")
    assert not await signed_in()
    assert "gemini-api-key" in await inside.sh("cat .gemini/settings.json")


@pytest.mark.parametrize("name", ["opencode"])
async def test_opencode_offers_its_own_ways(name, ada):
    await (await SignIn.begin(ada, name)).shows("Select provider")
