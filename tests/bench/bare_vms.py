"""The least that a boot and a restore can take, with no server: the yardsticks for the machines' benchmarks."""

import asyncio
import contextlib
import dataclasses
import shutil
import time

import msgspec

from roost_server.settings import cache_dir
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.instance import Launch
from roost_vm.drivers.microvm.vmm import Origin, Shape
from roost_vm.image import code
from roost_vm.image.builder import Images
from roost_vm.image.programs import run
from roost_vm.link import Link, Services
from roost_vm.link.messages.terminals import Input, OpenViewer
from tests.support.hosts.vms import make_driver

TRIVIAL_INIT = b"""
import os, time
if os.environ.get("roost_link") == "serial":
    [name] = [name for name in os.listdir("/dev") if name.startswith("vport")]
    os.write(os.open("/dev/" + name, os.O_RDWR), b"ready")
else:
    import _socket
    listener = _socket.socket(_socket.AF_VSOCK)
    listener.bind((_socket.VMADDR_CID_ANY, 2024))
    listener.listen()
    os.write(listener._accept()[0], b"ready")
time.sleep(1000)
"""


async def bare_boot_seconds(name, spec, scratch):
    """The same VMM, kernel and system disk, to the first word from a trivial Python init."""
    if name == "sandbox":
        driver = await make_driver(name, scratch)
        started = time.perf_counter()
        await driver._try_out(driver._bubblewrap)
        return time.perf_counter() - started
    images = Images(cache_dir())
    images.get = _with_code(images.get, await trivial_code_disk(images))
    driver = await make_driver(name, scratch, images)
    spec = msgspec.structs.replace(spec, folder=scratch / "bare")
    spec.folder.mkdir(exist_ok=True)
    driver.disk_path(spec).touch()  # It is never mounted.
    await images.get()
    started = time.perf_counter()
    instance = await driver.start(spec)
    try:
        with contextlib.closing(await instance.connect()) as pipe:
            assert await pipe.read() == b"ready"
        return time.perf_counter() - started
    finally:
        await instance.stop()


async def trivial_code_disk(images):
    return await images.code_disk({"roost_vm/guest/init/__main__.py": code.File(TRIVIAL_INIT)})


def _with_code(get, disk):
    async def changed(*arguments, **options):
        return dataclasses.replace(await get(*arguments, **options), code=disk)

    return changed


async def bare_restore_seconds(driver, spec, scratch, key):
    """From nothing to the echo of a key in the terminal `main`, with no checks, no records and no greeting.

    A VM is restored from a copy of the sleeping machine's folder. A sandbox is thawed, and then frozen again.
    """
    if driver.name == "sandbox":
        started = time.perf_counter()
        instance = await driver.resume(spec)
        try:
            return await _first_echo(instance, key) - started
        finally:
            await instance.suspend()
    copy = MachineFolder(scratch / "copy")
    await run(["cp", "-a", "--sparse=always", "--reflink=auto", spec.folder, copy.path], doing="Copying")
    await run(["sync", copy.disk, *copy.snapshot.iterdir()], doing="Syncing")
    async with copy.locked() as lock:
        started = time.perf_counter()
        instance = await driver._launch(copy, Launch("", Shape(spec.vcpus, spec.memory_mib)), lock, Origin.SNAPSHOT)
    try:
        return await _first_echo(instance, key) - started
    finally:
        await instance.stop()
        await asyncio.to_thread(shutil.rmtree, copy.path)


async def _first_echo(instance, key):
    with contextlib.closing(await Link.dial(await instance.connect(), Services())) as link:
        stream = link.open(OpenViewer("bare", "main", 80, 24))
        attached = msgspec.json.decode(await stream.receive_record())
        await stream.send_record(Input(attached["incarnation"], attached["seq"], key.encode()).encode())
        while key.encode() not in await stream.receive_record():
            pass
        return time.perf_counter()
