"""Starts from a template beside wakes, a second sleep beside the first, and the memory that copies share."""

import contextlib
import functools
import os
import re
import statistics
import time
from pathlib import Path

import pytest

from roost_server.machines import spare_keeper
from roost_vm.drivers.microvm import spare
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.process import Record
from tests.bench.test_machines import MEMORY_MIB, relay_figures, report_for, until
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.hosts.kvm_host import run_in_kvm_host
from tests.support.hosts.vms import EMULATED_HOST, FIRECRACKER, PATIENCE_SECONDS, QEMU, VM, subject_on
from tests.support.stand_ins.model import say

pytestmark = [pytest.mark.bench, pytest.mark.timeout(3600)]
ROUNDS = 1 if EMULATED_HOST else 3
MACHINES = 10
COPIES = 2 if EMULATED_HOST else MACHINES
"""The emulated host's disk holds too few roots, so there each further copy counts as one's private pages."""


def count_of(folder, file, name):
    """A number about the machine's VMM, from /proc."""
    text = Path("/proc", str(Record.load(MachineFolder(folder).record).pid), file).read_text()
    return int(re.search(rf"^{name}: +(\d+)", text, re.MULTILINE)[1])


def compare(report, name, ours, other, unit, at_most):
    report(name, ours / other, "x", f"{ours:.3g} / {other:.3g} {unit}", at_most=at_most)


async def seconds_to_a_prompt(attach, user):
    started, viewer = time.perf_counter(), await attach(user, wait=False)
    shown = await until(lambda: viewer.offset and b"$" in viewer.drawn)
    await viewer.socket.close()
    return shown - started


async def seconds_to_a_request(chat, model, machine):
    model.script(say("Hello."))
    started, earlier = time.perf_counter(), len(model.requests)
    await chat.send("Hello?")
    asked = await until(lambda: len(model.requests) > earlier)
    await chat.finish(PATIENCE_SECONDS)
    await sh(machine, "while pgrep -f '[m]emory record'; do sleep 0.5; done")
    return asked - started


class Sleeps:
    """Measures each sleep of one machine: all of it, the snapshot alone, and what is written for that."""

    def __init__(self, machine, monkeypatch):
        self._machine, self._folder = machine, machine.record.folder
        self._save = machine.driver.vmm.save
        monkeypatch.setattr(machine.driver.vmm, "save", self._counted_save)

    async def _counted_save(self, folder):
        self._saving_since, before = time.perf_counter(), self._written_so_far()
        await self._save(folder)
        self._written = self._written_so_far() - before

    def _written_so_far(self):
        own = re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())
        return count_of(self._folder, "io", "wchar") + int(own[1])

    async def measure(self):
        started = time.perf_counter()
        await self._machine.sleep(cold=False)
        ended = time.perf_counter()
        return ended - started, ended - self._saving_since, self._written / 2**20


@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_starts_and_sleeps(driver, start_server, attach, model, report, monkeypatch):
    report = functools.partial(report_for, report, driver)
    patience = {"boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS, "idle_seconds": 3600}
    size = {"memory_mib": MEMORY_MIB, "vcpus": min(2, os.cpu_count())}
    monkeypatch.setattr(spare_keeper, "LOOK_SECONDS", 3600)  # The next spare would be made amid the measuring.
    for name in ("ROOM_TO_MAKE", "ROOM_TO_KEEP"):
        monkeypatch.setattr(spare, name, 0)  # The emulated host's disk is small.
    server = await start_server(driver=driver, **model_settings(model), **patience, **size)
    await server.parts.templates.look()
    await server.parts.spares.look()
    user = await server.user()
    machine = await server.parts.machines.of(user.id)
    sleeps = Sleeps(machine, monkeypatch)

    new = await seconds_to_a_prompt(attach, user)
    chat = await Chat.start(user)
    await seconds_to_a_request(chat, model, machine)
    first = await sleeps.measure()
    wake = await seconds_to_a_prompt(attach, user)
    compare(report, "a new user's first prompt / a wake's", new, wake, "s", 2)
    await sh(machine, "echo a little work > file")
    second = await sleeps.measure()
    for index, (name, unit) in enumerate([("time", "s"), ("time of the snapshot", "s"), ("written", "MiB")]):
        compare(report, f"second sleep / first, {name}", second[index], first[index], unit, 0.25)

    asleep, off = [], []
    for _ in range(ROUNDS):
        for times, cold in ((asleep, False), (off, True)):
            await machine.sleep(cold=cold)
            times.append(await seconds_to_a_request(chat, model, machine))
    compare(report, "off / asleep, to the first request", statistics.median(off), statistics.median(asleep), "s", 1.5)
    await machine.sleep(cold=True)
    if not EMULATED_HOST:
        late = await seconds_to_a_prompt(attach, await server.user("bob"))
        compare(report, "a new user's first prompt with no spare disk / a wake's", late, wake, "s", None)


@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_the_memory_of_idle_machines(driver, report, tmp_path):
    """Machines that booted apart share no anonymous memory, so one stands for ten. None has loaded the SDK."""
    async with contextlib.AsyncExitStack() as stack:
        first = await stack.enter_async_context(subject_on(driver, tmp_path / "first", template=True))
        copies = [first]
        for number in range(1, COPIES):
            copies.append(await stack.enter_async_context(subject_on(driver, tmp_path / str(number))))
        apart = await stack.enter_async_context(subject_on(driver, tmp_path / "apart"))
        apart.driver.templates = None
        for machine in (apart, *copies):
            await (await machine.awake()).sh("true")
        shared = sum(count_of(each.spec.folder, "smaps_rollup", "Pss") for each in copies) / 1024
        own = [count_of(copies[-1].spec.folder, "smaps_rollup", f"Private_{kind}") for kind in ("Clean", "Dirty")]
        shared += (MACHINES - COPIES) * sum(own) / 1024
        alone = MACHINES * count_of(apart.spec.folder, "smaps_rollup", "Anonymous") / 1024
        files = [
            MachineFolder(each.spec.folder).workplace / name for each in copies for name in each.driver.vmm.own_files
        ]
        stored = sum(file.stat().st_blocks for file in files) / 2048
    name = "host memory of ten idle copies / ten booted apart"
    note = f"{shared:.0f} / {alone:.0f} MiB, from {COPIES} copies, whose own files of {stored:.0f} MiB may be cached"
    report_for(report, driver, name, shared / alone, "x", note, at_most=0.5)


@pytest.mark.parametrize("driver", [pytest.param("firecracker", marks=[*VM, pytest.mark.kvm_host])])
async def test_the_same_inside_the_emulated_kvm_host(driver, report, tmp_path):
    relay_figures(await run_in_kvm_host(tmp_path, "-m", driver, "tests/bench/test_templates.py"), report)
