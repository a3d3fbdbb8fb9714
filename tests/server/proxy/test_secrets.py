"""Secrets, from the API and the command line to git, gh and curl in a real machine."""

import asyncio
import json
import shutil

import pytest
from aiohttp import web

from tests.support.clients.egress import Inside

pytestmark = pytest.mark.e2e
CHANGE = """
    git clone -q git@github.com:ada/app.git; cd app; git switch -qc mend
    head -c 3000000 /dev/urandom > large; git add large; git commit -qm Mend; git push -qu origin mend
"""


@pytest.fixture
async def server_settings(upstreams, forge):
    async def echo(request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        return web.json_response(headers | {"port": request.transport.get_extra_info("peername")[1]})

    forge.create("ada/app", {"README": "hello"})
    await upstreams.serve(echo, "api.example.com", "other.example.com")
    await upstreams.serve(forge.serve_git, "git.example.com")
    return upstreams.settings


async def seen(inside, *options, host="api.example.com"):
    status, body = await inside.curl(f"https://{host}/", *options)
    assert status == 200, body
    return json.loads(body)


async def test_git_clones_and_pushes_a_private_repository_by_its_ssh_address(server, inside, ada, forge):
    assert (await inside.run("git clone -q git@github.com:ada/app.git")).status == 128
    name = 'Ada "Ł" \\ Lovelace'
    options = ("--git-name", name, "--git-email", "ada@example.com")
    result = await server.cli("secret", "set", "github", *options, input=f"\ufeff{forge.token}\r\n", user=ada)
    assert result.returncode == 0, result.stderr

    await inside.sh(CHANGE)
    assert forge.git("ada/app", "log", "-1", "--format=%an %ae %s", "mend") == f"{name} ada@example.com Mend\n"
    assert {"host": "github.com", "secret": "github", "method": "POST"}.items() <= (
        await ada.get("/api/v1/egress/log")
    )[0].items()
    stranger = Inside(server, await server.user("bob"))
    assert (await stranger.run("git clone https://x:roost-placeholder-github@github.com/ada/app.git")).status == 128


async def test_another_forge_gets_its_own_login_and_rewritten_remotes(inside, ada, forge):
    new = {"value": forge.token, "kind": "git", "hosts": ["git.example.com"], "username": "oauth2"}
    await ada.put("/api/v1/secrets/work", new)
    assert await inside.sh("git clone -q ssh://git@git.example.com/ada/app.git; cat app/README") == "hello"
    login = await inside.sh("echo url=https://git.example.com | git credential fill")
    assert login.endswith("username=oauth2\npassword=roost-placeholder-work\n")


@pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed")
async def test_a_shell_that_was_running_before_the_token_was_set_opens_a_pull_request(inside, ada, forge):
    await inside.sh("mkfifo started go")
    script = f"gh --version; echo > started; cat go; {CHANGE} gh pr create --title Mend --body Why"
    shell = asyncio.create_task(inside.sh(script))
    await inside.sh("cat started")
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    await ada.put("/api/v1/git-identity", {"name": "Ada", "email": "ada@example.com"})
    await inside.sh("echo > go")
    assert "https://github.com/ada/app/pull/1" in await shell
    assert forge.pulls == [{"repository": "ada/app", "title": "Mend", "body": "Why", "head": "mend", "base": "main"}]


async def test_a_secret_goes_only_to_its_host_and_only_until_it_is_removed(inside, ada):
    new = {"value": "real", "hosts": ["API.example.com."], "header": "X-Key", "variable": "EXAMPLE_KEY"}
    await ada.put("/api/v1/secrets/example", new)
    placeholder = '-H "x-key: $EXAMPLE_KEY"'
    assert (await seen(inside, placeholder))["x-key"] == "real"
    assert (await seen(inside))["x-key"] == "real"
    assert (await seen(inside, "-H x-key:brought"))["x-key"] == "brought"
    assert (await seen(inside, placeholder, host="other.example.com"))["x-key"] == "roost-placeholder-example"
    assert "real" not in json.dumps(await ada.get("/api/v1/secrets"))

    await ada.delete("/api/v1/secrets/example")
    assert "x-key" not in await seen(inside, placeholder)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
async def test_a_request_that_could_carry_the_secret_elsewhere_is_refused(inside, ada, version):
    await ada.put("/api/v1/secrets/example", {"value": "real", "hosts": ["api.example.com"]})
    url = "https://api.example.com/"
    status, body = await inside.curl(url, version, "-H host:other.example.com")
    assert (status, "names another server" in body) == (421, True)
    assert (await inside.curl(url, version, "-X TRACE"))[0] == 403
    assert (await inside.curl(url, version, "--request-target @other.example.com/"))[0] == 400
    assert (await seen(inside, version, "-H host:API.example.com:443"))["authorization"] == "Bearer real"


async def test_a_shared_secret_reaches_every_user_until_they_set_their_own(server, inside, ada):
    admin = await server.user("root", admin=True)
    await inside.sh("true")
    command = ("secret", "set", "example", "--host", "api.example.com", "--variable", "EXAMPLE_KEY")
    refused = await server.cli(*command, "--shared", input="theirs", user=ada)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    await server.cli(*command, "--shared", input="shared", user=admin)
    assert (await seen(inside, '--oauth2-bearer "$EXAMPLE_KEY"'))["authorization"] == "Bearer shared"
    listed = await server.cli("secret", "list", user=ada)
    assert listed.stdout == "model    not set\nexample  api.example.com  $EXAMPLE_KEY  (shared)\n"
    assert (await ada.refused("DELETE", "/api/v1/secrets/example")).status == 404

    await server.cli(*command, input="own", user=ada)
    assert (await seen(inside))["authorization"] == "Bearer own"
    await server.cli("secret", "remove", "example", user=ada)
    assert (await seen(inside))["authorization"] == "Bearer shared"


async def test_users_share_no_connection_to_an_upstream(server, inside, ada):
    admin = await server.user("root", admin=True)
    await admin.put("/api/v1/admin/secrets/example", {"value": "shared", "hosts": ["api.example.com"]})
    ports = [(await seen(machine))["port"] for machine in (inside, inside, Inside(server, admin))]
    assert ports[0] == ports[1] != ports[2]


async def test_a_model_key_is_kept_only_if_the_api_accepts_it(start_server, upstreams):
    async def api(request):
        return web.json_response({}, status=200 if request.headers["x-api-key"] == "sk-good" else 401)

    await upstreams.serve(api, "api.anthropic.com")
    server = await start_server(**upstreams.settings, inference_url="https://api.anthropic.com")
    admin = await server.user("root", admin=True)
    assert "refused this key" in (await admin.refused("PUT", "/api/v1/admin/model-key", {"key": "sk-bad"})).message
    assert not (await admin.get("/api/v1/model-key"))["ready"]
    await server.cli("secret", "set", "model", "--shared", input="sk-good\n", user=admin)
    assert (await admin.get("/api/v1/model-key")).items() >= {"ready": True, "server": "stored", "own": False}.items()

    await server.restart(anthropic_api_key="sk-from-settings")
    assert (await admin.refused("PUT", "/api/v1/admin/model-key", {"key": "sk-good"})).status == 409
