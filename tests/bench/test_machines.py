"""An ordinary boot, wake and snapshots on each driver, beside the least that the same VMM and kernel allow."""

import asyncio
import functools
import json
import os
import re
import statistics
import time

import pytest

from tests.bench.bare_vms import bare_boot_seconds, bare_restore_seconds, trivial_code_disk
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.common.leaks import processes_under
from tests.support.hosts.kvm_host import CLOCK_SLOWDOWN, run_in_kvm_host
from tests.support.hosts.vms import EMULATED_HOST, FIRECRACKER, PATIENCE_SECONDS, QEMU, SANDBOX, VM, shared_images
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.bench
ROUNDS = 2 if EMULATED_HOST else 5
MEMORY_MIB = 512 if EMULATED_HOST else 1024


async def until(condition):
    """Polls faster than `eventually`, whose pauses would show in the figures."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.001)
    return time.perf_counter()


def report_for(report, driver, name, value, unit, note="", **target):
    label = "emulated" if driver == "qemu" else ""
    if EMULATED_HOST:
        label = f"emulated twice over, by a clock {CLOCK_SLOWDOWN} times too slow"
    report(f"{driver}: {name}", value, unit, note="; ".join(filter(None, (label, note))), **target)


def relay_figures(output, report):
    """Those that a run inside the emulated KVM host has printed."""
    for figure in json.loads(re.search(r"^figures: (.*)", output, re.MULTILINE)[1])["figures"]:
        target = {"at_most": float(figure["target"][2:])} if figure["target"] else {}
        report(figure["name"], figure["value"], figure["unit"], note=figure["note"], **target)


class Bench:
    def __init__(self, driver, server, user, machine, report, scratch):
        self.name, self.user, self.machine, self.scratch = driver, user, machine, scratch
        self.driver = server.parts.machines.drivers.get(driver)
        self.report = functools.partial(report_for, report, driver)

    async def cold_boots(self, attach):
        ours, bare = [], []
        for _ in range(1 if EMULATED_HOST else 3):
            await self.machine.sleep(cold=True)
            bare.append(await bare_boot_seconds(self.name, self.machine.record.spec(), self.scratch))
            started, viewer = time.perf_counter(), await attach(self.user, wait=False)
            ours.append(await until(lambda viewer=viewer: viewer.offset and b"$" in viewer.drawn) - started)
            await viewer.socket.close()
        ours, bare = statistics.median(ours), statistics.median(bare)
        self.report("cold boot to a prompt", ours * 1000, "ms", f"bare boot {bare * 1000:.0f} ms")
        self.report("cold boot / bare boot", ours / bare, "x", at_most=1.5)

    async def wakes(self, viewer):
        ours, bare = [], []
        for key in "αβγδε"[:ROUNDS]:  # No escape sequence holds these.
            await self.machine.sleep(cold=False)
            bare.append(await bare_restore_seconds(self.driver, self.machine.record.spec(), self.scratch, key.upper()))
            started, seq, attaches = time.perf_counter(), viewer.seq, len(viewer.all("attached"))
            await viewer.type(key)
            await until(lambda attaches=attaches: len(viewer.all("attached")) > attaches)
            await viewer.type(key, seq=seq)  # The key that woke the machine is sent again, as every client does.
            ours.append(await until(lambda key=key: key.encode() in viewer.drawn) - started)
        ours, bare = statistics.median(ours) * 1000, statistics.median(bare) * 1000
        note = f"bare restore {bare:.0f} ms"
        self.report("wake to first echo", ours, "ms", note, at_most=round(1.3 * bare + 50))

    async def first_requests(self, model):
        chat = await Chat.start(self.user)
        for way, cold in (("cold boot", True), ("wake", False)):
            await self.machine.sleep(cold=cold)
            model.script(say("Hello."))
            started, earlier = time.perf_counter(), len(model.requests)
            await chat.send("Hello?")
            asked = await until(lambda earlier=earlier: len(model.requests) > earlier)
            self.report(f"{way} to the harness's first request", (asked - started) * 1000, "ms")
            await chat.finish(PATIENCE_SECONDS)

    async def snapshot(self, when):
        counts = dict(re.findall(r"(\w+): +(\d+)", await sh(self.machine, "cat /proc/meminfo")))
        used = (int(counts["MemTotal"]) - int(counts["MemAvailable"])) / 1024
        await self.machine.sleep(cold=False)
        folder = self.machine.record.folder
        saved = sum(file.stat().st_blocks for file in (folder / "snapshot").iterdir()) / 2048
        self.report(f"snapshot / used memory, {when}", saved / used, "x", f"{saved:.0f} / {used:.0f} MiB", at_most=1.5)

    async def snapshots(self):
        await self.snapshot("with a shell and the harness")
        fill = f"dd if=/dev/urandom bs=64k count=1 | python3 -c 'import os; os.read(0, 4096) * {MEMORY_MIB * 100}'"
        await sh(self.machine, fill)
        await self.snapshot(f"after filling and freeing {MEMORY_MIB * 100 // 256} MiB")
        left = len(processes_under(self.machine.record.folder))
        self.report("processes of a sleeping machine", left, "", "and so no memory", at_most=0)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("driver", [SANDBOX, QEMU, FIRECRACKER])
async def test_boot_wake_and_snapshots(driver, start_server, attach, model, report, tmp_path):
    patience = {"boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS, "idle_seconds": 3600}
    size = {"memory_mib": MEMORY_MIB, "vcpus": min(2, os.cpu_count())}
    server = await start_server(driver=driver, **model_settings(model), **patience, **size, templates=False)
    user = await server.user()
    bench = Bench(driver, server, user, await server.parts.machines.of(user.id), report, tmp_path)
    await bench.machine.wake("the first boot, which also makes the disk")
    await bench.cold_boots(attach)
    await bench.wakes(await attach(user))
    await bench.first_requests(model)
    if bench.driver.abilities.snapshots:
        await bench.snapshots()
    await bench.machine.sleep(cold=True)


@pytest.mark.parametrize("driver", [pytest.param("firecracker", marks=[*VM, pytest.mark.kvm_host])])
async def test_the_same_inside_the_emulated_kvm_host(driver, report, tmp_path):
    trivial = await trivial_code_disk(shared_images())
    output = await run_in_kvm_host(tmp_path, "-m", driver, "tests/bench/test_machines.py", cached=[trivial.parent])
    relay_figures(output, report)
