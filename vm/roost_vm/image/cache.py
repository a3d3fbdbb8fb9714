"""The folder of built parts, shared safely by every roost process of one user.

An entry is a folder named after its recipe. It is built as a locked draft and then renamed, so it is whole or absent.
A process that uses an entry holds a shared lock on the folder, which keeps it from being collected.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import shutil
import time
import weakref
from collections.abc import Awaitable, Callable
from pathlib import Path

from roost_vm import durable

FORMAT_VERSION = 1
POLL_SECONDS = 0.2
UNUSED_SECONDS = 24 * 3600


def default_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roost"


class Cache:
    """Its entries are in use for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._leases: dict[Path, int] = {}
        weakref.finalize(self, _close_all, self._leases)

    def entry(self, kind: str, recipe: object) -> Path:
        """Where the entry made from `recipe` is, or will be. Equal recipes must have equal `repr`s."""
        return self.folder / f"{kind}-{hashlib.sha256(repr((FORMAT_VERSION, recipe)).encode()).hexdigest()[:16]}"

    async def fill(
        self, entry: Path, build: Callable[[Path], Awaitable[None]], on_wait: Callable[[], None] = lambda: None
    ) -> None:
        """Have `build` fill an empty folder, unless `entry` exists or another process is building it."""
        draft = entry.with_suffix(".draft")
        while not self._lease(entry):
            draft.mkdir(parents=True, exist_ok=True)
            lock = _lock(draft, fcntl.LOCK_EX)
            if lock is None:
                on_wait()
                await asyncio.sleep(POLL_SECONDS)
                continue
            try:
                if entry.exists() or any(draft.iterdir()):  # finished meanwhile, or left by a killed build
                    await asyncio.sleep(POLL_SECONDS)
                    remove_tree(draft)
                    continue
                await build(draft)
                await asyncio.to_thread(_flush, draft)
                draft.rename(entry)
            except BaseException:
                remove_tree(draft)
                raise
            finally:
                os.close(lock)

    def collect(self, unused_seconds: float = UNUSED_SECONDS) -> list[Path]:
        """Remove the entries that no process uses and none has asked for in that long, and return them."""
        removed = []
        for entry in sorted(self.folder.glob("*-*/")):
            if (lock := _lock(entry, fcntl.LOCK_EX)) is not None:
                if time.time() - os.fstat(lock).st_mtime >= unused_seconds:
                    remove_tree(entry.rename(entry.with_suffix(f".{os.getpid()}")))
                    removed.append(entry)
                os.close(lock)
        return removed

    def _lease(self, entry: Path) -> bool:
        if (lease := _lock(entry, fcntl.LOCK_SH)) is None:
            return False
        with contextlib.suppress(OSError):  # A cache may be read-only.
            os.utime(lease)
        if entry in self._leases:
            os.close(self._leases[entry])
        self._leases[entry] = lease
        return True


def _lock(folder: Path, mode: int) -> int | None:
    """Return a locked descriptor, or None if the folder is missing, taken, or no longer has this name."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), folder.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _close_all(leases: dict[Path, int]) -> None:
    for descriptor in leases.values():
        os.close(descriptor)


def _flush(folder: Path) -> None:
    durable.flush(*(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()))


def remove_tree(folder: Path) -> None:
    """Also removes folders that their owner may not write to, as an unpacked system has."""
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
