"""Runs the Firecracker tests on a computer without KVM, inside an emulated one that has it.

QEMU's emulated processor offers AMD-V, so its guest can load kvm_amd and run the real Firecracker. That guest boots
roost's own kernel and root template, with a disk of wheels and cached images and a disk with this checkout, and runs
pytest as root. Nothing it writes reaches those disks.

Tests marked `firecracker` run directly where KVM is usable. Elsewhere, those marked `kvm_host` run them in there.
A test that needs a browser stays outside, and has only the server run in there.
"""

import asyncio
import contextlib
import importlib.metadata
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from roost_vm.drivers.firecracker.release import Release
from roost_vm.drivers.kvm import kvm_is_usable
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.drivers.qemu.vmm import Qemu
from roost_vm.errors import RoostError
from roost_vm.image import code, system
from roost_vm.image.cache import remove_tree
from roost_vm.image.disks import as_root, make_read_only_disk
from roost_vm.image.kernel import make_initramfs
from roost_vm.image.programs import require, run
from tests.support.hosts.vms import shared_images

CHECKOUT = Path(__file__).parents[3]
WHEELS = ("roost", "pytest", "pytest-asyncio", "pytest-timeout", "pyte")
MODULES = ("virtio_mmio", "virtio_blk", "virtio_net", "kvm_amd")
CLOCK_SLOWDOWN = 6
START = """
mount -t ext4 /dev/vda /new
mount -t ext4 -o noinit_itable /dev/vdb /new/srv
mount -t ext4 -o ro /dev/vdc /new/opt
mount -o move /dev /new/dev
exec switch_root /new /bin/sh /opt/init.sh
"""
INIT = """
mount() {{ /opt/bin/busybox mount "$@"; }}
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /dev/pts /dev/shm; mount -t devpts pts /dev/pts
/opt/bin/busybox ip link set lo up
cp -a /opt/cache/. /srv/cache/images/
export PATH=/opt/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 TMPDIR=/srv/tmp ROOST_CACHE_DIR=/srv/cache
export PYTHONPATH=/opt/roost/server:/opt/roost/vm:/opt/roost/harness:/srv/wheels ROOST_TEST_EMULATED_KVM_HOST=1
firecracker --version | head -1
{script}
/opt/bin/busybox reboot -f
"""
PYTEST = """
cp -a /opt/roost/tests /opt/roost/pyproject.toml /root; cd /root
python3 -m pytest -p no:anyio --noconftest -p tests.support.hosts.inside_kvm_host {arguments} | cat
echo "figures: $(cat bench.json 2>/dev/null | tr -d '\\n')"
"""
SERVED_PORTS = (7700, 7800)
"""The gateway's, and the first preview's."""
# QEMU hands connections to the network card, and the server listens on loopback. The machine is made small enough for
# this host, which has one processor and writes a snapshot of all its memory under emulation.
SERVE = """
busybox ip address add 10.0.2.15/24 dev eth0; busybox ip link set eth0 up
for port in {ports}; do busybox nc -ll -p 1$port -e busybox nc 127.0.0.1 $port & done
cp /opt/store /etc/ssl/certs/ca-certificates.crt
export XDG_STATE_HOME=/srv ROOST_UPSTREAMS={upstreams} ROOST_VCPUS=1 ROOST_MEMORY_MIB={memory_mib} ROOST_DISK_GIB=2
python3 -m roost_server up
"""
E2FSCK = """#!/bin/sh
exec /lib64/ld-linux-x86-64.so.2 --library-path {runtime}/usr/lib/x86_64-linux-gnu {runtime}/usr/sbin/e2fsck "$@"
"""


def has_kvm():
    with contextlib.suppress(RoostError):
        return kvm_is_usable()
    return False


def pytest_configure(config):
    config.addinivalue_line("markers", "firecracker: needs KVM; without it, runs inside the emulated KVM host")
    config.addinivalue_line("markers", "kvm_host: runs the `firecracker` tests inside the emulated KVM host")


def pytest_collection_modifyitems(config, items):
    elsewhere = "kvm_host" if has_kvm() else "firecracker"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(elsewhere)])
    items[:] = [item for item in items if not item.get_closest_marker(elsewhere)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("firecracker") or item.get_closest_marker("kvm_host"):
        images = shared_images()
        if Release(images.cache, images.architecture).installed() is None:
            pytest.skip("there is no Firecracker binary: put `firecracker` and `jailer` on PATH")


async def _install_packages(architecture, runtime, target):
    """Those with compiled code are installed for the guest's Python. The rest are copied: one of them has no wheel."""
    names = {each.partition("==")[0] for each in system.installed_versions(WHEELS)} - {"roost"}
    compiled = {name for name in names if any(file.suffix == ".so" for file in importlib.metadata.files(name))}
    await system.install_wheels(architecture, runtime, compiled, target)
    for file in (file for name in names - compiled for file in importlib.metadata.files(name)):
        # A package built from source may list files that it never installed.
        if not {"..", "__pycache__"} & set(file.parts) and file.locate().exists() and not (target / file).exists():
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), target / file)
    await system.compile_python(architecture, runtime, target)


async def _work_disk(images, image):
    """The large parts, which seldom change. Machines live on this disk too, so that boot files can be linked."""
    runtime = await images.runtime()
    entries = [runtime, await images.programs(), image.kernel.parent, image.system.parent, image.root.parent]

    async def build(folder):
        tree = folder / "tree"
        await _install_packages(images.architecture, runtime, tree / "wheels")
        for name in ("cache/images", "tmp"):
            (tree / name).mkdir(parents=True)
        await run(["cp", "-al", *entries, tree / "cache/images"], doing="Linking the image")
        options = ["-q", "-t", "ext4", "-O", "^has_journal", "-T", "largefile", "-N", "100000", "-m", "0"]
        await run([*as_root(), *require("mke2fs"), *options, "-d", tree, folder / "work", "8G"], doing="Making a disk")
        remove_tree(tree)

    entry = images.cache.entry("kvmhost", (1, [each.name for each in entries], system.installed_versions(WHEELS)))
    await images.cache.fill(entry, build)
    return entry / "work"


async def _checkout_disk(images, image, script, cached, files, folder):
    tree, runtime = folder / "tree", await images.runtime()
    for name in ("server", "vm", "harness", "tests"):
        code.write_folder(code.read_folder(CHECKOUT / name), tree / "roost" / name)
    await system.compile_python(images.architecture, runtime, tree / "roost")
    shutil.copy(CHECKOUT / "pyproject.toml", tree / "roost")
    metadata = tree / "roost/server/roost-0.dist-info"
    code.write_folder({"METADATA": code.File(b"Name: roost\nVersion: 0\n")}, metadata)
    for entry in (image.code.parent, image.skills.parent, *cached):
        shutil.copytree(entry, tree / "cache" / entry.name)
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(images.cache.folder / "generation", tree / "cache")
    programs = await Release(images.cache, images.architecture).programs()
    (tree / "bin").mkdir()
    shutil.copy(programs.firecracker, tree / "bin/firecracker")
    shutil.copy(programs.require_jailer(), tree / "bin/jailer")
    shutil.copy(image.kernel.with_name("busybox"), tree / "bin")
    e2fsck = E2FSCK.format(runtime=f"/srv/cache/images/{runtime.name}")
    scripts = {"bin/e2fsck": e2fsck, "init.sh": INIT.format(script=script), **files}
    code.write_folder({name: code.File(text.encode(), executable=True) for name, text in scripts.items()}, tree)
    await make_read_only_disk(tree, folder / "checkout")
    remove_tree(tree)
    return next(folder.glob("checkout-*"))


async def prepare():
    """Build all that needs a package mirror."""
    await _work_disk(shared_images(), await shared_images().get())


@contextlib.asynccontextmanager
async def _booted(folder, script, output, *, cached=(), files=None, devices=()):
    """Yield QEMU's process. `files` are texts, by their names under /opt."""
    images = shared_images()
    image = await images.get()
    disks = {
        "root": image.root,
        "work": await _work_disk(images, image),
        "checkout": await _checkout_disk(images, image, script, cached, files or {}, folder),
    }
    (folder / "initramfs").write_bytes(make_initramfs(image.kernel.parent, MODULES, START))
    (folder / "kernel").symlink_to(image.kernel)
    qemu = Qemu(images.architecture)
    await qemu.prepare()
    argv = qemu.board(Shape(vcpus=1, memory_mib=3072))
    # An exit from the inner guest is very slow under emulation, and with small pages each new one costs an exit.
    argv[-1] += " transparent_hugepage=always loglevel=3"
    # So does each timer tick. A kernel that overrates its time stamp counter has a slow clock, and so few ticks.
    # QEMU's -icount would do that too, but with it an inner guest gets some interrupts twice, and deadlocks.
    argv[-1] = re.sub(r"(?<=tsc_early_khz=)\d+", lambda rate: str(int(rate[0]) * CLOCK_SLOWDOWN), argv[-1])
    for name, file in disks.items():
        (folder / name).symlink_to(file)
        argv += qemu.drive(name, "snapshot=on,discard=unmap")
    process = await asyncio.create_subprocess_exec(
        *argv, *devices, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, limit=1 << 20
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@contextlib.asynccontextmanager
async def serving(folder, upstreams, store, memory_mib=512):
    """Run `roost up` in there, with `store` as its host's authorities, and its output in `folder`/log.

    It is reached at its usual ports of this loopback, and reaches the `upstreams` that are on it. Its network card
    leads to whatever this process can reach, so use the fixture `own_network`.
    """
    ports, upstreams = " ".join(map(str, SERVED_PORTS)), upstreams.replace("127.0.0.1", "10.0.2.2")
    script = SERVE.format(ports=ports, upstreams=upstreams, memory_mib=memory_mib)
    forwards = ",".join(f"hostfwd=tcp:127.0.0.1:{port}-:1{port}" for port in SERVED_PORTS)
    devices = ["-netdev", f"user,id=card,ipv6=off,{forwards}", "-device", "virtio-net-device,netdev=card"]
    with (folder / "log").open("wb") as log:
        try:
            async with _booted(folder, script, log, files={"store": store.read_text()}, devices=devices) as process:
                yield process
        finally:
            print((folder / "log").read_text(errors="replace"))


async def run_in_kvm_host(folder, *arguments, cached=(), on_line=print):
    """Run pytest with `arguments` in there, fail unless tests ran and all passed, and return its output.

    Nothing can be built in there, so `cached` names any further cache entries that the tests need.
    """
    lines = []
    async with _booted(folder, PYTEST.format(arguments=shlex.join(arguments)), subprocess.PIPE, cached=cached) as qemu:
        async for line in qemu.stdout:
            lines.append(line.decode(errors="replace").rstrip())
            on_line(lines[-1])
    output = "\n".join(lines)
    summary = re.findall(r"^=+ (.*) in [\d.]+s.* =+$", output, re.MULTILINE)
    assert summary, "pytest did not finish inside the emulated KVM host"
    assert re.fullmatch(r"\d+ passed(, \d+ (deselected|warnings?))*", summary[-1]), summary[-1]
    return output


if __name__ == "__main__":  # python -m tests.support.hosts.kvm_host PYTEST_ARGUMENTS
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(run_in_kvm_host(Path(scratch), *sys.argv[1:], on_line=lambda line: print(line, flush=True)))
