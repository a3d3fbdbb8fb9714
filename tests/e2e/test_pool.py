"""`roost pool`, and a server whose disks are in one."""

import os
import shutil

import pytest

from roost_server.store.ballast import MARGIN_BYTES
from roost_server.store.pool import Pool
from roost_vm.errors import RoostError
from tests.support.clients.machines import fork, sh
from tests.support.common.waiting import eventually
from tests.support.hosts.pools import call, needs_loop_mounts, with_pool
from tests.support.hosts.vms import CONTAINER, PATIENCE_SECONDS, QEMU, SANDBOX

MIB = 1 << 20
CHECKPOINTS = "/api/v1/machine/checkpoints"


def on_loop_mounts(test):
    return pytest.mark.slow(needs_loop_mounts(test))


async def roost(server, *arguments):
    done = await server.cli(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def turn_off(server):
    await server.parts.machines.turn_all_off()
    await server.stop()


@on_loop_mounts
@pytest.mark.parametrize("driver", [SANDBOX, CONTAINER, QEMU])
async def test_disks_and_checkpoints_move_in_and_out_and_forks_are_free_between(driver, host_disk, start_server):
    pool = Pool(host_disk.folder / "state")
    patience = {"boot_seconds": PATIENCE_SECONDS, "wake_seconds": PATIENCE_SECONDS}
    server = await start_server(driver=driver, state_dir=pool.state_dir, memory_mib=512, **patience)
    ada = await server.user()
    machine = await server.parts.machines.of(ada.id)
    await sh(machine, f"yes | head -c {100 * MIB} > large; echo first > note")
    await ada.post(CHECKPOINTS, {"name": "before"})
    await sh(machine, "echo second > note")
    assert "Another roost server" in (await server.cli("pool", "create", "--yes")).stderr
    await server.stop()
    assert "Run `roost pool create`" in (await server.cli("doctor")).stdout
    assert "Add --yes" in (await server.cli("pool", "create")).stderr
    await roost(server, "pool", "create", "--yes")
    assert not pool.folder.is_mount()
    assert f"in the pool {pool.image}" in (await server.cli("doctor")).stdout

    await server.start()
    machine = await server.parts.machines.of(ada.id)
    assert await sh(machine, "cat note") == "second\n"
    await machine.sleep(cold=True)
    call("sync", "--file-system", pool.folder)
    used = shutil.disk_usage(pool.folder).used - (pool.folder / "ballast").stat().st_blocks * 512
    copy = await fork(server, ada, "copy")
    assert shutil.disk_usage(pool.folder).used - (pool.folder / "ballast").stat().st_blocks * 512 < used + 40 * MIB
    taken = await ada.post(CHECKPOINTS, {"name": "within"})
    assert taken["shared_bytes"] == taken["size_bytes"] >= 100 * MIB
    await ada.post(f"{CHECKPOINTS}/before/rollback")
    assert await sh(copy, "cat note; echo third > note") == "second\n"
    await server.stop()

    await roost(server, "pool", "remove", "--yes")
    assert not list(pool.state_dir.glob("pool*"))
    await server.start()
    notes = [await sh(each, "cat note; wc -c < large") for each in await server.parts.machines.all_of(ada.id)]
    assert notes == [f"first\n{100 * MIB}\n", f"third\n{100 * MIB}\n"]
    await turn_off(server)


@on_loop_mounts
async def test_it_stays_mounted_only_for_frozen_programs_and_is_backed_up_and_restored(host_disk, start_server):
    pool, other = await with_pool(host_disk.folder / "state"), await with_pool(host_disk.folder / "other")
    server = await start_server(state_dir=pool.state_dir)
    ada = await server.user()
    script = "echo kept > note; setsid sleep 1000 </dev/null >/dev/null 2>&1 & echo $!"
    pid = await sh(await server.parts.machines.of(ada.id), script)
    await ada.post(CHECKPOINTS, {"name": "one"})
    await server.stop()
    assert pool.folder.is_mount()
    await server.start()
    await sh(await server.parts.machines.of(ada.id), f"kill -0 {pid}")
    await server.stop()
    await roost(server, "off", "--yes")
    assert not pool.folder.is_mount()

    await roost(server, "backup", backup := host_disk.folder / "backup")
    for state_dir in (other.state_dir, host_disk.folder / "plain"):
        server.state_dir = state_dir
        await roost(server, "restore", backup)
        assert Pool(state_dir).holds_disks == (state_dir == other.state_dir) == bool(list(state_dir.glob("pool*")))
        await server.start()
        machine = await server.parts.machines.of(ada.id)
        assert await sh(machine, "cat note; rm note") == "kept\n"
        await ada.post(f"{CHECKPOINTS}/one/rollback")
        assert await sh(machine, "cat note") == "kept\n"
        await server.parts.remove_user(ada.id)
        assert not list((state_dir / "machines").iterdir())
        await server.stop()


@on_loop_mounts
async def test_in_a_full_pool_a_machine_starts_and_its_user_makes_room(host_disk, start_server):
    pool = await with_pool(host_disk.folder / "state")
    server = await start_server(state_dir=pool.state_dir)
    machine = await server.parts.machines.of((await server.user()).id)
    await sh(machine, f"head -c {300 * MIB} /dev/zero > large; sync large")
    await machine.sleep(cold=True)
    host_disk.leave_free(MARGIN_BYTES + 200 * MIB)
    await eventually(lambda: shutil.disk_usage(pool.folder).free < 300 * MIB)
    for size in (MIB, 4096):
        with pytest.raises(OSError, match="No space"), open(pool.folder / "rest", "ab", buffering=0) as file:  # noqa: PT012
            while True:
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), size)
    await machine.wake("a test")
    await eventually(lambda: "nearly full" in (machine.notice or ""))
    await sh(machine, "rm large")
    await eventually(lambda: shutil.disk_usage(pool.folder).free > 200 * MIB)
    await turn_off(server)


@pytest.mark.parametrize(("left", "advice"), [("link", "Put it back"), ("image", "ln -s pool/machines")])
async def test_no_server_starts_with_half_of_a_pool(start_server, tmp_path, left, advice):
    (tmp_path / "machines").symlink_to("pool/machines") if left == "link" else (tmp_path / "pool.img").touch()
    with pytest.raises(RoostError, match=advice):
        await start_server(state_dir=tmp_path)
    assert not (tmp_path / "machines").exists()
