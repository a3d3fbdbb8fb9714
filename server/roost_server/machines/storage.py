"""Copies, swaps and removes a machine's disk, which is an image file or a folder full of the guest's files."""

import asyncio
import ctypes
import os
import subprocess
from pathlib import Path

from roost_vm.drivers.container.ids import rights_over
from roost_vm.drivers.contract import Driver, MachineSpec, Remote
from roost_vm.errors import RoostError
from roost_vm.tied import tied

AT_FDCWD, RENAME_EXCHANGE = -100, 2
MESSAGE_CHARACTERS = 200


async def _run(tree: Path, *argv: str | Path) -> subprocess.CompletedProcess[str]:
    """Run a program that works on `tree`."""
    argv = (*await asyncio.to_thread(rights_over, tree), *argv)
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


async def _check(action: str, tree: Path, *argv: str | Path) -> None:
    result = await _run(tree, *argv)
    if result.returncode:
        cause = result.stderr.partition("\n")[0].rpartition(": ")[2][:MESSAGE_CHARACTERS]
        raise RoostError(f"The machine's disk could not be {action}: {cause}.")


async def copy(source: Path, target: Path) -> None:
    """Make `target` a durable copy of `source`, or leave nothing there."""
    await remove(target)
    try:
        options = ("--archive", "--reflink=auto", "--sparse=always", "--no-target-directory")
        await _check("copied", source, "cp", *options, "--", source, target)
        await _check("copied", target, "sync", *(["--file-system"] if target.is_dir() else []), target)
    except BaseException:
        await remove(target)
        raise


async def remove(path: Path) -> None:
    if os.path.lexists(path) and (await _run(path, "rm", "-rf", "--one-file-system", "--", path)).returncode:
        await _run(path, "chmod", "-R", "u+rwX", "--", path)  # Go's module cache, for one, is read-only.
        await _check("removed", path, "rm", "-rf", "--one-file-system", "--", path)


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
    draft = disk.with_name(f"{disk.name}.incoming")
    await copy(source, draft)
    if disk.is_dir():
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.renameat2(AT_FDCWD, bytes(draft), AT_FDCWD, bytes(disk), RENAME_EXCHANGE):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        draft.replace(disk)
    await remove(draft)


async def allocated_bytes(path: Path) -> int:
    return int((await _run(path, "du", "--summarize", "--block-size=1", "--", path)).stdout.partition("\t")[0] or 0)
