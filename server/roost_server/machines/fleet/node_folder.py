"""A machine's folder on a node: whether its disk is the newest, fetching one that is, and clearing old ones away."""

import asyncio
import contextlib
import fcntl
import time
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from roost_server.machines import storage
from roost_server.store.disk import write_private
from roost_vm import durable
from roost_vm.drivers.nomad import chunks
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link.messages.fleet import Manifest

LABEL = "holding-v1.json"
LOCK_SECONDS = 120
"""An earlier runner on this node may still be shutting its guest down."""
LOCK_POLL_SECONDS = 0.1


class Label(msgspec.Struct):
    runs: list[str]
    """The disk is what these runs have or left. There are two, since the gateway may never hear of the newer."""
    unsaved: bool


class NodeFolder:
    """Everything but `locked` needs the lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextlib.asynccontextmanager
    async def locked(self, seconds: float = LOCK_SECONDS) -> AsyncIterator[None]:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        deadline = time.monotonic() + seconds
        with self.folder.with_suffix(".lock").open("ab") as lock:  # Beside the folder, which pruning removes.
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    raise ConflictError("Another runner on this node is using the machine's disk.")
                await asyncio.sleep(LOCK_POLL_SECONDS)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            yield

    def label(self) -> Label:
        try:
            return msgspec.json.decode((self.folder / LABEL).read_bytes(), type=Label)
        except (FileNotFoundError, msgspec.DecodeError):
            return Label([], unsaved=False)

    def _write(self, label: Label) -> None:
        write_private(self.folder / LABEL, msgspec.json.encode(label))

    def mark(self, unsaved: bool) -> None:
        self._write(Label(self.label().runs, unsaved))

    async def remove(self) -> None:
        self._write(Label([], unsaved=False))  # A folder that is half removed is nobody's disk.
        await storage.remove(self.folder)

    async def provide(
        self, disk: Path, last_run: str | None, run: str, manifest: Manifest | None, store: chunks.ChunkStore
    ) -> bool:
        """Keep the disk if it is the newest, and return True. Otherwise put the saved one, or none, in its place."""
        if manifest and (manifest.kind == "image") != (disk.suffix == ".img"):
            raise RoostError(
                "The machine's saved disk is another driver's. Set fleet_driver back, or reset the machine."
            )
        label = self.label()
        if last_run and last_run in label.runs and disk.exists():
            self._write(Label([last_run, run], label.unsaved))
            return True
        draft = self.folder / "incoming"
        await storage.remove(draft)
        try:
            if manifest:
                await asyncio.to_thread(chunks.download, manifest, store, draft)
            self._write(Label([], label.unsaved))
            if last_run and label.unsaved and disk.exists():  # Work that is nowhere else: an operator can fetch it.
                await storage.remove(self.folder / "fenced")
                disk.rename(self.folder / "fenced")
            await storage.discard(disk)
            if manifest:
                draft.rename(disk)
                durable.flush(self.folder)
        finally:
            await storage.remove(draft)
        self._write(Label([run], unsaved=False))
        return False


async def prune(machines_dir: Path, unused_seconds: float) -> tuple[list[str], list[str]]:
    """Remove the folders not used for that long. Return their ids, and those kept because their work is unsaved."""
    removed, kept = [], []
    for label in sorted(machines_dir.glob(f"*/{LABEL}")):
        node_folder = NodeFolder(label.parent)
        with contextlib.suppress(ConflictError):
            async with node_folder.locked(seconds=0):
                if time.time() - label.stat().st_mtime < unused_seconds:
                    continue
                if node_folder.label().unsaved:
                    kept.append(node_folder.folder.name)
                else:
                    await node_folder.remove()
                    removed.append(node_folder.folder.name)
    return removed, kept
