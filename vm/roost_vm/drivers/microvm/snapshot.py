"""A sleeping VM's snapshot, and the manifest that says whether it may be resumed.

A VMM checks none of this itself: it would resume half a snapshot, or one whose disk has moved on, and corrupt the
file system. So the manifest is written last, describes every file involved, and is removed before a resume.
"""

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec

from roost_vm.drivers.contract import SnapshotError
from roost_vm.drivers.microvm.folder import MachineFolder, discard
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.durable import flush
from roost_vm.errors import RoostError
from roost_vm.image.programs import require, run
from roost_vm.tied import tied

FORMAT_VERSION = 1


class Stamp(msgspec.Struct, frozen=True):
    """Changes when a file is written to or replaced. Reading gigabytes for a checksum would make waking slow."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> Self | None:
        try:
            found = path.stat()
        except FileNotFoundError:
            return None
        return cls(found.st_ino, found.st_size, found.st_mtime_ns)


class Manifest(msgspec.Struct, frozen=True):
    vmm: str
    shape: Shape
    disk: Stamp | None
    files: dict[str, Stamp | None]
    boot: list[str]
    version: int = FORMAT_VERSION


class Snapshot:
    """The caller holds the disk's lock, and runs `commit` and `consume` in a thread, since they wait for the disk."""

    def __init__(self, folder: MachineFolder) -> None:
        self._folder = folder
        self._manifest = folder.snapshot / "manifest.json"

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    def take_from_workplace(self, names: Sequence[str]) -> None:
        """Move in the files of a VMM that has ended. It was not trusted, so they must be plain files."""
        self.drop()
        self._folder.snapshot.mkdir(mode=0o700)
        for name in names:
            file = (self._folder.workplace / name).rename(self._folder.snapshot / name)
            if not stat.S_ISREG(file.lstat().st_mode) or file.lstat().st_nlink > 1:
                raise RoostError(f"The snapshot's {name} is not a plain file.")
            file.chmod(0o600)

    async def copy_in(self, files: Mapping[str, Path]) -> None:
        """Give the machine its own copies of a template's files. With no manifest, they need not reach the disk."""
        self._folder.snapshot.mkdir(mode=0o700)
        for name, file in files.items():
            copy = self._folder.snapshot / name
            await run(tied(*require("cp"), "--reflink=auto", file, copy), doing="Copying the template")
            copy.chmod(0o600)

    def commit(self, vmm: str, shape: Shape) -> None:
        folder = self._folder
        files = list(folder.snapshot.iterdir())
        flush(folder.disk, *files, folder.boot)
        stamps = {file.name: Stamp.of(file) for file in files}
        manifest = Manifest(vmm, shape, Stamp.of(folder.disk), stamps, sorted(os.listdir(folder.boot)))
        draft = self._manifest.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(manifest))
        flush(draft)
        draft.rename(self._manifest)
        flush(folder.snapshot, folder.path)

    def consume(self, vmm: str, names: Sequence[str]) -> Manifest:
        """Check the snapshot and make sure that it is never resumed again, or raise `SnapshotError`."""
        try:
            manifest = msgspec.json.decode(self._manifest.read_bytes(), type=Manifest)
        except FileNotFoundError:
            raise SnapshotError("The machine's snapshot is missing, or has been resumed already.") from None
        except msgspec.DecodeError:
            raise SnapshotError("The machine's snapshot is damaged.") from None
        self._manifest.unlink()
        flush(self._folder.snapshot)
        if objection := self._objection(manifest, vmm, names):
            raise SnapshotError(objection)
        return manifest

    def _objection(self, manifest: Manifest, vmm: str, names: Sequence[str]) -> str | None:
        folder = self._folder
        if manifest.version != FORMAT_VERSION:
            return "The machine's snapshot was made by another version of roost."
        if manifest.vmm != vmm:
            return f"The machine's snapshot was made by {manifest.vmm}, and this server has {vmm}."
        if manifest.files.keys() != set(names):
            return "The machine's snapshot was made by another version of roost."
        if manifest.disk != Stamp.of(folder.disk):
            return "The machine's disk changed after its snapshot was made."
        if any(stamp != Stamp.of(folder.snapshot / name) for name, stamp in manifest.files.items()):
            return "The machine's snapshot is damaged."
        if not all((folder.boot / name).exists() for name in manifest.boot):
            return "A read-only disk that the machine's snapshot needs is missing."
        return None

    def drop(self) -> None:
        self._manifest.unlink(missing_ok=True)
        for file in self._folder.snapshot.glob("*"):
            discard(file)
        shutil.rmtree(self._folder.snapshot, ignore_errors=True)
