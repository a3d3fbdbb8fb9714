"""Writing a backup of a server, which may be in use."""

import asyncio
import contextlib
import importlib.metadata
import os
import shutil
import time
import zipfile
from pathlib import Path

import msgspec
from sqlalchemy import true

from roost_server.backup.archive import FORMAT, MANIFEST, STATE, TAR_SUFFIX, Manifest, pack
from roost_server.backup.transfer import export_database
from roost_server.control import Backup
from roost_server.machines import storage
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.settings import Settings
from roost_server.store.database import SQLITE_FILE, Database
from roost_server.store.disk import sync_folder
from roost_server.store.reserve import SPARE_FILE
from roost_vm.errors import RoostError

STAGE = "backup.partial"
LEFT_OUT = (SPARE_FILE, STAGE, "machines", "boot-files", f"{SQLITE_FILE}*", "*.sock", "*.lock", ".*")
"""At the state folder's top: what is saved another way, or means nothing on another day."""
LINK_ATTEMPTS = 5


class Backups:
    def __init__(self, settings: Settings, db: Database, machines: Machines) -> None:
        self._db = db
        self._state_dir = settings.state_dir
        self._cache_dir = settings.cache_dir.resolve()
        self._stage = self._state_dir / STAGE
        self._machines = machines
        self._writing = asyncio.Lock()

    async def write(self, request: Backup) -> int:
        """Return the number of disks. The file appears whole or not at all, and only its owner can read it."""
        target = Path(request.path)
        draft = target.with_name(f".{target.name}.partial")
        async with self._writing:
            try:
                await storage.remove(self._stage)
                self._stage.mkdir(mode=0o700)
                draft.unlink(missing_ok=True)
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    with zipfile.ZipFile(file, "w") as archive:
                        count = await self._fill(archive)
                    file.flush()
                    await asyncio.to_thread(os.fsync, file.fileno())
                draft.replace(target)
                sync_folder(target.parent)
            except OSError as error:
                raise RoostError(f"Cannot write {target}: {error.strerror or error}.") from None
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()
                await storage.remove(self._stage)
        return count

    async def _fill(self, archive: zipfile.ZipFile) -> int:
        manifest = Manifest(FORMAT, importlib.metadata.version("roost"), time.time())
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        count = sum([await self._add_machine(archive, machine) for machine in await self._machines.where(true())])
        await asyncio.to_thread(self._link_state, self._stage / "state")
        await asyncio.to_thread(pack, archive, STATE, self._stage / "state", ".")
        # Last, so that the log knows of every tool call whose effect is on a disk, and none runs again.
        await asyncio.to_thread(export_database, self._db.engine, self._stage / SQLITE_FILE)
        await asyncio.to_thread(archive.write, self._stage / SQLITE_FILE, SQLITE_FILE, zipfile.ZIP_DEFLATED)
        return count

    async def _add_machine(self, archive: zipfile.ZipFile, machine: Machine) -> bool:
        """The machine sleeps only while its disk is copied, not while the copy is compressed."""
        folder = machine.record.folder
        if not (machine.record.row.primary and machine.abilities.local):
            return False
        disk = machine.driver.disk_path(machine.record.spec())
        if not disk.exists():
            return False
        copy = self._stage / disk.name
        await machine.while_paused(lambda: storage.copy(disk, copy))
        for part in (copy, folder / "checkpoints"):
            if part.exists():
                member = f"machines/{machine.id}/{part.name}{TAR_SUFFIX}"
                await asyncio.to_thread(pack, archive, member, part.parent, part.name)
        await storage.remove(copy)
        return True

    def _link_state(self, target: Path) -> None:
        """Files here are replaced and never rewritten, so hard links are a snapshot. One that goes spoils the try."""

        def left_out(folder: str, names: list[str]) -> set[str]:
            at_top = shutil.ignore_patterns(*LEFT_OUT)(folder, names) if Path(folder) == self._state_dir else set()
            return at_top | ({self._cache_dir.name} if Path(folder).resolve() == self._cache_dir.parent else set())

        for attempts_left in reversed(range(LINK_ATTEMPTS)):
            try:
                shutil.copytree(self._state_dir, target, symlinks=True, ignore=left_out, copy_function=_link_or_copy)
                return
            except shutil.Error:
                shutil.rmtree(target)
                if not attempts_left:
                    raise


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copy2(source, target)
