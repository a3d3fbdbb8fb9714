"""What checkpoints cost, and those that undo a rollback, a reset or a move, on real machines."""

import asyncio
import hashlib
import json
import os

import pytest

from roost_server.backup.restore import restore
from roost_server.machines import storage
from roost_server.machines.disks import copies
from roost_vm.errors import RoostError
from tests.support.clients.api import Api
from tests.support.clients.backups import back_up
from tests.support.clients.machines import sh
from tests.support.hosts.containers import with_layers
from tests.support.hosts.vms import PATIENCE_SECONDS, VM, check_disk
from tests.support.stand_ins.fake_driver import FakeDriver

pytestmark = pytest.mark.e2e
MACHINE, CHECKPOINTS = "/api/v1/machine", "/api/v1/machine/checkpoints"
MB = 10**6


@pytest.fixture
async def machine(server, ada):
    return await server.parts.machines.of(ada.id)


async def names(user):
    return [each["name"] for each in await user.get(CHECKPOINTS)]


async def plant_as_the_last_release_did(machine, name):
    place = machine.record.folder / "checkpoints" / hashlib.sha256(name.encode()).hexdigest()[:16]
    place.mkdir(parents=True)
    await storage.copy(machine.driver.disk_path(machine.record.spec()), place / "disk")
    about = {"name": name, "created_at": 1.0, "driver": machine.driver.name, "size_bytes": 4096}
    (place / "checkpoint-v1.json").write_text(json.dumps(about))


async def test_ten_checkpoints_of_an_almost_unchanged_200_mb_home_take_under_400_mb(ada, machine):
    await sh(machine, f"head -c {200 * MB} /dev/urandom | split --bytes={MB} - part")
    for number in range(10):
        await sh(machine, f"echo {number} >> partaa")
        taken = await ada.post(CHECKPOINTS, {"name": str(number)})
    assert 200 * MB < await storage.allocated_bytes(machine.record.folder / "checkpoints") < 400 * MB
    assert taken["size_bytes"] - taken["shared_bytes"] < 2 * MB
    await storage.remove(machine.record.folder / "checkpoints")  # They are large.


async def test_a_reset_and_a_rollback_can_be_undone_and_the_latest_three_such_are_kept(server, ada, machine):
    await sh(machine, "echo one > file")
    await ada.post(CHECKPOINTS, {"name": "before-reset-1"})
    await sh(machine, "echo two > file")
    done = await server.cli("reset", "--yes", user=ada)
    assert done.stdout.endswith("To undo this: roost checkpoint rollback before-reset-2\n")
    await sh(machine, "test ! -e file && echo three > file")
    await ada.post(f"{CHECKPOINTS}/before-reset-2/rollback")
    assert await sh(machine, "cat file") == "two\n"
    await ada.post(f"{CHECKPOINTS}/before-rollback-3/rollback")
    assert await sh(machine, "cat file") == "three\n"
    await ada.post(f"{CHECKPOINTS}/before-reset-2/rollback")
    assert "before-reset-2" in await names(ada)
    await ada.post(f"{MACHINE}/reset")
    assert await names(ada) == ["before-reset-6", "before-rollback-5", "before-rollback-4", "before-reset-1"]


async def test_without_room_for_the_checkpoint_a_reset_asks_first(server, ada, machine, monkeypatch):
    async def fail(disk, place, *_):
        (place / "part").touch()
        raise RoostError("The machine's disk could not be copied: No space left on device.")

    await sh(machine, "touch file")
    monkeypatch.setattr(copies, "save", fail)
    refused = (await server.cli("reset", "--yes", user=ada)).stderr
    assert "No space left" in refused
    assert "--no-checkpoint" in refused
    assert (await sh(machine, "ls"), os.listdir(machine.record.folder / "checkpoints")) == ("file\n", [])
    await ada.post(f"{MACHINE}/reset?no_checkpoint=true")
    assert await sh(machine, "ls") == ""


async def test_a_checkpoint_is_listed_once_it_is_synced_and_programs_do_not_wait_for_that(ada, machine, monkeypatch):
    async def flush(path):
        if (path / "checkpoint-v1.json").exists() and not syncing.is_set():
            syncing.set()
            await synced.wait()
        await real_flush(path)

    real_flush, syncing, synced = storage.flush, asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(storage, "flush", flush)
    await sh(machine, "echo one > file")
    (machine.record.folder / "checkpoints/crashed.new/disk").mkdir(parents=True)
    slow = asyncio.create_task(ada.post(CHECKPOINTS, {"name": "slow"}))
    await syncing.wait()
    await sh(machine, "echo two > file")
    await ada.post(CHECKPOINTS, {"name": "quick"})
    assert await names(ada) == ["quick"]
    synced.set()
    await slow
    assert len(os.listdir(machine.record.folder / "checkpoints")) == 2
    await ada.post(f"{CHECKPOINTS}/slow/rollback")
    assert await sh(machine, "cat file") == "one\n"


async def test_a_move_that_fails_leaves_no_checkpoint(server, ada, machine):
    admin, other = await server.user("root", admin=True), FakeDriver()
    server.parts.machines.drivers.add("fake", lambda: other)
    await sh(machine, "true")
    other.fill_disk("start")
    await admin.refused("POST", "/api/v1/admin/machines/ada/move", {"driver": "fake"})
    assert await names(ada) == []


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "driver", ["sandbox", *(pytest.param(name, marks=[*VM, pytest.mark.slow]) for name in ("container", "qemu"))]
)
async def test_old_and_new_checkpoints_fork_and_come_back_from_a_backup_still_sharing(driver, start_server, tmp_path):
    settings = {"driver": driver, "memory_mib": 512, "boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS}
    state = tmp_path / "state"
    server = await start_server(**settings, state_dir=await with_layers(state) if driver == "container" else state)
    ada, machines = await server.user(), server.parts.machines
    machine = await machines.of(ada.id)
    await sh(machine, f"head -c {4 * MB} /dev/urandom > large; echo old > file; sync")
    if machine.abilities.sudo:  # A container's disk keeps these as whiteouts and attributes.
        await sh(machine, "sudo sh -c 'rm -r /etc/issue /etc/skel; mkdir /etc/skel; touch /etc/skel/mine'")
    describe = "md5sum large; ls -A /etc/skel /etc/issue 2>&1 || true"
    described = await sh(machine, describe)
    await machine.sleep()
    await plant_as_the_last_release_did(machine, "old")
    for name in ("first", "second"):
        await sh(machine, f"echo {name} > file")
        taken = await ada.post(CHECKPOINTS, {"name": name})
    assert taken["shared_bytes"] > 0.8 * taken["size_bytes"]
    await sh(machine, "echo now > file")
    fork = await machines.of(ada.id, (await ada.post(f"{MACHINE}/fork", {"name": "fork"}))["id"])
    assert await sh(fork, f"cat file; {describe}") == f"now\n{described}"
    await machines.remove(fork)
    await machine.sleep(cold=True)
    before = await storage.allocated_bytes(machine.record.folder / "checkpoints")
    await back_up(server, tmp_path / "backup")
    await server.stop()

    for part in state.iterdir():
        await storage.remove(part)
    await restore(server.parts.settings, tmp_path / "backup")
    server = await start_server(**settings, state_dir=state)
    ada = Api(server.session, server.url, ada.token, ada.id)
    machine = await server.parts.machines.of(ada.id)
    assert await storage.allocated_bytes(machine.record.folder / "checkpoints") < 1.05 * before
    await ada.delete(f"{CHECKPOINTS}/first")
    for name in ("old", "second"):
        await ada.post(f"{CHECKPOINTS}/{name}/rollback?discard_memory=true")
        assert await sh(machine, f"cat file; {describe}") == f"{name}\n{described}"
    await machine.sleep(cold=True)
    if machine.abilities.isolated:
        assert not await check_disk(machine.driver.disk_path(machine.record.spec()))
    await storage.remove(machine.record.folder)
    await storage.remove(tmp_path / "backup")
