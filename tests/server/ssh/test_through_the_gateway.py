"""`roost ssh-config`, and the connections that its block makes."""

import asyncio
import random
import subprocess

import pytest

from tests.support.common.server import ROOST

pytestmark = pytest.mark.e2e

DATA = random.Random(3).randbytes(5_000_000)


@pytest.fixture
def server_settings():
    return {"ssh_listen": "off"}


async def test_a_login_and_one_command_are_enough_and_the_users_own_settings_stay(laptop, box):
    own = b"# caf\xe9\r\nUser other\r\nHost work\r\n  Port 2222\r\nHost *\r\n  StrictHostKeyChecking no\r\n"
    dotfile = laptop.folder / "dotfile"
    dotfile.write_bytes(own)
    laptop.config.parent.mkdir()
    laptop.config.symlink_to(dotfile)
    await laptop.roost("ssh-config", "--install")
    assert "Run `ssh roost`" in (await laptop.roost("ssh-config", "--install")).stdout
    assert dotfile.read_bytes().count(b"Host roost\n") == 1
    assert {b"user other", b"port 2222"} <= set((await laptop.run("ssh", "-G", "work")).stdout.splitlines())

    done = await laptop.run("ssh", "roost", "cat; echo $SSH_CLIENT >&2; exit 7", input=DATA, status=7)
    assert (done.stdout == DATA, done.stderr.split()[0]) == (True, "127.0.0.1")

    (pinned,) = (laptop.folder / ".config/roost").glob("*.known_hosts")
    pinned.write_text(f"{pinned.stem} {laptop.key.export_public_key().decode()}")
    assert "Host key verification failed" in (await laptop.run("ssh", "roost", "true", status=255)).stderr

    assert "of your own" in (await laptop.roost("ssh-config", "--install", "--name", "work", status=1)).stderr
    await laptop.roost("ssh-config", "--remove")
    assert dotfile.read_bytes() == own


@pytest.mark.parametrize("cause", ["revoked", pytest.param("suspended", marks=pytest.mark.slow)])
async def test_revoking_the_device_or_suspending_the_user_ends_its_connections(server, ada, laptop, cause):
    await laptop.roost("ssh-config", "--install")
    async with laptop.start("ssh", "roost", "echo in; cat") as client:
        assert await client.stdout.readline() == b"in\n"
        if cause == "revoked":
            device = next(each for each in await ada.get("/api/v1/devices") if not each["current"])
            await ada.delete(f"/api/v1/devices/{device['id']}")
        else:
            await server.parts.suspend_user(ada.id)
        assert await client.wait() == 255
        assert cause in (await client.stderr.read()).decode()
    assert "roost: " in (await laptop.run("ssh", "roost", "true", status=255)).stderr


@pytest.mark.slow
async def test_a_printed_block_leads_to_the_machine_that_it_names(server, ada, laptop, tmp_path):
    assert "no such machine" in (await laptop.roost("ssh-config", "--machine", "Old PC", status=1)).stderr
    token = (await ada.post("/api/v1/machines", {"name": "Old PC"}))["token"]
    env = server.environment() | {"ROOST_TOKEN": token, "HOME": str(tmp_path), "SHELL": "/bin/bash"}
    joined = await asyncio.create_subprocess_exec(*ROOST, "connect", env=env, stdin=subprocess.DEVNULL)
    try:
        laptop.config.parent.mkdir()
        laptop.config.write_text((await laptop.roost("ssh-config", "--machine", "Old PC")).stdout)
        await (await server.parts.machines.of(ada.id, "Old PC")).next_link()
        assert (await laptop.run("ssh", "roost-old-pc", "pwd")).stdout.decode() == f"{tmp_path}\n"
    finally:
        joined.terminate()
        await joined.wait()
    assert (await server.parts.machines.of(ada.id)).state == "off"
