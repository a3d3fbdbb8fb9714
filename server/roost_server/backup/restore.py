"""Restoring a backup into an empty state folder."""

import asyncio
import re
import shutil
import zipfile
import zlib
from pathlib import Path

import msgspec
from sqlalchemy import select

from roost_server.accounts.tables import User
from roost_server.backup.archive import FORMAT, MANIFEST, STATE, Manifest, unpack
from roost_server.backup.transfer import copy_rows
from roost_server.machines import storage
from roost_server.settings import FILE_NAME, Settings
from roost_server.store.database import SQLITE_FILE, Database, open_database
from roost_server.store.disk import make_state_dir, state_lock
from roost_server.store.settings import StoreSettings
from roost_vm.errors import ConflictError, RoostError

STAGE = "restore.partial"
_MACHINE_PART = re.compile(r"(machines/\w+)/[\w.-]+\.tar\.gz")


async def restore(settings: Settings, file: Path) -> Manifest:
    """The users appear last and in one transaction, so a restore that fails can simply be run again."""
    make_state_dir(settings.state_dir)
    stage = settings.state_dir / STAGE
    with state_lock(settings.state_dir):
        db = open_database(settings.state_dir, settings.section(StoreSettings).database_url)
        try:
            if await db.run(lambda session: session.scalar(select(User.id).limit(1))):
                raise ConflictError(
                    f"The server in {settings.state_dir} already has users. Restore into an empty state folder."
                )
            await storage.remove(stage)
            manifest = await asyncio.to_thread(_unpack_all, file, stage)
            await _move_in(stage, settings.state_dir, db)
        finally:
            db.close()
            await storage.remove(stage)
    return manifest


def _unpack_all(file: Path, stage: Path) -> Manifest:
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            if manifest.format > FORMAT:
                raise RoostError(f"{file} was written by roost {manifest.release}, in a newer format. Upgrade roost.")
            unpack(archive, STATE, stage / "state")
            for member in archive.namelist():
                if part := _MACHINE_PART.fullmatch(member):
                    unpack(archive, member, stage / "state" / part[1])
            with archive.open(SQLITE_FILE) as packed, open(stage / SQLITE_FILE, "wb") as database:
                shutil.copyfileobj(packed, database)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, msgspec.DecodeError) as error:
        raise RoostError(f"{file} is not a whole roost backup ({error}). Nothing was restored.") from None
    except OSError as error:
        raise RoostError(f"Cannot restore from {file}: {error.strerror}.") from None
    return manifest


async def _move_in(stage: Path, state_dir: Path, db: Database) -> None:
    saved = open_database(stage)  # This migrates it, or refuses one from a newer release.
    try:
        for part in (stage / "state").iterdir():
            target = state_dir / part.name
            if part.name == FILE_NAME:
                # The old settings may name another database, and the new server's own may be in place already.
                target = target.with_suffix(".toml.restored") if target.exists() or _names_database(part) else target
            await storage.remove(target)
            part.rename(target)
        await asyncio.to_thread(copy_rows, saved.engine, db.engine)
    finally:
        saved.close()


def _names_database(settings_file: Path) -> bool:
    return b"database_url" in settings_file.read_bytes().replace(b"\0", b"")
