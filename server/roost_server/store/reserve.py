"""Disk space that the server sets aside, so that a full disk stops neither its database nor a clean-up."""

import asyncio
import contextlib
import os
import subprocess
from pathlib import Path

from roost_server.store.pool import Pool

MIB = 1 << 20
SPARE_FILE = "reserve"
SPARE_BYTES = 32 * MIB
PIECE_BYTES = 4 * MIB
"""Enough to open the database, or to start, freeze or thaw a machine."""
DATABASE_BYTES = {"-wal": 64 * MIB, "-shm": MIB}
"""For SQLite's log and its index. A commit writes only to these, and the log grows while the main file cannot."""
REFILL_SECONDS = 60


class Reserve:
    def __init__(self, state_dir: Path) -> None:
        self._folders = {state_dir, Pool(state_dir).home}
        """A pool fills up before the host does, so it has a spare file too."""

    async def keep_filled(self, database: Path) -> None:
        while True:
            await asyncio.sleep(REFILL_SECONDS)
            await asyncio.to_thread(self.fill, database)

    def make_room(self) -> None:
        """If the disk is full, give up a piece of the spare file for the few small files that the caller must write."""
        for folder in self._folders:
            with contextlib.suppress(FileNotFoundError):
                if _free_bytes(folder) < PIECE_BYTES // 4:
                    os.truncate(spare := folder / SPARE_FILE, max(0, spare.stat().st_size - PIECE_BYTES))

    def fill(self, database: Path) -> None:
        """Set aside what is missing, if there is room. This blocks.

        The database's share is given to its own files, past their ends, where no other program can take it first.
        Another process does that, since closing a file would drop this one's locks on it.
        """
        wanted = [(Path(f"{database}{suffix}"), size) for suffix, size in DATABASE_BYTES.items()]
        for path, size in wanted:
            if path.exists() and _should_grow(path, size):
                with contextlib.suppress(OSError):
                    subprocess.run(["fallocate", "--keep-size", "--length", str(size), path], capture_output=True)
        for folder in self._folders:
            with contextlib.suppress(OSError), (folder / SPARE_FILE).open("ab") as spare:
                if _should_grow(folder / SPARE_FILE, SPARE_BYTES):
                    os.posix_fallocate(spare.fileno(), 0, SPARE_BYTES)


def _free_bytes(path: Path) -> int:
    found = os.statvfs(path)
    return (found.f_bfree if os.geteuid() == 0 else found.f_bavail) * found.f_frsize


def _should_grow(path: Path, size: int) -> bool:
    return 0 < size - path.stat().st_blocks * 512 < _free_bytes(path) - PIECE_BYTES
