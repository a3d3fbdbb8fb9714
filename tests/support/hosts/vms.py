"""A machine on any driver, handled through the driver and the link alone, with no server."""

import asyncio
import contextlib
import os
import subprocess

import msgspec
import pytest

from roost_server.machines import storage
from roost_server.machines.commands.running import run
from roost_server.machines.lifecycle.attach import attach, shut_down
from roost_vm.drivers.container import layers
from roost_vm.drivers.container.driver import ContainerDriver
from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.firecracker.release import Release
from roost_vm.drivers.firecracker.vmm import Firecracker
from roost_vm.drivers.microvm import driver as vm_driver
from roost_vm.drivers.microvm.driver import VmDriver
from roost_vm.drivers.microvm.instance import VmInstance
from roost_vm.drivers.microvm.template_guest import hand_over
from roost_vm.drivers.microvm.templates import Need
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.drivers.qemu.vmm import Qemu
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.image.programs import require
from roost_vm.link import Services
from roost_vm.link.messages.core import Exec, Sync
from roost_vm.link.messages.terminals import ReadScreen, ScreenText, TypeText
from tests.support.common.leaks import find_leaks
from tests.support.common.waiting import eventually
from tests.support.hosts.containers import shared_images, with_layers

PATIENCE_SECONDS = 600
"""Emulation inside emulation on a busy computer is slow indeed."""
VM = [pytest.mark.vm, pytest.mark.timeout(3600)]  # The first such test builds the image.
ON_FIRECRACKER = [*VM, pytest.mark.firecracker]
EMULATED_HOST = "ROOST_TEST_EMULATED_KVM_HOST" in os.environ

SANDBOX = pytest.param("sandbox", marks=pytest.mark.e2e)
CONTAINER = pytest.param("container", marks=VM)
QEMU = pytest.param("qemu", marks=VM)
FIRECRACKER = pytest.param("firecracker", marks=ON_FIRECRACKER)
"""Under the jailer, if the tests run as root. In the emulated KVM host they do."""
UNJAILED = pytest.param("firecracker-unjailed", marks=[*ON_FIRECRACKER, pytest.mark.slow])


async def make_driver(name, folder, images=None):
    images = images or shared_images()
    if name == "sandbox":
        driver = SandboxDriver()
    elif name == "container":
        driver = ContainerDriver(images, await with_layers(folder) / layers.FOLDER_NAME, folder)
    elif name == "qemu":
        driver = VmDriver(Qemu(images.architecture), images, folder / "copies")
    else:
        release = Release(images.cache, images.architecture, url="http://127.0.0.1:9")
        driver = VmDriver(Firecracker(release, use_jailer=name == "firecracker"), images, folder / "copies")
    await driver.prepare()
    return driver


class Subject:
    """One machine. Tests can share it to save boots: `awake` gets it running from whatever state it was left in."""

    def __init__(self, name, driver, spec):
        self.name, self.driver, self.spec = name, driver, spec
        self.instance = self.link = self.boot_id = None
        self.services = Services()

    async def build_template(self):
        if isinstance(self.driver, VmDriver):
            await self.driver.templates.keep([Need(self.spec.profile, Shape(self.spec.vcpus, self.spec.memory_mib))])

    async def awake(self):
        if self.instance is None:
            begin = self.driver.resume if self.driver.is_suspended(self.spec) else self.driver.start
            self.instance = await begin(self.spec)
        if self.link is None or self.link.is_closed:
            self.link, greeted = await attach(self.instance, self.services, PATIENCE_SECONDS)
            self.boot_id = greeted.boot_id
        return self

    async def hang_up(self):
        link, self.link = self.link, None
        if link:
            link.close()
            await link.closed()

    async def sleep(self):
        await self.link.call(Sync(before_snapshot=True))
        await self.hang_up()
        await self.instance.suspend()
        self.instance = None

    async def shut_down(self):
        await shut_down(self.instance, self.link)
        self.instance = self.link = None

    async def stop(self):
        await self.hang_up()
        instance, self.instance = self.instance or await self.driver.find(self.spec), None
        if instance:
            await instance.stop()
        await self.driver.drop_snapshot(self.spec)

    def change(self, **changes):
        self.spec = msgspec.structs.replace(self.spec, **changes)

    async def run(self, script, stdin=b""):
        return await run(self.link, Exec(["bash", "-c", script]), stdin, limit=64 << 20)

    async def sh(self, script, stdin=b""):
        result = await self.run(script, stdin)
        assert result.status == 0, result
        return result.stdout.decode().strip()

    async def in_background(self, script):
        """Returns its pid."""
        return await self.sh(f"{{ {script}; }} </dev/null >/dev/null 2>&1 & echo $!")

    async def type(self, terminal, text):
        await self.link.call(TypeText(terminal, text))

    async def shows(self, terminal, text):
        async def on_screen():
            return text in (await self.link.call(ReadScreen(terminal), ScreenText)).text

        await eventually(on_screen, PATIENCE_SECONDS)


@contextlib.asynccontextmanager
async def subject_on(name, folder, images=None, *, template=False, **changes):
    """With `template`, a VM starts from one, as it does once a server has had time to build it."""
    vcpus = 1 if EMULATED_HOST else 2
    subject = Subject(name, await make_driver(name, folder, images), MachineSpec("m1", folder / "m1", vcpus, 256, 2))
    subject.change(**changes)
    try:
        if template:
            await subject.build_template()
        yield subject
    finally:
        await subject.stop()
        leaks = find_leaks(subject.spec.folder)
        await storage.remove(subject.spec.folder)  # A disk is large.
        await storage.remove(folder / layers.FOLDER_NAME)
    assert not leaks


@pytest.fixture
def copied(monkeypatch):
    """The VMs that have started from a template."""
    instances = []

    async def noted(instance):
        await hand_over(instance)
        instances.append(instance)

    monkeypatch.setattr(vm_driver, "hand_over", noted)
    return instances


async def killed_before_the_load(driver, spec):
    """Leave what a server leaves if it dies in a wake, once the VMM has started."""

    class Killed(BaseException):
        pass

    async def die(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver.vmm, "restore", die)
        patch.setattr(VmInstance, "stop", die)
        patch.setattr(driver, "_forget_snapshot", lambda *_, **__: None)
        with pytest.raises(Killed):
            await driver.resume(spec)


async def check_disk(disk):
    """What `e2fsck -fn` holds against the file system: nothing, if it was left clean."""
    result = await asyncio.to_thread(subprocess.run, [*require("e2fsck"), "-fn", disk], capture_output=True, text=True)
    needs_replay = "journal recovery" in result.stdout
    return result.stdout + result.stderr if result.returncode or needs_replay else ""
