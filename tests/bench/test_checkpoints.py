"""Checkpoints and forks of a 2 GB disk with 10 MB changed, beside a plain copy of it.

They depend on the file system of pytest's folder, which `--basetemp` chooses. The plain copy is always made there.
"""

import asyncio
import itertools
import os
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from roost_server.machines import storage
from roost_server.machines.disks import pooling
from roost_server.store.pool import Pool
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.process import Record
from roost_vm.image.programs import require
from roost_vm.link.messages.disk import CountWrites
from tests.support.clients.machines import sh
from tests.support.hosts.pools import needs_loop_mounts
from tests.support.hosts.vms import PATIENCE_SECONDS, QEMU, SANDBOX, subject_on

pytestmark = pytest.mark.bench
MB = 10**6
CHECKPOINTS = "/api/v1/machine/checkpoints"
CHANGE = f"head -c {10 * MB} /dev/urandom | split --bytes={MB} - changed; sync --file-system ."
TICKER = "setsid sh -c 'echo $$ >/tmp/ticker; while sleep 0.1; do date +%s.%N; done' >/tmp/ticks 2>&1 </dev/null &"


def run(*argv):
    return asyncio.to_thread(subprocess.check_output, argv, text=True, stderr=subprocess.DEVNULL)


async def timed(work):
    started = time.perf_counter()
    return await work, time.perf_counter() - started


async def own_bytes(path):
    """Where there are reflinks, `du` counts what is shared, and only the map of extents tells."""
    if (await run("stat", "--file-system", "--format=%T", path)).strip() not in ("xfs", "btrfs"):
        return await storage.allocated_bytes(path)
    listed = await run("find", path, "-type", "f", "-links", "1", "-exec", *require("filefrag"), "-vb1024", "{}", "+")
    extents = [line.split(":") for line in listed.splitlines() if ".." in line and "shared" not in line]
    return sum(int(extent[3]) for extent in extents) << 10


async def host_bytes(pool):
    """What the pool takes of the host's file system, once it has written all and handed back what is free."""
    if not pool.holds_disks:
        return 0
    await run("sync", "--file-system", pool.folder)
    await run(*require("fstrim"), pool.folder)
    return await storage.allocated_bytes(pool.image)


@pytest.fixture
def pool(tmp_path):
    yield (pool := Pool(tmp_path / "state"))
    pool.unmount()
    pool.image.unlink(missing_ok=True)


async def fill(machine, name, size, scratch):
    """In a sandbox, as files of 200 kB. An emulated VM would take minutes, so there the host writes one file."""
    if not machine.abilities.isolated:
        await sh(machine, f"mkdir {name}; yes {name} | head -c {size} | split --bytes=200000 - {name}/")
        return
    await machine.sleep(cold=True)
    await run("sh", "-c", f'yes {name} | head -c {size} > "$0"', scratch)
    disk = machine.driver.disk_path(machine.record.spec())
    await run(*require("debugfs"), "-w", "-R", f"write {scratch} {name}", disk)
    scratch.unlink()


async def pause(user, machine, name):
    """The longest that a ticking program waits, in a checkpoint that follows another."""
    await machine.sleep(cold=True)
    await user.post(CHECKPOINTS, {"name": f"before {name}"})
    await sh(machine, f"{CHANGE}; {TICKER} until test -s /tmp/ticks; do sleep 0.1; done")
    await user.post(CHECKPOINTS, {"name": name})
    ticks = [float(line) for line in (await sh(machine, "sleep 1; cat /tmp/ticks")).split()]
    return max(later - earlier for earlier, later in itertools.pairwise(ticks))


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "pooled", [pytest.param(False, id="plain"), pytest.param(True, id="pool", marks=needs_loop_mounts)]
)
@pytest.mark.parametrize("driver", [SANDBOX, QEMU])
async def test_against_a_plain_copy(driver, pooled, pool, start_server, report, tmp_path):
    if pooled:
        pool.state_dir.mkdir()
        await pooling.move_in(pool)
    patience = {"boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS, "idle_seconds": 3600}
    server = await start_server(driver=driver, state_dir=pool.state_dir, memory_mib=512, **patience)
    user = await server.user()
    machine = await server.parts.machines.of(user.id)
    folder, disk = machine.record.folder, machine.driver.disk_path(machine.record.spec())
    where = f"{driver} {'in a pool ' * pooled}on {pool.host_file_system()}"

    await sh(machine, "true")
    small, short = await storage.allocated_bytes(disk), await pause(user, machine, "small")
    await fill(machine, "filler", 2000 * MB - small, tmp_path / "filler")
    long = await pause(user, machine, "large")
    note = f"{long:.2f} s, against {short:.2f} s with {small // MB} MB"
    report(f"{where}: pause with 2 GB / with a new disk", long / short, "x", at_most=1.2, note=note)

    await sh(machine, f"kill $(cat /tmp/ticker); {CHANGE}")
    os.sync()
    _, awake_seconds = await timed(user.post(CHECKPOINTS, {"name": "awake"}))
    await sh(machine, CHANGE)
    await machine.sleep()
    os.sync()
    before, on_host = await storage.allocated_bytes(folder / "checkpoints"), [await host_bytes(pool)]
    _, checkpoint_seconds = await timed(user.post(CHECKPOINTS, {"name": "measured"}))
    added = await storage.allocated_bytes(folder / "checkpoints") - before
    if added > 1000 * MB:  # It is a clone, or it is as large as it looks.
        added = await own_bytes(max(folder.glob("checkpoints/*"), key=os.path.getmtime))
    on_host.append(await host_bytes(pool))
    view, fork_seconds = await timed(user.post("/api/v1/machine/fork", {"name": "fork"}))
    fork = await server.parts.machines.of(user.id, view["id"])
    on_host.append(await host_bytes(pool))
    forked = await own_bytes(fork.record.folder)
    if pooled:
        added, forked = (max(0, later - earlier) for earlier, later in itertools.pairwise(on_host))
    copy = tmp_path / "copy"
    _, plain_seconds = await timed(run("sh", "-c", 'cp -a --reflink=never "$0" "$1" && sync -f "$1"', disk, copy))
    plain = await storage.allocated_bytes(copy)
    note, what = f"{awake_seconds:.2f} s, against {plain_seconds:.2f} s", "checkpoint while awake"
    report(f"{where}: {what} / plain copy, time", awake_seconds / plain_seconds, "x", at_most=0.1, note=note)
    costs = {"checkpoint": (checkpoint_seconds, added), "fork": (fork_seconds, forked)}
    for what, (seconds, size) in costs.items():
        note = f"{seconds:.2f} s, against {plain_seconds:.2f} s"
        report(f"{where}: {what} / plain copy, time", seconds / plain_seconds, "x", at_most=0.1, note=note)
        report(f"{where}: {what} / plain copy, space", size / plain, "x", at_most=0.02, note=f"{size // MB} MB")
    await server.parts.machines.remove_user(user.id)
    await storage.remove(copy)


@pytest.mark.parametrize("driver", [QEMU])
async def test_what_counting_costs_a_write(driver, report, tmp_path):
    """Two VMs take turns, of which one counts. Direct writes are the worst case: each is a request of its own."""

    def ticks(machine):
        pid = Record.load(MachineFolder(machine.spec.folder).record).pid
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    async def cost(machine, options):
        before = ticks(machine)
        await machine.sh(f"dd if=/dev/zero of=file bs=4k count=5000 {options}")
        return ticks(machine) - before

    async with subject_on(driver, tmp_path / "a") as plain, subject_on(driver, tmp_path / "b") as counting:
        await asyncio.gather(plain.awake(), counting.awake())
        await counting.link.call(CountWrites())
        for what, options in {"buffered": "conv=notrunc,fsync", "direct": "conv=notrunc oflag=direct"}.items():
            rounds = [[await cost(each, options) for each in (plain, counting)] for _ in range(5)]
            without, counted = map(statistics.median, zip(*rounds, strict=True))
            what = f"{driver}: {what} writes of 4 kB, counted / not, CPU time"
            report(what, counted / without, "x", at_most=1.2, note=f"ticks: {rounds}")
