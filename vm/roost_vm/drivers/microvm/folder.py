"""The files of one VM on the host.

disk.img      the user's root, sparse
disk.lock     locked for as long as a VMM lives
boot/         hard links to the kernel and read-only disks that the running or sleeping guest depends on
snapshot/     see snapshot.py
run/here/     the VMM's workplace, and under the jailer its root
process.json  names the VMM
console.log   the end of what the guest's console and the VMM have printed
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path

from roost_vm.durable import flush
from roost_vm.errors import ConflictError
from roost_vm.image.programs import require, run
from roost_vm.tied import tied

GIB = 1024**3
FIRST_UID = 0x7000_0000
UID_COUNT = 0x0FF0_0000
"""A range that neither useradd nor systemd hands out."""
LOCK_TRIES = 10
LOCK_PAUSE_SECONDS = 0.03


class MachineFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.disk = self.path / "disk.img"
        self.boot = self.path / "boot"
        self.snapshot = self.path / "snapshot"
        self.run = self.path / "run"
        self.workplace = self.run / "here"
        self.record = self.path / "process.json"
        self.console_log = self.path / "console.log"

    @property
    def uid(self) -> int:
        """What a VMM started by root runs as. It comes from the folder's inode, so that each machine has its own."""
        return FIRST_UID + self.path.stat().st_ino % UID_COUNT

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[int]:
        """Take the disk's lock. A VMM that inherits the descriptor holds it from then on, until it ends."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(self.path / "disk.lock", os.O_RDONLY | os.O_CREAT, 0o600), "rb") as lock:
            for _ in range(LOCK_TRIES):  # Any child of this process holds a copy between its fork and its exec.
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(LOCK_PAUSE_SECONDS)
            else:
                raise ConflictError(f"The disk {self.disk} is in use by another VM. Stop that one first.")
            yield lock.fileno()

    async def provide_disk(self, template: Path, size_gib: int) -> None:
        """Copy the template unless there is a disk, and grow the file. Init grows the file system in it."""
        if not self.disk.exists():
            await _copy(template, self.disk, 0o600)
        if self.disk.stat().st_size < size_gib * GIB:
            os.truncate(self.disk, size_gib * GIB)

    async def pin(self, files: Collection[Path], copies: "BootFileCopies") -> None:
        """Link `files` into `boot`. They then last as long as this machine needs them, whatever the cache does."""
        self.unpin()
        self.boot.mkdir()
        for file in files:
            await copies.link(file, self.boot / file.name)

    def pinned(self) -> dict[str, Path]:
        """By role, with which each file's name begins."""
        return {path.name.partition("-")[0]: path for path in self.boot.glob("*-*")}

    def unpin(self) -> None:
        shutil.rmtree(self.boot, ignore_errors=True)

    def make_workplace(self, relative: Path, files: Mapping[str, Path]) -> None:
        self.clear_workplace()
        (self.run / relative).mkdir(parents=True)
        (self.run / relative).chmod(0o755)  # The VMM may run under another uid, and the umask may be strict.
        self.workplace.symlink_to(relative)
        for name, file in files.items():
            os.link(file, self.workplace / name)

    def clear_workplace(self) -> None:
        shutil.rmtree(self.run, ignore_errors=True)


class BootFileCopies:
    """Copies of boot files, for when the cache is on another file system than the machines and so cannot be linked."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copying = asyncio.Lock()

    async def link(self, source: Path, target: Path) -> None:
        try:
            os.link(source, target)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.EROFS):
                raise
            copy = self._folder / source.name
            async with self._copying:
                if not copy.exists():
                    self._folder.mkdir(parents=True, exist_ok=True)
                    await _copy(source, copy, 0o444)
                os.link(copy, target)

    def collect(self, current: Collection[str]) -> None:
        """Remove the copies that no machine links to, except those with `current` names."""
        if not self._copying.locked():
            for copy in self._folder.glob("*"):
                if copy.name not in current and copy.stat().st_nlink == 1:
                    copy.unlink()


async def _copy(source: Path, target: Path, mode: int) -> None:
    draft = target.with_suffix(".new")
    try:
        draft.unlink(missing_ok=True)
        copy = tied(*require("cp"), "--sparse=always", "--reflink=auto", source, draft)
        await run(copy, doing=f"Creating {target}")
        draft.chmod(mode)
        await asyncio.to_thread(flush, draft)
        draft.rename(target)
        await asyncio.to_thread(flush, target.parent)
    finally:
        draft.unlink(missing_ok=True)


def discard(file: Path) -> None:
    """Remove a file's name now. Freeing a large file's blocks takes a while, so a thread does that."""
    with contextlib.suppress(FileNotFoundError, IsADirectoryError):
        last_reference = os.open(file, os.O_PATH | os.O_NOFOLLOW)
        try:
            file.unlink()
        finally:
            asyncio.get_running_loop().run_in_executor(None, os.close, last_reference)
