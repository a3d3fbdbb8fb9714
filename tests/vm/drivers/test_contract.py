"""What every driver that hosts machines must do. The tests share one machine for each driver, to save boots."""

import asyncio
import json
import os
import random
import signal
import subprocess
import time

import pytest
import pytest_asyncio

from roost_vm.drivers.contract import SnapshotError
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.instance import record_path
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.core import Greet
from roost_vm.link.messages.egress import Connect
from tests.support.common.leaks import find_leaks, processes_under
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import (
    CONTAINER,
    EMULATED_HOST,
    FIRECRACKER,
    PATIENCE_SECONDS,
    QEMU,
    SANDBOX,
    UNJAILED,
    check_disk,
    make_driver,
    subject_on,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[SANDBOX, CONTAINER, QEMU, FIRECRACKER, UNJAILED])
async def machine(request, tmp_path_factory):
    # No path to a socket in here would fit the kernel's 107 bytes.
    folder = tmp_path_factory.mktemp("contract") / ("long name, " * 10)
    async with subject_on(request.param, folder, template=True) as subject:
        yield subject


def record_of(machine):
    folder = machine.spec.folder
    return MachineFolder(folder).record if machine.driver.abilities.isolated else record_path(folder)


async def test_a_new_machine_runs_commands_as_the_user_with_no_network(machine):
    await machine.awake()
    assert await machine.sh("echo $UID $PWD; grep -o '^ *[a-z0-9]*:' /proc/net/dev") == "1000 /home/user\n    lo:"
    assert not machine.driver.is_suspended(machine.spec)
    assert not machine.driver.is_outdated(machine.spec)
    assert machine.driver.disk_path(machine.spec).exists()


async def test_it_has_the_abilities_that_its_driver_declares(machine):
    await machine.awake()
    abilities = machine.driver.abilities
    assert ((await machine.run("sudo -n touch /etc/mine")).status == 0) == abilities.sudo
    with open("/proc/sys/kernel/random/boot_id") as ours:
        assert (await machine.sh(f"cat {ours.name}") != ours.read().strip()) == abilities.isolated


async def test_a_connection_to_any_port_of_a_name_reaches_the_host_after_a_sleep_too(machine):
    async def greet(request, stream):
        await stream.write(f"{request.host} {request.port}\n".encode())
        stream.write_eof()

    await machine.awake()
    machine.services.stream(Connect, greet)
    address = await machine.sh("getent hosts db.test | cut -d' ' -f1")
    assert await machine.sh("cat < /dev/tcp/git.test/22") == "git.test 22"
    await machine.sleep()
    await machine.awake()
    assert await machine.sh(f"cat < /dev/tcp/{address}/5432") == "db.test 5432"


async def test_bulk_data_crosses_the_pipe_intact(machine):
    await machine.awake()
    data = random.Random(1).randbytes(3 << 20)
    assert (await machine.run("cat", stdin=data)).stdout == data


async def test_a_new_connection_replaces_one_that_was_cut_in_mid_stream(machine):
    await machine.awake()
    boot_id = machine.boot_id
    flood = asyncio.create_task(machine.run("touch flooding; yes"))
    await machine.sh("until [ -e flooding ]; do sleep 0.1; done")
    await machine.hang_up()
    with pytest.raises(RoostError):
        await flood
    await machine.awake()
    assert (machine.boot_id, await machine.sh("echo again")) == (boot_id, "again")


async def test_two_machines_never_share_a_disk(machine):
    await machine.awake()
    with pytest.raises(ConflictError, match="in use"):
        await (await make_driver(machine.name, machine.spec.folder.parent)).start(machine.spec)
    assert await machine.sh("echo unharmed") == "unharmed"


async def test_a_later_server_adopts_a_running_machine(machine):
    await machine.awake()
    boot_id, earlier = machine.boot_id, machine.instance
    await machine.hang_up()
    machine.driver = await make_driver(machine.name, machine.spec.folder.parent)
    machine.instance = await machine.driver.find(machine.spec)
    await machine.awake()
    assert machine.instance is not earlier
    assert machine.boot_id == boot_id


async def test_sleep_keeps_processes_and_files_and_a_wake_sets_the_clock(machine):
    await machine.awake()
    boot_id = machine.boot_id
    pid = await machine.in_background("echo kept > file; exec sleep 10000")
    if machine.driver.abilities.isolated:
        await machine.link.call(Greet(time.time() - 3 * 86400, b"as if days had passed"))
    await machine.sleep()

    assert machine.driver.is_suspended(machine.spec)
    assert await machine.driver.find(machine.spec) is None
    if machine.driver.abilities.snapshots:
        assert find_leaks(machine.spec.folder) == []
        assert machine.driver.resident_mib(machine.spec) == 0

    await machine.awake()
    before = time.time()
    clock = float(await machine.sh("echo $EPOCHREALTIME"))
    assert before - 1 < clock < time.time() + 1
    assert not machine.driver.is_suspended(machine.spec)
    assert (machine.boot_id, await machine.sh(f"kill -0 {pid} && cat file")) == (boot_id, "kept")


async def test_a_machine_killed_from_outside_says_why_and_keeps_what_was_synced(machine):
    await machine.awake()
    boot_id = machine.boot_id
    await machine.sh("echo safe > synced && sync synced .")
    os.kill(Record.load(record_of(machine)).pid, signal.SIGKILL)
    assert (await machine.instance.wait()).endswith(("(Killed).", "ended."))
    await machine.stop()
    with pytest.raises(SnapshotError):  # It was resumed once already.
        await machine.driver.resume(machine.spec)

    machine.change(disk_gib=3)
    await machine.awake()
    assert machine.boot_id != boot_id
    assert await machine.sh("cat synced") == "safe"
    if machine.driver.abilities.isolated:
        blocks, block_bytes = (await machine.sh("stat -f -c '%b %S' /")).split()
        assert 2.8 < int(blocks) * int(block_bytes) / 2**30 <= 3


async def test_a_shutdown_under_heavy_writes_leaves_a_clean_disk_and_nothing_else(machine):
    await machine.awake()
    stubborn = "" if EMULATED_HOST else "trap '' HUP TERM;"  # In there, init's two seconds of grace take a minute.
    await machine.in_background(
        stubborn + "while :; do mkdir -p heap/$((n++ % 50)); head -c 2M /dev/zero > heap/$((n % 9)).bin; done"
    )
    await machine.sh("until [ -e heap/3 ]; do sleep 0.1; done")
    await machine.shut_down()
    assert find_leaks(machine.spec.folder) == []
    assert await machine.driver.find(machine.spec) is None
    if machine.driver.abilities.isolated:
        assert await check_disk(machine.driver.disk_path(machine.spec)) == ""


async def test_a_reused_pid_is_left_alone(machine):
    await machine.stop()
    machine.spec.folder.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen(["sleep", "1000"]) as stranger:
        try:
            Record.of(stranger.pid).save(record_of(machine))
            record = json.loads(record_of(machine).read_text())
            record_of(machine).write_text(json.dumps(record | {"start_ticks": record["start_ticks"] - 1}))
            assert await machine.driver.find(machine.spec) is None
            assert stranger.poll() is None
        finally:
            stranger.kill()


async def test_dropping_the_snapshot_leaves_only_the_disk(machine):
    # Any moment will do for a snapshot that is never resumed, so this spares itself the wait for a boot.
    await machine.stop()
    instance = await machine.driver.start(machine.spec)
    if not machine.driver.abilities.snapshots:
        (await instance.connect()).close()
    await instance.suspend()
    assert machine.driver.is_suspended(machine.spec)
    await machine.driver.drop_snapshot(machine.spec)
    assert not machine.driver.is_suspended(machine.spec)
    await eventually(lambda: not processes_under(machine.spec.folder), PATIENCE_SECONDS)
    with pytest.raises(SnapshotError):
        await machine.driver.resume(machine.spec)
    assert machine.driver.disk_path(machine.spec).exists()
