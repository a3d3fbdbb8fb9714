"""Copies, swaps and removes a machine's disk, which is an image file or a folder full of the guest's files."""

import asyncio
import contextlib
import ctypes
import os
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path

from roost_vm import durable
from roost_vm.drivers.container.ids import rights_over
from roost_vm.drivers.contract import Driver, MachineSpec, Remote
from roost_vm.errors import RoostError
from roost_vm.tied import tied

AT_FDCWD, RENAME_EXCHANGE = -100, 2
MESSAGE_CHARACTERS = 200
CP = ("cp", "--archive", "--reflink=auto", "--sparse=always", "--no-target-directory")
OPEN_FOLDERS = ("-type", "d", "!", "-perm", "-u+rwx", "-execdir", "chmod", "u+rwx", "{}", ";")
"""Files are left as they are, since other checkpoints may link to them."""


async def _run(tree: Path | None, *argv: str | Path) -> subprocess.CompletedProcess[str]:
    """Run a program that works on `tree`."""
    argv = (*await asyncio.to_thread(rights_over, tree), *argv) if tree else argv
    # coreutils walks a hostile tree of any depth without following its links, and keeps holes and hard links.
    # A child that outlived its server or its task would go on writing where the next one does.
    pipe = subprocess.PIPE
    child = subprocess.Popen(tied(*argv), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace")
    ending = asyncio.ensure_future(asyncio.to_thread(child.communicate))
    try:
        output, complaint = await asyncio.shield(ending)
    finally:
        child.kill()
        await asyncio.wait([ending])
    return subprocess.CompletedProcess(argv, child.returncode, output, complaint)


async def check(action: str, tree: Path | None, *argv: str | Path) -> str:
    """Return the output of a program that works on `tree`, or raise that the disk could not be `action`."""
    result = await _run(tree, *argv)
    if result.returncode:
        cause = result.stderr.partition("\n")[0].rpartition(": ")[2][:MESSAGE_CHARACTERS]
        raise RoostError(f"The machine's disk could not be {action}: {cause}.")
    return result.stdout


async def copy(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, or leave nothing there. `flush` then makes it durable."""
    await remove(target)
    try:
        await check("copied", source, *CP, "--", source, target)
    except BaseException:
        await remove(target)
        raise


async def clone(image: Path, target: Path) -> bool:
    """Copy an image by a reflink, if the file system has those."""
    if refused := (await _run(None, "cp", "--reflink=always", "--", image, target)).returncode:
        target.unlink(missing_ok=True)
    return not refused


async def flush(path: Path) -> None:
    """Make a file durable, or all that is in a folder."""
    await check("copied", None, "sync", *(["--file-system", path.parent] if path.is_dir() else [path]))


async def remove(path: Path) -> None:
    if os.path.lexists(path) and (await _run(path, "rm", "-rf", "--one-file-system", "--", path)).returncode:
        # Go's module cache, for one, is read-only.
        await _run(path, "env", f"PATH={os.defpath}", "find", path.absolute(), *OPEN_FOLDERS)
        await check("removed", path, "rm", "-rf", "--one-file-system", "--", path)


async def discard(disk: Path) -> None:
    """Remove a disk so that, after a crash, it is either whole or gone."""
    old = disk.with_name(f"{disk.name}.old")
    await remove(old)
    if disk.exists():
        disk.rename(old)
        await remove(old)


async def erase(driver: Driver, spec: MachineSpec) -> None:
    """Delete the files of a machine that is off."""
    if isinstance(driver, Remote):
        await driver.erase(spec)
    await discard(driver.disk_path(spec))


async def replace(disk: Path, source: Path) -> None:
    """Make `disk` a copy of `source`. After a crash it is the old disk or the new one, whole."""
    async with replacing(disk) as draft:
        await copy(source, draft)


@contextlib.asynccontextmanager
async def replacing(disk: Path) -> AsyncIterator[Path]:
    """The block makes a draft, which then takes the place of `disk` in one step."""
    draft = disk.with_name(f"{disk.name}.incoming")
    await remove(draft)
    try:
        yield draft
        await flush(draft)
        if disk.is_dir():
            exchange(draft, disk)
        else:
            draft.replace(disk)
        await asyncio.to_thread(durable.flush, disk.parent)
    finally:
        await remove(draft)


def exchange(one: Path, other: Path) -> None:
    """Swap two names in one step."""
    if ctypes.CDLL(None, use_errno=True).renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


async def allocated_bytes(path: Path) -> int:
    return int((await _run(path, "du", "--summarize", "--block-size=1", "--", path)).stdout.partition("\t")[0] or 0)
