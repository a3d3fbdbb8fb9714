"""The part of the state folder that a backup takes as files. That is never another backup, under whatever name."""

import contextlib
import fnmatch
import hashlib
import os
import shutil
from pathlib import Path

from roost_server.backup.archive import starts_archive
from roost_server.memory.layout import BRANCH
from roost_server.store import pool
from roost_server.store.database import SQLITE_FILE
from roost_server.store.disk import write_private
from roost_server.store.folder import FOLDER_NAME
from roost_server.store.reserve import SPARE_FILE
from roost_vm.errors import RoostError

STAGE = "backup.partial"
LEFT_OUT = (
    *(SPARE_FILE, STAGE, "restore.partial", "machines", "layers", "boot-files", "template-workshop"),
    *("spare-disks", *pool.NAMES),
    *(f"{SQLITE_FILE}*", "*.sock", "*.lock", ".*"),
)
"""At the state folder's top: what is saved another way, or means nothing on another day."""
DRAFT = ".{}.partial"
ENCRYPTED = "encrypted-backups"
"""Has a digest of the start of each, which is random. Nothing else tells one from any other age file."""
START_BYTES = 128
LINK_ATTEMPTS = 5


class StateFiles:
    def __init__(self, state_dir: Path, cache_dir: Path) -> None:
        self._state_dir = state_dir.resolve()
        self._cache_dir = cache_dir.resolve()

    def check_target(self, target: Path) -> None:
        place = target.parent.resolve() / target.name
        if any(place.is_relative_to(self._state_dir / name) for name in ("machines", "layers", STAGE, *pool.NAMES)) or (
            place.is_relative_to(self._state_dir) and place.exists() and not _is_backup(place, self._encrypted())
        ):
            raise RoostError(f"{target} is a place for the server's own files. Choose another name for the backup.")

    def note_encrypted(self, backup: Path) -> None:
        write_private(self._state_dir / ENCRYPTED, "\n".join([*self._encrypted(), _digest(_start(backup))]).encode())

    def link(self, target: Path) -> None:
        """Files here are replaced and never rewritten, so hard links are a snapshot. One that goes spoils the try."""
        encrypted = self._encrypted()

        def is_left_out(path: Path) -> bool:
            patterns = (DRAFT.format("*"), *(LEFT_OUT if path.parent == self._state_dir else ()))
            named = any(fnmatch.fnmatch(path.name, pattern) for pattern in patterns)
            return named or path == self._cache_dir or _is_backup(path, encrypted)

        def left_out(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if is_left_out(Path(folder, name))]

        for attempts_left in reversed(range(LINK_ATTEMPTS)):
            try:
                shutil.copytree(self._state_dir, target, symlinks=True, ignore=left_out, copy_function=_link_or_copy)
                # The changes that follow a memory's bundle are deleted after it, and may have gone unseen.
                for bundle in target.glob(f"{FOLDER_NAME}/users/*/{BRANCH}*.bundle"):
                    if not (self._state_dir / bundle.relative_to(target)).exists():
                        raise shutil.Error("memory kept changing while it was read")
                return
            except shutil.Error:
                shutil.rmtree(target)
                if not attempts_left:
                    raise

    def _encrypted(self) -> set[str]:
        file = self._state_dir / ENCRYPTED
        return set(file.read_text().split()) if file.exists() else set()


def _is_backup(path: Path, encrypted: set[str]) -> bool:
    with contextlib.suppress(OSError):  # Whoever copies it says why it cannot be read.
        return path.is_file() and (starts_archive(start := _start(path)) or _digest(start) in encrypted)
    return False


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(START_BYTES)


def _digest(start: bytes) -> str:
    return hashlib.sha256(start).hexdigest()[:32]


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copy2(source, target)
