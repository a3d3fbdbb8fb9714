"""What becomes of the traffic of an agent that a user has signed in to their own account."""

import pytest
from aiohttp import web

from roost_server.conversations.known_agents import CLAUDE
from roost_vm.errors import ForbiddenError
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import MESSAGES_URL, Inside
from tests.support.stand_ins.known_agent import LOG_IN
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e

ISSUER = f"curl -sS -o /dev/null -w '%{{certs}}' -H 'authorization: Bearer login' {MESSAGES_URL} | grep -m1 ^Issuer"
VENDORS_OWN = "Test upstreams"


@pytest.fixture
async def server_settings(upstreams, model):
    async def vendor(_):
        return web.Response(text="the vendor")

    await upstreams.serve(vendor, *CLAUDE.login.hosts)
    return upstreams.settings | model_settings(model)


async def test_it_is_tunnelled_and_no_key_is_set_until_the_sign_out(server, ada, inside):
    bob = Inside(server, await server.user("bob"))
    assert VENDORS_OWN not in await inside.sh(ISSUER)
    await server.parts.provisioning.sign_ins.begin(ada.id, CLAUDE)
    assert VENDORS_OWN in await inside.sh(ISSUER)
    assert await inside.sh("echo ${ANTHROPIC_API_KEY:+key} ${ROOST_MODEL_TOKEN:+token}") == "token\n"
    assert VENDORS_OWN not in await bob.sh(ISSUER)

    await inside.sh(LOG_IN)
    await ada.delete("/api/v1/known-agents/claude/sign-in")
    assert VENDORS_OWN not in await inside.sh(ISSUER)
    assert await inside.sh("ls -A .claude; echo ${ANTHROPIC_API_KEY:+key}") == "key\n"


@pytest.mark.slow
async def test_a_sign_out_in_one_machine_leaves_anothers_login_unread(server, ada, inside):
    await server.parts.provisioning.sign_ins.begin(ada.id, CLAUDE)
    await inside.sh(LOG_IN)
    other = await ada.post("/api/v1/hosted-machines", {"name": "other"})
    await ada.post("/api/v1/machine/sleep")
    await ada.delete("/api/v1/known-agents/claude/sign-in", params={"machine": other["id"]})
    assert VENDORS_OWN in await inside.sh(ISSUER)


@pytest.mark.slow
async def test_roosts_own_agent_keeps_its_key_and_the_choice_outlasts_a_restart(server, ada, inside, model):
    await server.parts.provisioning.sign_ins.begin(ada.id, CLAUDE)
    await server.restart()
    model.script(say("Still here"))
    assert await (await Chat.start(ada)).turn("Hello") == "Still here"
    assert model.key in str(model.requests[0].headers)
    assert VENDORS_OWN in await inside.sh(ISSUER)


async def test_a_policy_still_decides_and_a_refused_request_is_not_read(server, ada, inside):
    sign_ins = server.parts.provisioning.sign_ins
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    with pytest.raises(ForbiddenError, match="made without roost"):
        await sign_ins.notice(ada.id, CLAUDE)
    await sign_ins.begin(ada.id, CLAUDE)
    assert (await inside.run(f"curl -sS {MESSAGES_URL}")).status == 35  # The handshake failed.
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist", "allow": ["api.anthropic.com"]})
    assert VENDORS_OWN in await inside.sh(ISSUER)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"egress_inspect_all": True}, "egress_inspect_all"),
        ({"own_model_keys": False}, "own_model_keys"),
        ({"egress_policy": "allowlist", "egress_allow": ["api.anthropic.com"]}, "egress_tunnelled"),
    ],
)
async def test_a_sign_in_loosens_nothing_of_the_operators(server, ada, inside, setting, named):
    await server.parts.provisioning.sign_ins.begin(ada.id, CLAUDE)
    await server.restart(**setting)
    assert named in str(await ada.refused("POST", "/api/v1/known-agents/claude/sign-in"))
    assert (await inside.run(f"curl -sS {MESSAGES_URL}")).status == 35
