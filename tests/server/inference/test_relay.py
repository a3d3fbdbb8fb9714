"""Model requests from a real machine: the token is swapped, the key stays outside, and refusals can be read."""

import asyncio
import gzip
import json
import shlex

import pytest

from tests.support.clients.egress import MESSAGE, MESSAGES_URL, Inside
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Refusal, say

BOTH_VERSIONS = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


@pytest.fixture
def server_settings(model):
    model.fallback = say("one two three")
    return {"inference_url": model.url, "anthropic_api_key": model.key}


def error_of(body):
    document = json.loads(body)
    assert document["type"] == "error"
    return document["error"]


async def test_the_token_is_swapped_for_the_key_on_both_versions_and_in_both_headers(inside, model):
    status, body = await inside.ask_model("--http1.1", "-H anthropic-beta:some-beta", stream=True)
    assert (status, "message_stop" in body) == (200, True)
    assert model.requests[0].headers["x-api-key"] == model.key
    assert model.requests[0].headers["anthropic-beta"] == "some-beta"

    bearer = '-H "authorization: Bearer $ANTHROPIC_API_KEY"'
    output = await inside.sh(
        f"curl -sS -o /dev/null -w '%{{http_version}}' {bearer} -d @- '{MESSAGES_URL}?beta=true'",
        json.dumps(MESSAGE).encode(),
    )
    assert output == "2"
    assert model.requests[1].path == "/v1/messages?beta=true"
    assert model.requests[1].headers["authorization"] == f"Bearer {model.key}"
    assert "roost-token" not in repr(model.requests)


@pytest.mark.e2e
@BOTH_VERSIONS
async def test_events_arrive_while_the_stream_is_open_and_a_cut_stream_is_cancelled_and_metered(
    inside, ada, model, version
):
    model.script(say("x" * 400 + " never", gate=asyncio.Event(), input_tokens=77))
    body = json.dumps(MESSAGE | {"stream": True})
    await inside.sh(f"""
        coproc {{ exec curl -sSN {version} -H "x-api-key: $ANTHROPIC_API_KEY" -d '{body}' {MESSAGES_URL}; }}
        grep -qm1 text_delta <&"${{COPROC[0]}}"; kill $COPROC_PID""")
    await eventually(lambda: model.requests[0].cancelled)
    [usage] = (await ada.get("/api/v1/usage"))["models"]
    assert (usage["model"], usage["input_tokens"], usage["output_tokens"]) == ("m", 77, 101)


@pytest.mark.e2e
@BOTH_VERSIONS
async def test_a_stream_that_breaks_upstream_breaks_for_the_program(inside, model, version):
    model.script(say("one two", fault="cut"))
    body = json.dumps(MESSAGE | {"stream": True})
    result = await inside.run(f"""curl -sS {version} -H "x-api-key: $ANTHROPIC_API_KEY" -d '{body}' {MESSAGES_URL}""")
    assert result.status in (18, 92), result.err


@pytest.mark.e2e
async def test_the_providers_errors_pass_unchanged_and_cost_nothing(inside, ada, model):
    model.script(Refusal(529, "Overloaded", {"retry-after": "7"}))
    status, output = await inside.ask_model("-i")
    assert status == 529
    assert "retry-after: 7" in output
    assert error_of(output.rpartition("\n")[2])["message"] == "Overloaded"
    assert (await ada.get("/api/v1/usage"))["models"] == []


@pytest.mark.e2e
async def test_a_token_works_only_in_its_own_machine_and_boot(server, inside, model):
    token = await inside.sh('printf %s "$ANTHROPIC_API_KEY"')
    assert (await Inside(server, await server.user("bob")).ask_model(key=token))[0] == 401

    await (await inside.machine()).sleep(cold=False)
    assert (await inside.ask_model(key=token))[0] == 200

    await (await inside.machine()).sleep(cold=True)
    status, body = await inside.ask_model(key=token)
    assert (status, error_of(body)["type"]) == (401, "authentication_error")
    assert (await inside.ask_model(key=""))[0] == 401
    assert len(model.requests) == 1


@pytest.mark.e2e
async def test_a_program_that_outlives_the_server_still_reaches_the_model(server_process, model):
    owner = await server_process.user()
    request = f"""curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" -d '{json.dumps(MESSAGE)}' {MESSAGES_URL}"""
    waiting = f"mkfifo go; setsid -f sh -c {shlex.quote(f'cat go; {request}')} < /dev/null > /dev/null 2>&1"
    assert (await server_process.cli("exec", "--", "sh", "-c", waiting, user=owner)).returncode == 0
    await server_process.kill()
    await server_process.start()
    await server_process.cli("exec", "--", "timeout", "30", "sh", "-c", "echo > go", user=owner)
    [seen] = await eventually(lambda: model.requests)
    assert seen.headers["x-api-key"] == model.key


@pytest.mark.e2e
async def test_the_real_key_is_nowhere_in_the_machine_the_database_or_the_log(server, inside, ada, model):
    await ada.put("/api/v1/secrets/github", {"value": "ghp_real-token-of-ada"})
    assert (await inside.ask_model())[0] == 200
    await ada.put("/api/v1/model-key", {"key": "sk-ant-real-key-of-ada"})
    assert (await inside.ask_model())[0] == 200

    search = "grep -rlsaF -D skip -f <(cat) /proc/[0-9]*/{environ,cmdline} /etc /home /run /tmp /memory || true"
    real = f"{model.key}\nsk-ant-real-key-of-ada\nghp_real-token-of-ada\n"
    assert await inside.sh(search, real.encode()) == ""
    assert "/run/roost/token" in await inside.sh(search, b"roost-token-\n")
    assert await inside.sh("stat -c %a /run/roost/token") == "600\n"

    log = json.dumps(await ada.get("/api/v1/egress/log")).encode()
    assert b"/v1/messages" in log
    for stored in (log, *(path.read_bytes() for path in server.state_dir.glob("roost.db*"))):
        assert not any(secret.encode() in stored for secret in [*real.split(), "roost-token-"])


@pytest.mark.e2e
async def test_the_shared_key_reaches_nothing_stored_and_an_own_key_does(inside, ada, model):
    token = '-H "x-api-key: $ANTHROPIC_API_KEY"'
    assert (await inside.curl("https://api.anthropic.com/v1/models", token))[0] == 200
    assert (await inside.curl("https://api.anthropic.com/api/hello"))[0] == 200
    status, body = await inside.curl("https://api.anthropic.com/v1/files", token)
    assert (status, error_of(body)["type"]) == (403, "permission_error")
    status, body = await inside.ask_model(thread={"type": "create"})
    assert (status, "'thread'" in error_of(body)["message"]) == (403, True)
    assert (await inside.ask_model("-H anthropic-workspace-id:other"))[0] == 200
    assert ["anthropic-workspace-id" in request.headers for request in model.requests] == [False]

    await ada.put("/api/v1/model-key", {"key": "sk-ant-own"})
    assert (await inside.ask_model(thread={"type": "create"}))[0] == 200
    assert model.requests[1].headers["x-api-key"] == "sk-ant-own"
    assert (await inside.curl("https://api.anthropic.com/v1/files", token))[0] == 404


@pytest.mark.e2e
async def test_a_key_that_the_program_brings_passes_unchanged_if_the_policy_allows_the_host(server, inside, ada, model):
    assert (await inside.ask_model(key="sk-ant-brought", thread={"type": "create"}))[0] == 200
    assert model.requests[0].headers["x-api-key"] == "sk-ant-brought"
    assert (await ada.get("/api/v1/usage"))["models"] == []

    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    assert (await inside.ask_model(key="sk-ant-brought"))[0] == 403
    assert (await inside.ask_model())[0] == 200
    assert (await inside.ask_model(tools=[{"type": "web_fetch_20250910", "name": "web_fetch"}]))[0] == 403

    await ada.put("/api/v1/egress/policy", {"mode": "open"})
    await server.restart(own_model_keys=False)
    assert (await inside.ask_model(key="sk-ant-brought"))[0] == 403


@pytest.mark.e2e
async def test_a_spent_budget_is_an_api_error_that_outlasts_a_restart(server, inside, ada, model):
    admin = await server.user("root", admin=True)
    assert "a budget of 20" in (await server.cli("egress", "budget", "ada", "20", user=admin)).stdout
    assert [(await inside.ask_model(stream=stream))[0] for stream in (True, False)] == [200, 200]
    await server.restart()
    status, output = await inside.ask_model("-i")
    assert (status, "x-should-retry: false" in output) == (402, True)
    error = error_of(output.rpartition("\n")[2])
    assert (error["type"], "budget of 20 tokens" in error["message"]) == ("billing_error", True)
    assert {each["user_id"]: each["spent_tokens"] for each in await admin.get("/api/v1/admin/usage")} == {
        ada.id: 30,
        admin.id: 0,
    }

    await ada.put("/api/v1/model-key", {"key": "sk-ant-own"})
    assert (await inside.ask_model())[0] == 200
    usage = await ada.get("/api/v1/usage")
    assert usage["spent_tokens"] == 30
    assert [(each["payer"], each["requests"]) for each in usage["models"]] == [("server", 2), ("user", 1)]
    assert "m (server's key): 2 requests, 20 in, 10 out" in (await server.cli("egress", "usage", user=ada)).stdout


@pytest.mark.e2e
async def test_with_no_key_the_error_says_how_to_set_one_and_setting_it_needs_no_restart(start_server, model):
    server = await start_server(inference_url=model.url)
    admin = await server.user("root", admin=True)
    inside = Inside(server, admin)
    status, body = await inside.ask_model()
    assert (status, "Settings, under Model key" in error_of(body)["message"]) == (401, True)

    model.script(say("hello"))
    key = await admin.put("/api/v1/admin/model-key", {"key": " sk-ant-pasted\r\n"})
    assert (key["ready"], key["server"], key["own"]) == (True, "stored", False)
    assert (await inside.ask_model())[0] == 200
    assert model.requests[0].headers["x-api-key"] == "sk-ant-pasted"


@pytest.mark.e2e
async def test_an_unreachable_model_is_one_sentence(server, inside, model):
    await model.__aexit__()
    status, body = await inside.ask_model()
    assert status == 503
    assert error_of(body)["message"] == (
        "The model is out of reach (roost could not reach 127.0.0.1: Connection refused). "
        "If that lasts, tell the server's admin."
    )


@pytest.mark.e2e
@pytest.mark.parametrize("options", ["--http1.1", "--http2", "--http1.1 -H transfer-encoding:chunked"])
async def test_a_request_over_the_limit_is_refused_by_name(inside, model, options):
    script = f'head -c 33000000 /dev/zero | curl -s {options} -H "x-api-key: $ANTHROPIC_API_KEY" --data-binary @- '
    assert "32 MB" in error_of((await inside.run(script + MESSAGES_URL)).out)["message"]
    assert (await inside.ask_model(options, messages=[{"role": "user", "content": "x" * 3_000_000}]))[0] == 200
    assert [len(request.last_text) for request in model.requests] == [3_000_000]


@pytest.mark.e2e
async def test_a_compressed_body_is_screened_too(inside):
    async def send(**fields):
        options = '-H "x-api-key: $ANTHROPIC_API_KEY" -H content-encoding:gzip --data-binary @-'
        return (await inside.curl(MESSAGES_URL, options, stdin=gzip.compress(json.dumps(MESSAGE | fields).encode())))[0]

    assert [await send(), await send(container="c"), await send(system=" " * 33_000_000)] == [200, 403, 413]


@pytest.mark.e2e
async def test_a_machine_can_be_left_with_no_token_and_no_route(server, inside, ada, model):
    token = await inside.sh('printf %s "$ANTHROPIC_API_KEY"')

    await ada.patch("/api/v1/agent", {"placement": "host"})
    assert await inside.sh('printf %s "$ANTHROPIC_API_KEY"; cat /run/roost/token') == ""
    assert [(await inside.ask_model(key=key))[0] for key in (token, "sk-ant-brought")] == [403, 403]
    assert model.requests == []
