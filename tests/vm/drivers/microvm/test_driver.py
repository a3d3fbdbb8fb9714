"""The VM driver's housekeeping and its answers to faults, over a fake Firecracker."""

import errno
import gc
import os
import subprocess

import msgspec
import pytest

from roost_vm.drivers.firecracker.api import open_api
from roost_vm.drivers.microvm import console
from roost_vm.drivers.microvm.instance import VmInstance
from roost_vm.drivers.process import Process
from roost_vm.errors import UnavailableError
from roost_vm.image.cache import Cache
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import killed_before_the_load


async def test_the_guests_fsync_is_honoured_and_only_its_own_disk_is_writable(fake_host):
    await (await (await fake_host.driver()).start(fake_host.spec)).stop()
    drives = [body for path, body in fake_host.requests() if path.startswith("/drives")]
    assert [(each["drive_id"], each["is_read_only"]) for each in drives] == [
        ("disk", False),
        ("system", True),
        ("code", True),
        ("skills", True),
    ]
    assert drives[0]["cache_type"] == "Writeback"
    assert [each.get("discard") for each in drives] == [True, None, None, None]
    assert [each["rate_limiter"]["bandwidth"] for each in drives] == [{"size": 512 << 20, "refill_time": 1000}] * 4


async def test_a_disk_grows_sparsely_and_never_shrinks(fake_host):
    driver = await fake_host.driver()
    for asked, expected in [(1, 1), (4, 4), (2, 4)]:
        await (await driver.start(msgspec.structs.replace(fake_host.spec, disk_gib=asked))).stop()
        disk = driver.disk_path(fake_host.spec).stat()
        assert (disk.st_size, disk.st_mode & 0o777) == (expected << 30, 0o600)
        assert disk.st_blocks < 100


async def test_a_refused_boot_gives_the_reason(fake_host):
    fake_host.fail("refuse-boot")
    with pytest.raises(UnavailableError, match="Firecracker refused /actions: Cannot load the kernel"):
        await (await fake_host.driver()).start(fake_host.spec)


async def test_after_an_upgrade_old_disks_stay_while_a_snapshot_needs_them(fake_host):
    await fake_host.asleep()
    gc.collect()  # The old server has gone.
    upgraded = await fake_host.driver("v2")
    assert len(Cache(fake_host.root / "cache/images").collect(unused_seconds=0)) == 1
    assert upgraded.is_outdated(fake_host.spec)

    instance = await upgraded.resume(fake_host.spec)
    assert (fake_host.folder.workplace / "code").read_text() == "code v1"
    assert upgraded.is_outdated(fake_host.spec)
    await instance.stop()
    assert not list(fake_host.root.rglob("*-v1"))

    instance = await upgraded.start(fake_host.spec)
    assert (fake_host.folder.workplace / "code").read_text() == "code v2"
    assert not upgraded.is_outdated(fake_host.spec)
    await instance.stop()
    with fake_host.folder.disk.open("rb") as disk:
        assert disk.read(7) == b"root v1"


async def test_with_the_cache_on_another_file_system_boot_files_are_copied_once(fake_host, monkeypatch):
    def link(source, target, real=os.link):
        if source.is_relative_to(fake_host.root / "cache"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        real(source, target)

    monkeypatch.setattr(os, "link", link)
    driver = await fake_host.asleep()
    other = msgspec.structs.replace(fake_host.spec, id="m2", folder=fake_host.root / "machines/m2")
    await (await driver.start(other)).suspend()
    assert (fake_host.root / "copies/system-v1").stat().st_nlink == 3

    upgraded = await fake_host.driver("v2")
    await upgraded.drop_snapshot(fake_host.spec)
    assert (fake_host.root / "copies/system-v1").exists()
    await upgraded.drop_snapshot(other)
    assert not list((fake_host.root / "copies").iterdir())


async def test_a_server_killed_while_saving_leaves_a_machine_that_runs_on(fake_host):
    forgotten = await (await fake_host.driver()).start(fake_host.spec)
    async with open_api(fake_host.folder.workplace / "api.sock") as api:
        await api.call("PATCH", "/vm", state="Paused")
        await api.call("PUT", "/snapshot/create", snapshot_path="state", mem_file_path="memory")
    driver = await fake_host.driver()
    instance = await driver.find(fake_host.spec)
    assert fake_host.requests()[-1] == ("/vm", {"state": "Resumed"})
    assert not driver.is_suspended(fake_host.spec)
    assert not (fake_host.folder.workplace / "memory").exists()
    await instance.stop()
    await forgotten.stop()


async def test_a_server_killed_before_the_boot_leaves_nothing(fake_host, monkeypatch):
    class Killed(BaseException):
        pass

    async def die(*_):
        raise Killed

    driver = await fake_host.driver()
    with monkeypatch.context() as patch:
        patch.setattr(driver.vmm, "boot", die)
        patch.setattr(VmInstance, "stop", die)
        with pytest.raises(Killed):
            await driver.start(fake_host.spec)
    orphan = Process.adopt(fake_host.folder.record)
    assert await (await fake_host.driver()).find(fake_host.spec) is None
    assert not orphan.running
    assert not fake_host.folder.boot.exists()
    await orphan.stop()


async def test_a_server_killed_while_waking_leaves_a_machine_that_the_next_one_wakes(fake_host):
    await killed_before_the_load(await fake_host.asleep(), fake_host.spec)
    driver = await fake_host.driver()
    instance = await driver.find(fake_host.spec)
    (await instance.connect()).close()
    assert not driver.is_suspended(fake_host.spec)
    assert [path for path, _ in fake_host.requests()].count("/snapshot/load") == 1
    await instance.stop()


async def test_the_disk_is_locked_for_exactly_as_long_as_the_vmm_lives(fake_host):
    def is_free():
        return subprocess.run(["flock", "-n", fake_host.spec.folder / "disk.lock", "true"]).returncode == 0

    instance = await (await fake_host.driver()).start(fake_host.spec)
    assert not is_free()
    await instance.stop()
    assert is_free()


async def test_a_flooded_console_keeps_its_log_small_and_the_machine_reachable(fake_host, monkeypatch):
    monkeypatch.setattr(console, "PAUSE_SECONDS", 0.01)
    fake_host.fail("flood-console")
    instance = await (await fake_host.driver()).start(fake_host.spec)
    logs = [fake_host.folder.console_log, fake_host.folder.console_log.with_suffix(".log.1")]
    await eventually(logs[1].exists)
    (await instance.connect()).close()
    await instance.stop()
    assert all(log.stat().st_size <= console.MAX_LOG_BYTES for log in logs if log.exists())


async def test_a_vmm_that_accepts_connect_and_never_answers_means_a_timeout_then_a_cold_boot(fake_host, start_server):
    server = await start_server(wake_seconds=0.3)
    machines = server.parts.machines
    machines.drivers.add("firecracker", fake_host.make_driver)
    machines.drivers.default = "firecracker"
    machine = await machines.of((await server.user()).id)
    await machine.wake("test")
    await machine.sleep(cold=False)
    fake_host.fail("silent-after-restore")
    assert not (await machine.wake("test")).is_closed
    steps = [path for path, _ in fake_host.requests() if path in ("/actions", "/snapshot/load")]
    assert steps == ["/actions", "/snapshot/load", "/actions"]
