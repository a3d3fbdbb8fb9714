"""Writing a backup of a server, which may be in use."""

import asyncio
import contextlib
import importlib.metadata
import os
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import msgspec
from sqlalchemy import true

from roost_server.backup.archive import FORMAT, MANIFEST, OWNED, Advance, Manifest, add_file, add_tree
from roost_server.backup.encryption import encrypting, parse_recipient
from roost_server.backup.state import DRAFT, STAGE, StateFiles
from roost_server.backup.transfer import export_database
from roost_server.control import Backup, BackupProgress
from roost_server.machines import storage
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.settings import Settings
from roost_server.store.database import SQLITE_FILE, Database
from roost_vm import durable
from roost_vm.drivers.container import layers
from roost_vm.errors import RoostError
from roost_vm.link import LinkLostError, Stream

REPORT_SECONDS = 0.2


class Backups:
    def __init__(self, settings: Settings, db: Database, machines: Machines) -> None:
        self._db = db
        self._files = StateFiles(settings.state_dir, settings.cache_dir)
        self._stage = settings.state_dir / STAGE
        self._layers = settings.state_dir / layers.FOLDER_NAME
        self._machines = machines
        self._writing = asyncio.Lock()

    async def write(self, request: Backup, stream: Stream) -> None:
        """The file appears whole or not at all, and only its owner can read it."""
        target = Path(request.path)
        recipients = [parse_recipient(each) for each in request.recipients]
        draft = target.with_name(DRAFT.format(target.name))
        async with self._writing:
            try:
                self._files.check_target(target)
                await storage.remove(self._stage)
                self._stage.mkdir(mode=0o700)
                count = await self._write_draft(draft, recipients, stream)
                if recipients:
                    self._files.note_encrypted(draft)
                draft.replace(target)
                durable.flush(target.parent)
            except OSError as error:
                raise RoostError(f"Cannot write {target}: {error.strerror or error}.") from None
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()
                await storage.remove(self._stage)
        await stream.send(count)

    async def _write_draft(self, draft: Path, recipients: Sequence[object], stream: Stream) -> int:
        draft.unlink(missing_ok=True)
        with (
            open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
            encrypting(file, recipients) if recipients else contextlib.nullcontext(file) as plain,
            zipfile.ZipFile(plain, "w") as archive,
        ):
            count = await self._fill(archive, stream)
        await asyncio.to_thread(durable.flush, draft)
        return count

    async def _fill(self, archive: zipfile.ZipFile, stream: Stream) -> int:
        """Return the number of disks."""
        manifest = Manifest(FORMAT, importlib.metadata.version("roost"), time.time())
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        count, roots, seen = 0, set[str](), set[str]()
        # Asked again for the forks that are made meanwhile, which the database will name.
        while machines := [each for each in await self._machines.where(true()) if each.id not in seen]:
            for machine in machines:
                seen.add(machine.id)
                with self._machines.reading(machine) as is_there:
                    count += is_there and await self._add_machine(archive, machine, roots, stream)
        for name in sorted(roots):
            add = partial(add_tree, archive, f"{layers.FOLDER_NAME}/{name}{OWNED}", self._layers, name)
            await _reporting(stream, "the Debian beneath containers", self._layers / name, add)
        state, database = self._stage / "state", self._stage / SQLITE_FILE
        await asyncio.to_thread(self._files.link, state)
        await _reporting(stream, "keys, settings and memory", state, partial(add_tree, archive, "state", state, "."))
        # Last, so that the log knows of every tool call whose effect is on a disk, and none runs again.
        await asyncio.to_thread(export_database, self._db.engine, database)
        with open(database, "rb") as file:
            await _reporting(stream, "the database", database, partial(add_file, archive, SQLITE_FILE, file))
        return count

    async def _add_machine(self, archive: zipfile.ZipFile, machine: Machine, roots: set[str], stream: Stream) -> bool:
        """The machine sleeps only while its disk is copied. `roots` gains the layers that it needs."""
        if not (machine.record.row.hosted and machine.abilities.local):
            return False
        disk = machine.driver.disk_path(machine.record.spec())
        copy = machine.record.folder / STAGE / disk.name  # On the disk's file system, it can be a clone.
        if has_disk := disk.exists():
            await stream.send(BackupProgress(f"the disk of machine {machine.id}", 0, None))
            try:
                copy.parent.mkdir(exist_ok=True)
                await machine.while_paused(lambda: storage.copy(disk, copy))
                if base := layers.base_of(copy):
                    roots.add(base)
                member = f"machines/{machine.id}/{copy.name}{OWNED if base else ''}"
                add = partial(add_tree, archive, member, copy.parent, copy.name)
                await _reporting(stream, f"the disk of machine {machine.id}", copy, add)
            finally:
                await storage.remove(copy.parent)
        await _add_checkpoints(archive, machine, roots, stream)
        return has_disk


async def _add_checkpoints(archive: zipfile.ZipFile, machine: Machine, roots: set[str], stream: Stream) -> None:
    """Those that can share files go in one tar. Links to them keep each whole, whichever is deleted meanwhile."""
    stage, kinds = machine.record.folder / STAGE, defaultdict[str, list[Path]](list)
    for place in sorted(machine.record.folder.glob("checkpoints/*")):
        if not place.suffix:
            if base := layers.base_of(place / "disk"):
                roots.add(base)
            kinds[f"checkpoints{OWNED if base else ''}"].append(place)
    await storage.remove(stage)
    for kind, places in kinds.items():
        try:
            (stage / "checkpoints").mkdir(parents=True)
            await storage.check("read", places[0], "cp", "--archive", "--link", "--", *places, stage / "checkpoints")
            add = partial(add_tree, archive, f"machines/{machine.id}/{kind}", stage, "checkpoints", shared=True)
            await _reporting(stream, f"the checkpoints of machine {machine.id}", stage, add)
        finally:
            await storage.remove(stage)


async def _reporting(stream: Stream, part: str, source: Path, add: Callable[[Advance], None]) -> None:
    """Run `add` on a thread, and say how far it is. The thread has ended when this does, also if nobody listens."""
    total, done, wanted = await storage.allocated_bytes(source), 0, True

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if stream.is_closed or not wanted:
            raise LinkLostError("The backup was given up.")

    adding = asyncio.ensure_future(asyncio.to_thread(add, advance))
    try:
        while not adding.done():
            await stream.send(BackupProgress(part, min(done, total), total))
            await asyncio.wait([adding], timeout=REPORT_SECONDS)
        adding.result()
        await stream.send(BackupProgress(part, total, total))
    finally:
        wanted = False
        await asyncio.gather(adding, return_exceptions=True)
