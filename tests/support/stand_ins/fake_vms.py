"""The real Firecracker driver over the fake program and an image of tiny files, for tests of faults."""

import json
import sys
from pathlib import Path

import pytest

from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.firecracker.release import Release
from roost_vm.drivers.firecracker.vmm import Firecracker
from roost_vm.drivers.microvm.driver import VmDriver
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.image.builder import Image, Images
from tests.support.common.leaks import find_leaks

ROLES = ("kernel", "initramfs", "system", "code", "skills", "root")


class TinyImages(Images):
    def __init__(self, folder, version):
        super().__init__(folder)
        self.version = version

    async def get(self, profile="default", **_):
        async def build(folder):
            for role in ROLES:
                (folder / f"{role}-{self.version}").write_text(f"{role} {self.version}")

        entry = self.cache.entry("tiny", self.version)
        await self.cache.fill(entry, build)
        self._built[profile] = Image(*(entry / f"{role}-{self.version}" for role in ROLES))
        return self._built[profile]


class FakeHost:
    def __init__(self, folder):
        self.root = folder
        self.program = folder / "firecracker"
        source = Path(__file__).with_name("fake_firecracker.py").read_text()
        self.program.write_text(f"#!{sys.executable}\nimport sys; sys.path[:] = {sys.path}\n{source}")
        self.program.chmod(0o755)
        self.spec = MachineSpec("m1", folder / "machines/m1", 1, 128, 1)
        self.folder = MachineFolder(self.spec.folder)
        self.fail()

    def fail(self, *faults):
        (self.root / "faults").write_text("\n".join(faults))

    def requests(self):
        return [tuple(json.loads(line)) for line in (self.root / "requests").read_text().splitlines()]

    def make_driver(self, version="v1", use_templates=False):
        images = TinyImages(self.root / "cache", version)
        release = Release(images.cache, images.architecture, self.program)
        vmm = Firecracker(release, use_jailer=False, check_host=lambda: None)
        return VmDriver(vmm, images, self.root / "copies", use_templates=use_templates)

    async def driver(self, version="v1", use_templates=False):
        driver = self.make_driver(version, use_templates)
        await driver.prepare()
        return driver

    async def asleep(self):
        driver = await self.driver()
        await (await driver.start(self.spec)).suspend()
        return driver


@pytest.fixture
async def fake_host(tmp_path):
    host = FakeHost(tmp_path)
    yield host
    leaks = find_leaks(host.spec.folder)
    if instance := await host.make_driver().find(host.spec):
        await instance.stop()
    assert not leaks
