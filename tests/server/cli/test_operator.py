"""`roost up` and the account commands, as an operator runs them."""

import re
import socket

import pytest

from tests.support.common.server import run_cli

pytestmark = pytest.mark.e2e


def one_sentence(result):
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


async def test_the_printed_link_logs_a_computer_in_and_out(server_process):
    server = server_process
    assert "A phone cannot reach this address" in server.output
    link = re.search(r"http\S+#pair=\S+", server.output)[0]
    assert "as owner" in (await server.cli("login", link)).stdout
    assert (server.state_dir.parent / "config/roost/login.json").stat().st_mode & 0o077 == 0
    assert "wrong, used or expired" in one_sentence(await server.cli("login", link))
    assert (await server.cli("logout")).returncode == 0
    assert "not logged in" in one_sentence(await server.cli("status"))


async def test_users_are_managed_beside_a_running_server_and_without_one(start_server):
    server = await start_server(public_url="https://roost.test")
    grace = await server.user("grace")
    assert (await server.cli("user", "add", "alan", "--admin")).returncode == 0
    paired = await server.cli("pair", "alan")
    assert "https://roost.test/#pair=" in paired.stdout
    assert "█" in paired.stdout
    assert "Add --yes" in one_sentence(await server.cli("user", "remove", "grace"))
    assert (await grace.get("/api/v1/me"))["name"] == "grace"
    assert (await server.cli("user", "remove", "grace", "--yes")).returncode == 0
    assert (await grace.refused("GET", "/api/v1/me")).status == 401
    await server.user("edsger")
    await server.stop()
    assert (await server.cli("user", "remove", "edsger", "--yes")).returncode == 0
    assert (await server.cli("user", "list")).stdout == "alan\tadmin\n"
    assert "no user named 'grace'" in one_sentence(await server.cli("token", "grace"))


async def test_each_common_mistake_gets_one_sentence(server, tmp_path):
    async def run(*args, **variables):
        return one_sentence(await run_cli(*args, env=server.environment() | variables))

    fresh = {"ROOST_STATE_DIR": str(tmp_path / "fresh")}
    assert "the port is taken" in await run("up", **fresh)
    assert "Another roost server" in await run("up", "--listen", "127.0.0.1:0")
    assert "bubblewrap" in await run("up", "--listen", "127.0.0.1:0", PATH=str(tmp_path), **fresh)
    assert "ROOST_MODEL" in await run("up", ROOST_MODLE="x")
    assert "token is wrong" in await run("status", ROOST_TOKEN="stale")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "Cannot reach" in await run("status", ROOST_TOKEN="any", ROOST_URL=nowhere)
