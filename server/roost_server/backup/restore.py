"""Restoring a backup into an empty state folder."""

import asyncio
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec
import zstandard
from sqlalchemy import select

from roost_server.accounts.tables import User
from roost_server.backup.archive import FORMAT, MANIFEST, OWNED, Manifest, extract_tree, read_member
from roost_server.backup.encryption import AGE_START, decrypt
from roost_server.backup.transfer import copy_rows
from roost_server.control import BackupProgress
from roost_server.machines import storage
from roost_server.settings import FILE_NAME, Settings
from roost_server.store.database import SQLITE_FILE, Database, open_database
from roost_server.store.disk import make_state_dir, state_lock
from roost_server.store.pool import Pool
from roost_server.store.settings import StoreSettings
from roost_vm.errors import ConflictError, RoostError

STAGE = "restore.partial"
_TREE = re.compile(r"(machines/\w+|layers)/[\w.-]+\.tar\.(?:zst|gz)")
_DAMAGE = (
    zipfile.BadZipFile,
    zstandard.ZstdError,
    gzip.BadGzipFile,
    zlib.error,
    KeyError,
    EOFError,
    msgspec.DecodeError,
)

Show = Callable[[BackupProgress], None]


async def restore(
    settings: Settings, file: Path, identity: Path | None = None, show: Show = lambda _: None
) -> Manifest:
    """The users appear last and in one transaction, so a restore that fails can simply be run again."""
    make_state_dir(settings.state_dir)
    pool = Pool(settings.state_dir)
    stage, disks = settings.state_dir / STAGE, pool.home / STAGE
    with state_lock(settings.state_dir), pool.in_use():
        db = open_database(settings.state_dir, settings.section(StoreSettings).database_url)
        try:
            if await db.run(lambda session: session.scalar(select(User.id).limit(1))):
                raise ConflictError(
                    f"The server in {settings.state_dir} already has users. Restore into an empty state folder."
                )
            await storage.remove(stage)
            await storage.remove(disks)
            manifest = await asyncio.to_thread(_unpack_all, file, identity, stage, disks, show)
            await _move_in(stage, disks, db, file.resolve())
        finally:
            db.close()
            await storage.remove(stage)
            await storage.remove(disks)
    return manifest


def _unpack_all(file: Path, identity: Path | None, stage: Path, disks: Path, show: Show) -> Manifest:
    try:
        stage.mkdir(mode=0o700)
        with open(plain := file, "rb") as start:
            if start.read(len(AGE_START)) == AGE_START:
                show(BackupProgress("an encrypted backup", 0, None))
                decrypt(file, identity, plain := stage / "decrypted")
        with zipfile.ZipFile(plain) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            if manifest.format > FORMAT:
                raise RoostError(f"{file} was written by roost {manifest.release}, in a newer format. Upgrade roost.")
            _unpack(archive, manifest, stage, disks, show)
    except _DAMAGE as error:
        raise RoostError(f"{file} is not a whole roost backup ({error}). Nothing was restored.") from None
    except OSError as error:
        raise RoostError(f"Cannot restore from {file}: {error.strerror}.") from None
    return manifest


def _unpack(archive: zipfile.ZipFile, manifest: Manifest, stage: Path, disks: Path, show: Show) -> None:
    """The machines go to `disks`, a stage on the file system where they will stay."""
    total, done = sum(member.file_size for member in archive.infolist() if member.filename != MANIFEST), 0

    def advance(count: int) -> None:
        nonlocal done
        show(BackupProgress("disks, memory and the database", done := done + count, total))

    state, database = ("state.tar.gz", SQLITE_FILE) if manifest.format == 1 else ("state.tar.zst", f"{SQLITE_FILE}.zst")
    extract_tree(read_member(archive, state, advance), stage / "state")
    for member in archive.namelist():
        if part := _TREE.fullmatch(member):
            folder = (stage / "state" if part[1] == "layers" else disks) / part[1]
            extract_tree(read_member(archive, member, advance), folder, f"{OWNED}.tar" in member)
    with open(stage / SQLITE_FILE, "wb") as file:
        file.writelines(read_member(archive, database, advance))


async def _move_in(stage: Path, disks: Path, db: Database, backup: Path) -> None:
    saved = open_database(stage)  # This migrates it, or refuses one from a newer release.
    try:
        for part in (stage / "state").iterdir():
            target = stage.with_name(part.name)
            if part.name == FILE_NAME:
                # The old settings may name another database, and the new server's own may be in place already.
                target = target.with_suffix(".toml.restored") if target.exists() or _names_database(part) else target
            await _put(part, target, backup)
        if (machines := disks / "machines").exists():
            await _put(machines, disks.with_name(machines.name), backup)
        await asyncio.to_thread(copy_rows, saved.engine, db.engine)
    finally:
        saved.close()


async def _put(part: Path, target: Path, backup: Path) -> None:
    """Replace what is there, but not the folder that holds the backup itself."""
    if part.is_dir() and not part.is_symlink() and backup.is_relative_to(target.resolve()):
        for inner in part.iterdir():
            await _put(inner, target / inner.name, backup)
    else:
        await storage.remove(target)
        part.rename(target)


def _names_database(settings_file: Path) -> bool:
    return b"database_url" in settings_file.read_bytes().replace(b"\0", b"")
