"""Real VMs through many sleeps, and through the faults that a sleep can meet."""

import asyncio
import hashlib
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from roost_vm.drivers.contract import SnapshotError
from roost_vm.drivers.firecracker import jail
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.process import Record
from roost_vm.drivers.qemu import vmm as qemu_vmm
from roost_vm.errors import RoostError
from roost_vm.link.messages.core import Sync
from roost_vm.link.messages.terminals import CreateTerminal, TerminalInfo
from tests.support.hosts.vms import (
    EMULATED_HOST,
    FIRECRACKER,
    ON_FIRECRACKER,
    QEMU,
    UNJAILED,
    check_disk,
    killed_before_the_load,
    make_driver,
    subject_on,
)

pytestmark = pytest.mark.slow
CYCLES = 20


def vmm_pid(machine):
    return Record.load(MachineFolder(machine.spec.folder).record).pid


@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER, UNJAILED])
async def test_an_editor_and_a_counter_survive_twenty_sleeps_with_every_file_intact(driver, tmp_path):
    async with subject_on(driver, tmp_path, template=True) as machine:
        await machine.awake()
        boot_id, files, chance = machine.boot_id, {}, random.Random(20)
        counter = await machine.in_background("while echo $((++n)) >> count; do sleep 0.2; done")
        await machine.link.call(CreateTerminal("editor"), TerminalInfo)
        await machine.type("editor", "nano notes\r")
        await machine.shows("editor", "GNU nano")
        for cycle in range(CYCLES):
            await machine.type("editor", f"line {cycle}\r")
            files[f"file{cycle}"] = chance.randbytes(chance.randrange(200_000))
            await machine.sh(f"cat > file{cycle}", files[f"file{cycle}"])
            await machine.sleep()
            await machine.awake()
            await machine.shows("editor", f"line {cycle}")
        await machine.type("editor", "\x13\x18")  # save, and exit
        await machine.sh("while pgrep -x nano; do sleep 0.2; done")
        await machine.type("editor", "echo closed$?\r")
        await machine.shows("editor", "closed0")
        assert machine.boot_id == boot_id

        await machine.sh(f"n=$(wc -l < count); until [ $(wc -l < count) -gt $n ]; do sleep 0.2; done; kill {counter}")
        await machine.shut_down()
        assert await check_disk(machine.driver.disk_path(machine.spec)) == ""
        await machine.awake()  # What follows comes from the disk, not from the guest's memory.
        counted = (await machine.sh("cat count")).split()
        assert counted == [str(number + 1) for number in range(len(counted))]
        assert (await machine.sh("cat notes")).splitlines() == [f"line {cycle}" for cycle in range(CYCLES)]
        sums = (await machine.sh(f"sha256sum {' '.join(files)}")).split()[::2]
        assert sums == [hashlib.sha256(content).hexdigest() for content in files.values()]


def leave_little_room(machine):
    """Only the emulated host's disk may really be filled. Elsewhere, the VMM's writes fail at a size limit."""
    if not EMULATED_HOST:
        uid = MachineFolder(machine.spec.folder).uid
        as_its_owner = {"user": uid, "group": uid} if os.geteuid() == 0 else {}
        subprocess.run(["prlimit", f"--pid={vmm_pid(machine)}", "--fsize=1024"], check=True, **as_its_owner)
        return lambda: None
    filler = machine.spec.folder.parent / "filler"
    subprocess.run(["fallocate", "-l", str(shutil.disk_usage(filler.parent).free - (8 << 20)), filler], check=True)
    return filler.unlink


@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_faults_around_a_snapshot_cost_processes_and_never_files(driver, tmp_path):
    async with subject_on(driver, tmp_path, vcpus=1) as machine:
        await machine.awake()
        boot_id, folder = machine.boot_id, MachineFolder(machine.spec.folder)
        await machine.sh("echo precious > file")

        # The server is killed after the VMM has saved, and before the snapshot is committed.
        await machine.hang_up()
        await machine.driver.vmm.save(folder)
        machine.driver = await make_driver(driver, tmp_path)
        machine.instance = await machine.driver.find(machine.spec)
        await machine.awake()
        assert (machine.boot_id, await machine.sh("echo more >> file; cat file")) == (boot_id, "precious\nmore")

        # The server is killed in a wake, before the VMM has loaded the snapshot.
        await machine.sleep()
        await killed_before_the_load(machine.driver, machine.spec)
        machine.driver = await make_driver(driver, tmp_path)
        machine.instance = await machine.driver.find(machine.spec)
        await machine.awake()
        assert machine.boot_id == boot_id

        # The host's disk fills during the snapshot.
        await machine.link.call(Sync(before_snapshot=True))
        await machine.hang_up()
        make_room = leave_little_room(machine)
        with pytest.raises(RoostError):
            await machine.instance.suspend()
        await machine.instance.stop()
        machine.instance = None
        make_room()
        assert not machine.driver.is_suspended(machine.spec)
        await machine.awake()
        assert machine.boot_id != boot_id

        # The disk changes after the snapshot.
        await machine.sleep()
        with folder.disk.open("r+b") as disk:
            disk.write(b"the boot sector is unused")
        with pytest.raises(SnapshotError, match="disk changed"):
            await machine.driver.resume(machine.spec)
        await machine.awake()
        assert await machine.sh("cat file") == "precious\nmore"


@pytest.mark.parametrize("driver", [QEMU])
async def test_memory_survives_sleeps_whether_or_not_the_host_lets_the_server_read_it(driver, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    async with subject_on(driver, tmp_path, template=True) as machine:
        for number, write_back in enumerate([refuse, qemu_vmm.write_back] * 2):
            monkeypatch.setattr(qemu_vmm, "write_back", write_back)
            await machine.awake()
            await machine.sh(f"cd /dev/shm; head -c 1M /dev/urandom > {number}; cksum {number} >> ~/sums")
            await machine.sleep()
        await machine.awake()
        assert await machine.sh("cd /dev/shm; cksum 0 1 2 3") == await machine.sh("cat sums")


@pytest.mark.parametrize("driver", [pytest.param("firecracker", marks=ON_FIRECRACKER)])
async def test_as_root_the_jailer_gives_each_vm_its_own_uid_root_and_limits(driver, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the jailer needs root")
    async with subject_on(driver, tmp_path, template=True) as machine:
        machine.instance = await machine.driver.start(machine.spec)
        folder, proc = MachineFolder(machine.spec.folder), Path("/proc", str(vmm_pid(machine)))
        status = dict(line.split(":\t", 1) for line in (proc / "status").read_text().splitlines() if ":\t" in line)
        assert set(status["Uid"].split()) == set(status["Gid"].split()) == {str(folder.uid)}
        assert (int(status["CapEff"], 16), status["Seccomp"]) == (0, "2")
        assert (proc / "root").samefile(folder.workplace)
        assert folder.uid != MachineFolder(tmp_path).uid
        assert {file.stat().st_uid for file in folder.pinned().values()} == {0}
        locking = await asyncio.create_subprocess_exec("flock", "-n", folder.path / "disk.lock", "true")
        assert await locking.wait() == 1

        version = jail.cgroup_version()
        group = jail.CGROUP_ROOT / ("memory" if version == 1 else "") / jail.PARENT_CGROUP / jail.jail_id(folder)
        assert proc.name in (group / "cgroup.procs").read_text().split()
        assert int((group / ("memory.limit_in_bytes" if version == 1 else "memory.max")).read_text()) == 388 << 20
        await machine.stop()
        assert not group.exists()
