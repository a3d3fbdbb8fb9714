"""State folders with a pool, and a small ext4 of its own to put one on."""

import contextlib
import os
import shutil
import subprocess

import pytest

from roost_server.machines.disks import pooling
from roost_server.store.pool import Pool
from roost_vm.image.programs import require, which
from tests.support.common.waiting import eventually

needs_loop_mounts = pytest.mark.skipif(
    not (os.geteuid() == 0 and os.path.exists("/dev/loop-control") and which("mkfs.xfs")),
    reason="a pool needs root, loop devices and xfsprogs",
)


def call(program, *arguments):
    done = subprocess.run([*require(program), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def released(image):
    """A mount namespace that another test made meanwhile has a copy of each mount, until it ends."""
    await eventually(lambda: not call("losetup", "--associated", image), 300)


async def with_pool(state_dir):
    state_dir.mkdir()
    await pooling.move_in(pool := Pool(state_dir))
    return pool


class HostDisk:
    def __init__(self, image, folder):
        self.image, self.folder = image, folder

    @property
    def free(self):
        return shutil.disk_usage(self.folder).free

    def mount(self):
        call("mount", "-o", "loop,discard", self.image, self.folder)

    async def unmount(self):
        await released(self.folder / "state/pool.img")
        call("umount", self.folder)
        await released(self.image)

    def leave_free(self, size):
        """As another program on the host would."""
        with open(self.folder / "filler", "ab") as filler, contextlib.suppress(OSError):
            os.posix_fallocate(filler.fileno(), filler.tell(), self.free - size)

    def clear(self):
        (self.folder / "filler").unlink()


@pytest.fixture
def host_disk(tmp_path):
    """Name it before `start_server`, so that it outlasts the servers."""
    disk = HostDisk(tmp_path / "host.img", tmp_path / "host")
    disk.folder.mkdir()
    call("mke2fs", "-q", "-t", "ext4", "-m", "0", disk.image, "16G")
    disk.mount()
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--recursive", "--lazy", disk.folder], check=False)
        disk.image.unlink()
