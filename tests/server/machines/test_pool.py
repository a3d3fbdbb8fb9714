"""The pool, on real loop mounts: moves that are broken off, a host that fills up, and a power cut."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

from roost_server.machines.disks import pooling
from roost_server.store import ballast
from roost_server.store.pool import Pool
from roost_vm.errors import RoostError
from tests.support.common.waiting import eventually
from tests.support.hosts.pools import call, needs_loop_mounts, released, with_pool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), needs_loop_mounts]
MIB = 1 << 20
KILLED_AT_STEP = """
import asyncio, itertools, os, pathlib, sys
from roost_server.machines.disks import pooling
move, folder, last = sys.argv[1:]
steps = itertools.count()
def count(event, arguments):
    changes = event in ("os.rename", "os.symlink", "os.remove", "os.rmdir", "os.truncate", "subprocess.Popen")
    if (changes or (event == "open" and str(arguments[0]) == folder)) and next(steps) == int(last):
        os.kill(os.getpid(), 9)
sys.addaudithook(count)
asyncio.run(getattr(pooling, move)(pooling.Pool(pathlib.Path(folder))))
"""


def with_files(state_dir):
    """What disks and checkpoints have: holes, links, owners, attributes and overlayfs's marks."""
    (folder := state_dir / "machines/m1").mkdir(parents=True)
    (folder / "disk").write_bytes(os.urandom(MIB))
    os.truncate(folder / "disk", 1 << 40)
    (folder / "piece").write_text("shared")
    os.link(folder / "piece", folder / "same")
    os.chown(folder / "piece", 0x7800_0000, 0x7800_0001)
    os.chmod(folder / "piece", 0o4750)
    os.setxattr(folder, "user.overlay.opaque", b"y")
    os.mknod(folder / "whiteout", 0o020000)
    (folder / "link").symlink_to("/nowhere")
    return Pool(state_dir)


def described(pool):
    folder = pool.machines / "m1"
    found = {path.name: path.lstat() for path in folder.iterdir()}
    kept = {name: (it.st_mode, it.st_uid, it.st_nlink, it.st_size, it.st_mtime_ns) for name, it in found.items()}
    with open(folder / "disk", "rb") as disk:
        return kept, disk.read(MIB), os.getxattr(folder, "user.overlay.opaque")


def names(pool):
    return {path.name for path in pool.state_dir.iterdir()} - {"pool"}


@pytest.mark.parametrize("move", ["move_in", "move_out"])
async def test_a_move_that_is_killed_at_any_step_leaves_whole_disks_and_nothing_else(host_disk, move):
    pool, outcomes = with_files(host_disk.folder / "state"), set()
    before = described(pool)
    for step in itertools.count():
        if pool.holds_disks != (move == "move_out"):
            await (pooling.move_out if pool.holds_disks else pooling.move_in)(pool)
        status = subprocess.run([sys.executable, "-c", KILLED_AT_STEP, move, pool.state_dir, str(step)]).returncode
        if step % 2:
            pool.unmount()  # as after a reboot
        async with pooling.disks_at_hand(pool.state_dir):
            assert described(pool) == before, step
        assert names(pool) == ({"machines", "pool.img"} if pool.holds_disks else {"machines"}), step
        assert not pool.folder.is_mount()
        if status != -signal.SIGKILL:
            break
        outcomes.add(pool.holds_disks)
    assert (status, outcomes, pool.holds_disks) == (0, {True, False}, move == "move_in")


@pytest.mark.parametrize("foreseen", [True, False])
async def test_a_move_without_room_changes_nothing(host_disk, monkeypatch, foreseen):
    pool = with_files(host_disk.folder / "state")
    (pool.machines / "large").write_bytes(b"x" * 200 * MIB)
    before = described(pool)
    if not foreseen:
        monkeypatch.setattr(pooling, "MARGIN_BYTES", -200 * MIB)
    for move in (pooling.move_in, pooling.move_out):
        host_disk.leave_free(150 * MIB)
        held = names(pool)
        with pytest.raises(RoostError, match=f"{'make room' if foreseen else 'No space left'}.*disks are whole"):
            await move(pool)
        assert names(pool) == held
        host_disk.clear()
        await move(pool)
    assert described(pool) == before
    assert (pool.machines / "large").read_bytes() == b"x" * 200 * MIB


async def test_a_host_that_fills_up_refuses_writes_and_loses_none_that_it_accepted(host_disk):
    pool = await with_pool(host_disk.folder / "state")
    written, block = [], os.urandom(MIB)
    with pool.in_use():
        assert host_disk.free - 2 * ballast.MARGIN_BYTES < shutil.disk_usage(pool.machines).free < host_disk.free
        host_disk.leave_free(ballast.MARGIN_BYTES + 400 * MIB)
        await eventually(lambda: shutil.disk_usage(pool.machines).free < 500 * MIB)
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):  # noqa: PT012
            for number in range(1000):
                (file := pool.machines / str(number)).write_bytes(block)
                written.append(file)
        # Nothing has asked for a sync, and the other program goes on to the last block.
        host_disk.leave_free(ballast.MARGIN_BYTES // 2)
        await eventually(lambda: pool.image.stat().st_blocks * 512 > (64 + len(written)) * MIB, 5)
        host_disk.leave_free(0)
        call("sync", "--file-system", pool.folder)
        host_disk.clear()
        await eventually(lambda: shutil.disk_usage(pool.machines).free > 10 << 30)
    await released(pool.image)
    call("xfs_repair", "-n", "-f", pool.image)
    with pool.in_use():
        assert len(written) > 100
        assert all(file.read_bytes() == block for file in written)


async def test_what_is_deleted_returns_to_the_host(host_disk):
    pool = await with_pool(host_disk.folder / "state")
    with pool.in_use():
        before = host_disk.free
        (pool.machines / "large").write_bytes(b"x" * 200 * MIB)
        call("sync", "--file-system", pool.folder)
        assert host_disk.free <= before - 200 * MIB
        (pool.machines / "large").unlink()
        await eventually(lambda: host_disk.free > before - 10 * MIB)


async def test_what_was_synced_outlasts_a_power_cut(host_disk):
    pool = await with_pool(host_disk.folder / "state")
    with pool.in_use():
        (pool.machines / "kept").write_bytes(content := os.urandom(MIB))
        call("sync", pool.machines / "kept")
        (pool.machines / "lost").write_bytes(content)
        call("xfs_io", "-x", "-c", "shutdown", host_disk.folder)  # From here on, nothing reaches the host's disk.
    await host_disk.unmount()
    host_disk.mount()
    with pool.in_use():
        assert {path.name: path.read_bytes() for path in pool.machines.iterdir()} == {"kept": content}


async def test_the_pool_grows_with_the_hosts_disk(host_disk):
    pool = await with_pool(host_disk.folder / "state")
    await host_disk.unmount()
    call("resize2fs", "-f", host_disk.image, "32G")
    host_disk.mount()
    with pool.in_use():
        assert shutil.disk_usage(pool.machines).free > 28 << 30
