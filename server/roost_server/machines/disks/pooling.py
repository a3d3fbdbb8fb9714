"""Moves all machines' folders into the pool, or out of it. The caller holds the state folder's lock.

A move copies everything, and then swaps the folder `machines` and the link to the pool in one step. So wherever it is
broken off, that name leads to whole disks, and `tidy` removes the other side.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from roost_server.machines import storage
from roost_server.store.ballast import MARGIN_BYTES
from roost_server.store.pool import LINK_TARGET, SWAPPED, Pool
from roost_vm import durable
from roost_vm.errors import ConflictError, RoostError

DRIVERS_ELSEWHERE = ("e2b", "nomad")
MADE_AGAIN = ("boot-files", "template-workshop", "spare-disks")
"""What the VM drivers keep beside the machines."""


def obstacle(pool: Pool) -> str | None:
    """Why this state folder can have no pool."""
    if (kind := pool.host_file_system()) != "ext4":
        return f"A pool is for a state folder on ext4, and {pool.state_dir} is on {kind}."
    if os.geteuid() != 0 or (os.path.exists(pool.state_dir) and pool.state_dir.stat().st_uid != 0):
        return "A pool needs a server that runs as root, in a state folder of root's."
    if not pool.holds_disks and (pool.machines.is_symlink() or pool.machines.is_mount()):
        return f"{pool.machines} leads to a place of its own, which roost leaves as it is."
    return None


@contextlib.asynccontextmanager
async def disks_at_hand(state_dir: Path) -> AsyncIterator[None]:
    """For whoever opens the state folder, whether it has a pool or not."""
    pool = Pool(state_dir)
    with pool.in_use():
        await tidy(pool)
        yield


async def move_in(pool: Pool) -> None:
    async with _moving(pool):
        pool.machines.mkdir(exist_ok=True)
        await _check_ready(pool)
        pool.format_draft()
        with pool.mounted(pool.draft):
            pool.folder.chmod(0o700)
            await _copy(pool.machines, pool.state_dir / LINK_TARGET)
        for name in MADE_AGAIN:
            await storage.remove(pool.state_dir / name)
        (pool.state_dir / SWAPPED).symlink_to(LINK_TARGET)
        _swap(pool)
        pool.rename_image(pool.draft, pool.image)


async def move_out(pool: Pool) -> None:
    async with _moving(pool):
        with pool.in_use():
            await _check_ready(pool)
            await _copy(pool.state_dir / LINK_TARGET, pool.state_dir / SWAPPED)
        pool.unmount()  # This raises if anything still uses it.
        pool.rename_image(pool.image, pool.draft)
        _swap(pool)


async def tidy(pool: Pool) -> None:
    """Remove the side of a move that `machines` does not lead to."""
    await storage.remove(pool.state_dir / SWAPPED)
    if not pool.holds_disks and pool.draft.exists():
        pool.unmount()
        with contextlib.suppress(OSError):
            pool.folder.rmdir()
        pool.draft.unlink()


@contextlib.asynccontextmanager
async def _moving(pool: Pool) -> AsyncIterator[None]:
    pool.check_whole()
    await tidy(pool)
    try:
        yield
    except (RoostError, OSError) as error:
        where = "in the pool" if pool.holds_disks else "outside any pool"
        raise RoostError(f"{str(error).rstrip('.')}. The disks are whole, and {where}.") from None
    finally:
        await tidy(pool)


async def _check_ready(pool: Pool) -> None:
    for lock in pool.machines.glob("*/*.lock"):
        with lock.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(f"Machine {lock.parent.name} still runs: end it with `roost off`.") from None
    needed = await storage.allocated_bytes(pool.machines.resolve()) + MARGIN_BYTES
    if needed > (free := shutil.disk_usage(pool.state_dir).free):
        raise RoostError(
            f"The move needs {needed / 2**30:.1f} GiB for a while, and {free / 2**30:.1f} GiB are free: "
            "make room, or delete checkpoints and forks."
        )


async def _copy(source: Path, target: Path) -> None:
    await storage.copy(source, target)
    await storage.flush(target)


def _swap(pool: Pool) -> None:
    durable.flush(pool.state_dir)
    storage.exchange(pool.state_dir / SWAPPED, pool.machines)
    durable.flush(pool.state_dir)
