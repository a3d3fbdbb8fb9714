"""A user moves from a real sandbox to a real container, and back by a checkpoint."""

import asyncio
import os
import re

import pytest

from roost_server.machines.disks import upgrading
from roost_server.machines.states import State
from roost_vm.errors import RoostError
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.clients.machines import sh
from tests.support.common.waiting import eventually
from tests.support.hosts.containers import with_layers
from tests.support.hosts.vms import VM
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.registries import apt_archive

pytestmark = pytest.mark.e2e
UPGRADE, CHECKPOINTS = "/api/v1/machine/upgrade", "/api/v1/machine/checkpoints"
FURNISH = "mkdir 'a é'; head -c 300000 /dev/urandom > 'a é/data'; chmod 751 'a é/data'; ln 'a é/data' .b; ln -s no link"
DESCRIBE = "sha256sum .b; stat -c '%a %U %Y %h' 'a é/data'; readlink link"
INSTALL = "sudo apt-get update -qq --error-on=any && sudo apt-get install -qq greeting >/dev/null && cat /greeting"


def with_image(test):
    for mark in VM:
        test = mark(test)
    return test


@with_image
async def test_sudo_leads_to_an_upgrade_after_which_apt_works_and_home_and_memory_are_there(
    container_state, start_server, upstreams, model, attach, tmp_path
):
    await upstreams.serve(apt_archive(tmp_path), "apt.test")
    server = await start_server(state_dir=container_state, **model_settings(model), **upstreams.settings)
    ada = await server.user()
    inside, viewer = Inside(server, ada), await attach(ada)
    await viewer.run("sudo apt-get install greeting")
    await viewer.shows("roost machine upgrade --yes")
    before = await inside.sh(f"{FURNISH}; echo fact > /memory/unsaved.md; {DESCRIBE}")

    done = await server.cli("machine", "upgrade", "--yes", user=ada)
    said = "The machine is a container, with sudo and apt.\nTo undo this: roost checkpoint rollback before-move-1\n"
    assert (done.returncode, done.stdout) == (0, said), done.stderr
    assert await inside.sh(DESCRIBE) == before
    assert not ((await inside.machine()).record.folder / "files").exists()
    source = "deb [trusted=yes] https://apt.test /"
    await inside.sh(f"sudo rm /etc/apt/sources.list.d/*; echo '{source}' | sudo tee /etc/apt/sources.list")
    model.script(call("bash", command=f"{INSTALL} /memory/unsaved.md"), say("Installed."))
    chat = await Chat.start(ada)
    assert await chat.turn("Install greeting") == "Installed."
    assert "hello from apt\nfact" in model.requests[-1].last_text


@with_image
@pytest.mark.slow
async def test_a_checkpoint_takes_the_machine_back_to_what_it_was(container_state, start_server):
    server = await start_server(state_dir=container_state)
    ada = await server.user()
    machine = await server.parts.machines.of(ada.id)
    await sh(machine, "echo sandbox > note")
    await ada.post(CHECKPOINTS, {"name": "before"})
    await ada.post(UPGRADE)
    assert (await ada.post(f"{CHECKPOINTS}/before-move-1/rollback"))["driver"] == "sandbox"
    await ada.post(UPGRADE)
    pid = await sh(machine, "echo container > note; sudo rm /usr/bin/jq; sleep 100 >&- 2>&- & echo $!")
    await ada.post(CHECKPOINTS, {"name": "after"})
    await sh(machine, f"kill -0 {pid.strip()} && sudo touch /usr/bin/jq")
    await ada.post(f"{CHECKPOINTS}/after/rollback")
    await sh(machine, "! test -e /usr/bin/jq")

    back = await server.cli("checkpoint", "rollback", "before", "--yes", user=ada)
    assert "a sandbox again" in back.stdout, back.stderr
    assert await sh(machine, "cat note; ! sudo true") == "sandbox\n"
    assert not (machine.record.folder / "container").exists()
    assert (await ada.post(f"{CHECKPOINTS}/after/rollback"))["driver"] == "container"
    assert await sh(machine, "sudo cat note; ! test -e /usr/bin/jq") == "container\n"

    await server.restart(driver_upgrades=False)
    assert "ask an admin" in (await ada.refused("POST", f"{CHECKPOINTS}/before/rollback")).message


async def test_an_upgrade_that_is_forbidden_or_cannot_work_leaves_the_machine_running(server, ada, monkeypatch):
    await server.restart(driver_upgrades=False)
    assert not (await ada.get("/api/v1/machine"))["upgradable"]
    assert (await ada.refused("POST", UPGRADE)).status == 403
    await server.restart(driver_upgrades=True)
    machine = await server.parts.machines.of(ada.id)
    link = await machine.wake("test")
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: 54321)
        assert "subordinate ids" in (await ada.refused("POST", UPGRADE)).message
    assert machine.link is link


@with_image
@pytest.mark.slow
async def test_an_upgrade_outlasts_its_request_and_tells_how_it_ended(container_state, start_server, monkeypatch):
    server = await start_server(state_dir=container_state)
    ada, driver = await server.user(), server.parts.machines.drivers.get("container")
    machine, builds, try_out = await server.parts.machines.of(ada.id), asyncio.Queue(), driver.try_out

    async def build():
        if failure := await builds.get():
            raise failure
        await try_out()

    monkeypatch.setattr(driver, "try_out", build)
    monkeypatch.setattr(upgrading, "WAIT_SECONDS", 0.01)
    await sh(machine, "echo kept > note")
    assert [(await ada.post(UPGRADE))["upgrading"] for _ in range(2)] == [True, True]
    assert machine.state is State.AWAKE
    builds.put_nowait(RoostError("The mirror is down."))
    await eventually(lambda: not machine.upgrading)
    assert machine.notice == "The upgrade failed. The mirror is down."

    monkeypatch.setattr(upgrading, "WAIT_SECONDS", 0.2)
    command = asyncio.create_task(server.cli("machine", "upgrade", "--yes", user=ada))
    await eventually(lambda: machine.view().upgrading)
    assert (await ada.post(UPGRADE))["upgrading"]
    builds.put_nowait(None)
    assert (await command).returncode == 0
    await machine.next_link()
    assert (machine.notice, await sh(machine, "sudo cat note")) == (upgrading.DONE, "kept\n")


@with_image
@pytest.mark.slow
@pytest.mark.parametrize("home_mib", [60, 40], ids=["while packing", "while unpacking"])
async def test_a_disk_that_fills_in_the_move_loses_nothing(small_disk, start_server, home_mib):
    server = await start_server(state_dir=await with_layers(small_disk / "state"))
    ada = await server.user()
    machine = await server.parts.machines.of(ada.id)
    before = await sh(machine, f"{FURNISH}; head -c {home_mib}M /dev/urandom > big; sha256sum big; {DESCRIBE}")
    assert re.search(r"No space left|too full for the move", (await ada.refused("POST", UPGRADE)).message)
    assert await ada.get(CHECKPOINTS) == []
    assert "too full for the move" in (await ada.refused("POST", f"{UPGRADE}?no_checkpoint=true")).message
    assert (machine.driver.name, list(machine.record.folder.glob("container*"))) == ("sandbox", [])
    assert await sh(machine, f"sha256sum big; {DESCRIBE}") == before

    await sh(machine, "rm big")
    assert (await ada.post(UPGRADE))["driver"] == "container"
    assert before.endswith(await sh(machine, DESCRIBE))
