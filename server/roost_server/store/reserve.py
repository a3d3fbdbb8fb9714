"""Disk space that the server sets aside, so that a full disk stops neither its database nor a clean-up."""

import asyncio
import contextlib
import os
import subprocess
from pathlib import Path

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
        self._state_dir = state_dir
        self._spare = state_dir / SPARE_FILE

    def _free_bytes(self) -> int:
        found = os.statvfs(self._state_dir)
        return (found.f_bfree if os.geteuid() == 0 else found.f_bavail) * found.f_frsize

    async def keep_filled(self, database: Path) -> None:
        while True:
            await asyncio.sleep(REFILL_SECONDS)
            await asyncio.to_thread(self.fill, database)

    def make_room(self) -> None:
        """If the disk is full, give up a piece of the spare file for the few small files that the caller must write."""
        if self._free_bytes() < PIECE_BYTES // 4:
            with contextlib.suppress(FileNotFoundError):
                os.truncate(self._spare, max(0, self._spare.stat().st_size - PIECE_BYTES))

    def fill(self, database: Path) -> None:
        """Set aside what is missing, if there is room. This blocks.

        The database's share is given to its own files, past their ends, where no other program can take it first.
        Another process does that, since closing a file would drop this one's locks on it.
        """
        wanted = [(Path(f"{database}{suffix}"), size) for suffix, size in DATABASE_BYTES.items()]
        for path, size in wanted:
            if path.exists() and self._should_grow(path, size):
                with contextlib.suppress(OSError):
                    subprocess.run(["fallocate", "--keep-size", "--length", str(size), path], capture_output=True)
        with contextlib.suppress(OSError), self._spare.open("ab") as spare:
            if self._should_grow(self._spare, SPARE_BYTES):
                os.posix_fallocate(spare.fileno(), 0, SPARE_BYTES)

    def _should_grow(self, path: Path, size: int) -> bool:
        return 0 < size - path.stat().st_blocks * 512 < self._free_bytes() - PIECE_BYTES
