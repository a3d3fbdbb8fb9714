"""Copies a disk to a store of immutable chunks, each named by its hash, and back. Everything here blocks."""

import contextlib
import hashlib
import io
import os
import subprocess
import tempfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Protocol, TypeVar

from roost_vm.drivers.nomad.cutting import cut_image, cut_tar
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.fleet import Manifest, Piece

A = TypeVar("A")
B = TypeVar("B")

TRANSFERS = 8
COMPRESSION_LEVEL = 1
COMPLAINT_BYTES = 300
# The same tree must give the same bytes on every node. The sandbox driver gives the files their owner back.
PACK = (
    *("tar", "--create", "--sparse", "--sort=name", "--format=posix", "--owner=nobody:65534", "--group=nogroup:65534"),
    "--pax-option=delete=atime,delete=ctime,exthdr.name=%d/PaxHeaders/%f",
)
UNPACK = ("tar", "--extract", "--preserve-permissions", "--numeric-owner")
AS_ROOT_OF_OWN_FILES = ("unshare", "--map-root-user")
"""Lets an ordinary user read the files that a guest has made unreadable."""


class ChunkStore(Protocol):
    def get(self, key: str, into: IO[bytes]) -> None: ...

    def put(self, key: str, source: IO[bytes]) -> object: ...


def upload(disk: Path, store: ChunkStore, stored: set[str]) -> Manifest:
    """Store the chunks of a disk that nothing is using. Those in `stored` are skipped, and the others added to it."""

    def keep(cut: tuple[int, bytes]) -> Piece:
        offset, data = cut
        digest = hashlib.sha256(data).hexdigest()
        if digest not in stored:
            store.put(digest, io.BytesIO(zlib.compress(data, COMPRESSION_LEVEL)))
            stored.add(digest)
        return Piece(offset, len(data), digest)

    if disk.is_dir():
        command = [*(AS_ROOT_OF_OWN_FILES if os.geteuid() else ()), *PACK, "--directory", str(disk), "."]
        with _running(command, "packed") as tar:
            assert tar.stdout
            pieces = list(_in_parallel(keep, cut_tar(tar.stdout)))
        return Manifest("tar", sum(piece.size for piece in pieces), pieces)
    with disk.open("rb") as image:
        return Manifest("image", disk.stat().st_size, list(_in_parallel(keep, cut_image(image.fileno()))))


def download(manifest: Manifest, store: ChunkStore, target: Path) -> None:
    """Make the disk at `target`, where nothing is yet. After an error, what is there is of no use."""
    contents = _in_parallel(lambda piece: (piece.offset, _fetch(piece, store)), manifest.pieces)
    if manifest.kind == "tar":
        target.mkdir()
        with _running([*UNPACK, "--directory", str(target)], "unpacked") as tar, contextlib.suppress(BrokenPipeError):
            assert tar.stdin
            with tar.stdin:
                tar.stdin.writelines(data for _, data in contents)
        subprocess.run(["sync", "--file-system", target], check=True)
        return
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as image:
        for offset, data in contents:
            image.seek(offset)
            image.write(data)
        image.truncate(manifest.size)
        os.fsync(image.fileno())


def _fetch(piece: Piece, store: ChunkStore) -> bytes:
    packed = io.BytesIO()
    try:
        store.get(piece.digest, packed)
        data = zlib.decompressobj().decompress(packed.getvalue(), piece.size)
    except (NotFoundError, zlib.error):
        data = b""
    if hashlib.sha256(data).hexdigest() != piece.digest:
        raise RoostError(f"The saved disk's chunk {piece.digest} is missing or damaged. Restore it in the bucket.")
    return data


def _in_parallel(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """The results in order. Unlike `Executor.map`, this never reads far ahead, so a disk need not fit in memory."""
    with ThreadPoolExecutor(TRANSFERS) as threads:
        running: deque[Future[B]] = deque()
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > TRANSFERS:
                yield running.popleft().result()
        for rest in running:
            yield rest.result()


@contextlib.contextmanager
def _running(command: list[str], done: str) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as complaints:
        pipe = subprocess.PIPE
        # In a session of its own, or the signal that asks the runner to save and leave would end it.
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=complaints, start_new_session=True) as process:
            yield process
        if process.returncode:
            complaints.seek(0)
            words = complaints.readline(COMPLAINT_BYTES).decode(errors="replace").strip()
            raise RoostError(f"The machine's files could not be {done}: {words!r}.")
