"""When templates are built, used, given up and removed, over a fake Firecracker."""

import asyncio
import errno
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from roost_vm.drivers.microvm import driver as vm_driver
from roost_vm.drivers.microvm import templates
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.instance import VmInstance
from roost_vm.drivers.microvm.templates import Need
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.drivers.process import Process
from roost_vm.tasks import within
from tests.support.common.leaks import find_leaks
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

USUAL = Need("default", Shape(1, 128))
BOOT, LOAD = "/actions", "/snapshot/load"


def stored(host):
    return sorted((host.root / "cache/templates").glob("*"))


async def with_template(host, version="v1"):
    driver = await host.driver(version, use_templates=True)
    await driver.templates.keep([USUAL])
    return driver


async def start_by(host, driver, **changes):
    """The ways in which a start tried to get a guest running."""
    (host.root / "requests").write_text("")
    await (await driver.start(msgspec.structs.replace(host.spec, **changes))).stop()
    return [path for path, _ in host.requests() if path in (BOOT, LOAD)]


async def test_a_template_serves_its_own_image_and_size_and_goes_once_nothing_needs_it(fake_host, monkeypatch):
    # A thread that has collected holds its cache a moment longer. A lone one lets go before it collects again.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    driver = await with_template(fake_host)
    [old] = stored(fake_host)
    assert await start_by(fake_host, driver, disk_gib=5) == [LOAD]
    assert await start_by(fake_host, driver, memory_mib=256) == [BOOT]

    monkeypatch.setattr(templates, "UNUSED_SECONDS", 0)
    upgraded = await fake_host.driver("v2", use_templates=True)
    assert await start_by(fake_host, upgraded) == [BOOT]
    await upgraded.templates.keep([USUAL])
    assert await start_by(fake_host, upgraded) == [LOAD]
    assert old.exists()  # The other server still runs.
    del driver
    gc.collect()
    await upgraded.templates.keep([USUAL])
    assert (len(stored(fake_host)), old.exists()) == (1, False)
    await upgraded.templates.keep([])
    assert stored(fake_host) == []


async def test_a_damaged_template_is_never_loaded_and_is_built_again(fake_host):
    driver = await with_template(fake_host)
    [memory] = stored(fake_host)[0].glob("memory-*")
    memory.chmod(0o644)
    with memory.open("r+b") as file:
        file.seek(3 << 20)
        file.write(b"\1")
    assert await start_by(fake_host, driver) == [BOOT]
    await driver.templates.keep([USUAL])
    assert await start_by(fake_host, driver) == [LOAD]

    next(stored(fake_host)[0].glob("state-*")).unlink()
    assert await start_by(fake_host, await fake_host.driver(use_templates=True)) == [BOOT]
    assert stored(fake_host) == []


async def test_a_template_that_does_not_start_costs_a_boot_and_is_given_up_the_second_time(fake_host, monkeypatch):
    driver = await with_template(fake_host)
    fake_host.fail("fail-load")
    assert await start_by(fake_host, driver) == [LOAD, BOOT]
    await driver.templates.keep([USUAL])
    fake_host.fail("silent-after-restore")
    monkeypatch.setattr(vm_driver, "CLONE_SECONDS", 0.5)
    assert (await start_by(fake_host, driver))[-1] == BOOT
    await driver.templates.keep([USUAL])
    assert stored(fake_host) == []


async def test_a_failed_build_leaves_nothing_and_says_why(fake_host, caplog):
    fake_host.fail("fail-save")
    await with_template(fake_host)
    assert "No space left on device" in caplog.text
    assert stored(fake_host) == list((fake_host.root / "template-workshop").iterdir()) == []


async def test_a_sleep_never_writes_to_the_template_and_the_next_one_saves_only_changes(fake_host, monkeypatch):
    def link(source, target, real=os.link):
        if source.is_relative_to(fake_host.root / "cache"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        real(source, target)

    monkeypatch.setattr(os, "link", link)
    driver = await with_template(fake_host)
    instance = await driver.start(fake_host.spec)
    assert not (fake_host.folder.workplace / "memory").exists()
    await instance.suspend()
    await (await driver.resume(fake_host.spec)).suspend()
    saves = [body["snapshot_type"] for path, body in fake_host.requests() if path == "/snapshot/create"]
    assert saves == ["Full", "Full", "Diff"]
    assert [body["track_dirty_pages"] for path, body in fake_host.requests() if path == LOAD] == [False, True]
    assert len(list((fake_host.root / "copies").glob("memory-*"))) == 1
    await driver.drop_snapshot(fake_host.spec)


class Killed(BaseException):
    pass


async def die(*_):
    raise Killed


async def test_a_server_killed_before_a_copy_got_its_disk_leaves_nothing_to_adopt(fake_host, monkeypatch):
    driver = await with_template(fake_host)
    with monkeypatch.context() as patch:
        patch.setattr(vm_driver, "hand_over", die)
        patch.setattr(VmInstance, "stop", die)
        with pytest.raises(Killed):
            await driver.start(fake_host.spec)
    orphan = Process.adopt(fake_host.folder.record)
    assert await (await fake_host.driver()).find(fake_host.spec) is None
    assert not orphan.running
    await orphan.stop()


async def test_the_guest_of_a_build_that_a_killed_server_began_is_ended(fake_host):
    workshop = MachineFolder(fake_host.root / "template-workshop/firecracker")
    left = await (await fake_host.driver()).start(msgspec.structs.replace(fake_host.spec, folder=workshop.path))
    await (await fake_host.driver(use_templates=True)).templates.keep([])
    assert "killed" in await within(left.wait(), 10)
    assert find_leaks(workshop.path.parent) == []
    await left.stop()


async def test_a_server_builds_the_usual_template_and_one_for_each_size_that_has_booted(fake_host, start_server):
    server = await start_server()
    machines = server.parts.machines
    machines.drivers.add("firecracker", lambda: fake_host.make_driver(use_templates=True))
    machines.drivers.default = "firecracker"
    machine = await machines.of((await server.user()).id)
    await machine.record.save(vcpus=1)
    await machine.wake("test")
    await eventually(lambda: len([each for each in stored(fake_host) if not each.suffix]) == 2)
    await machine.sleep(cold=True)
    (fake_host.root / "requests").write_text("")
    await machine.wake("test")
    assert [path for path, _ in fake_host.requests()][:2] == [LOAD, "/drives/disk"]
