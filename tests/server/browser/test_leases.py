"""Leases: their limits, their owners, and each way that they end."""

import asyncio
import os
import signal

import pytest

from roost_server.browser.leases.lease import MAX_LIFE_SECONDS, Claim, Lease, admit
from roost_vm.errors import LimitError
from tests.support.common.waiting import eventually
from tests.support.stand_ins.shop import Driver, chromium_pid

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def server_settings(shop, upstreams):
    return upstreams.settings


@pytest.mark.browser
async def test_leases_are_limited_and_private_and_a_crash_frees_them(server, driver):
    first = (await driver.call("browser", "acquire"))["id"]
    second_writer = await driver.refused("browser", "acquire")
    assert second_writer.code == "conflict"
    assert f"already has a write lease, {first}" in second_writer.message

    await asyncio.gather(*(driver.call("browser", "acquire", "--mode", "read") for _ in range(4)))
    sixth = await driver.refused("browser", "acquire", "--profile", "other")
    assert "limit of 5 browser leases" in sixth.message
    assert "which lease" in (await driver.refused("browser", "read")).message

    bob = Driver(server, await server.user("bob"))
    assert f"You have no browser lease {first}" in (await bob.refused("browser", "read", "--lease", first)).message
    assert (await bob.user.refused("DELETE", f"/api/v1/browser/leases/{first}")).status == 404
    async with bob.user.socket(f"/api/v1/browser/leases/{first}/screen") as socket:
        assert (await socket.receive_json())["code"] == "not_found"
    assert "in use" in (await driver.user.refused("DELETE", "/api/v1/browser/profiles/default")).message

    leases = server.parts.browser.leases
    os.kill(chromium_pid(), signal.SIGKILL)
    await eventually(lambda: not leases.of(driver.user.id))
    assert "the browser crashed" in (await driver.refused("browser", "read", "--lease", first)).message
    await driver.call("browser", "acquire")
    assert "Sign in" in await driver.open("/")


@pytest.mark.slow
async def test_only_a_write_lease_saves_and_it_does_so_on_expiry_and_at_a_stop(server, driver, shop):
    shop.pages["/count"] = """<body><script>
        const [cookie, stored] = [+document.cookie.slice(2) + 1, +(localStorage.n ?? 0) + 1];
        document.cookie = `n=${cookie}`;
        localStorage.n = stored;
        document.body.append(`visit ${cookie} ${stored}`);
    </script>"""

    async def visit(*options):
        lease = await driver.call("browser", "acquire", *options)
        return lease["id"], (await driver.open("/count")).rpartition("visit ")[2]

    first, seen = await visit()
    assert seen == "1 1"
    assert (await driver.call("browser", "extend", "--seconds", 3600))["seconds_left"] > 3500
    server.parts.browser.leases.find(driver.user.id, first).expires_at = 0

    async def saved():
        return (await driver.user.get("/api/v1/browser"))["profiles"][0]["saved_at"]

    await eventually(saved)
    assert "it expired" in (await driver.refused("browser", "read", "--lease", first)).message
    assert (await visit("--mode", "read"))[1] == "2 2"
    assert await driver.call("browser", "release") == {"profile": "default", "saved": False}
    assert (await visit())[1] == "2 2"
    await server.restart()
    assert (await visit())[1] == "3 3"
    await driver.call("browser", "release")
    assert (await driver.approved("browser", "remove-profile", "--profile", "default"))[0] == []
    assert (await visit())[1] == "1 1"


@pytest.mark.slow
async def test_the_death_of_playwrights_driver_frees_the_leases_too(server, ada):
    leases = server.parts.browser.leases
    await leases.acquire(ada.id, "default", "write")
    pid = chromium_pid()
    with open(f"/proc/{pid}/stat") as status:
        parent = int(status.read().rpartition(")")[2].split()[1])
    with open(f"/proc/{parent}/cmdline") as command:
        assert "run-driver" in command.read()
    os.kill(parent, signal.SIGKILL)
    await eventually(lambda: not leases.of(ada.id), 150)
    await leases.acquire(ada.id, "default", "write")


async def test_a_missing_chromium_is_named(start_server, tmp_path):
    server = await start_server(chromium=str(tmp_path / "none"))
    ada = await server.user()
    assert "ROOST_CHROMIUM" in (await ada.get("/api/v1/browser"))["unavailable"]
    for _ in range(2):
        assert "ROOST_CHROMIUM" in (await ada.refused("POST", "/api/v1/browser/leases", {})).message


def test_the_server_has_a_limit_of_its_own():
    with pytest.raises(LimitError, match="server's limit of 2"):
        admit(Claim("ada", "a", "write"), [Claim("bob", "a", "write"), Claim("eve", "a", "write")], 2)


def test_a_lease_outlasts_a_wait_for_the_user_but_not_its_longest_life():
    now = 0
    lease = Lease(Claim("ada", "a", "write"), None, None, 10, lambda: now)
    with lease.kept():
        now = 500
        assert not lease.is_expired
    assert not lease.is_expired
    now = 1000
    assert lease.is_expired
    with lease.kept():
        now = MAX_LIFE_SECONDS
        assert lease.is_expired
