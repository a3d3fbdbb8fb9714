"""The backup file: a zip that holds a manifest, the database as SQLite, and tars of everything else.

    manifest.json                        format, and the release that wrote it
    roost.db.zst                         the database, whichever kind the server uses
    state.tar.zst                        the rest of the state folder: keys, settings, memory and so on
    machines/ID/NAME.tar.zst             a machine's disk, or its checkpoints
    layers/NAME.tar.zst                  a root that containers' disks lie on

A tar of containers' files has a NAME that ends in `.owned`. Its owners are the same whoever the server ran as.

Format 1 has `roost.db` and `.tar.gz` in their place. GNU tar keeps holes, owners and hard links, and follows no link in
a guest's tree. The zip's checksums find damage.
"""

import gzip
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec
import zstandard

from roost_vm.drivers.container import ids
from roost_vm.errors import RoostError

FORMAT = 2
MANIFEST = "manifest.json"
CHUNK_BYTES = 1024 * 1024
OWNED = ".owned"
FILES_CHANGED = 1
_TAR = ("tar", "--numeric-owner", "--blocking-factor=512")
_ATTRIBUTES = ("--xattrs", *(f"--xattrs-include={name}" for name in ("user.*", "security.capability", "system.posix*")))
"""overlayfs keeps in these which folders were deleted and made anew."""

Advance = Callable[[int], None]
"""Told of each further count of bytes. It may raise, to stop the work."""


class Manifest(msgspec.Struct):
    format: int
    release: str
    created_at: float


def starts_archive(start: bytes) -> bool:
    """Whether a file that starts so is a backup, of any format. A zip names its first member at byte 30."""
    return start.startswith(b"PK") and start[30:].startswith(MANIFEST.encode() + b'{"format":')


def add_file(archive: zipfile.ZipFile, member: str, source: IO[bytes], advance: Advance) -> None:
    compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    with archive.open(f"{member}.zst", "w", force_zip64=True) as packed:
        while data := source.read(CHUNK_BYTES):
            packed.write(compressor.compress(data))
            advance(len(data))
        packed.write(compressor.flush())


def _tar(owned: bool) -> list[str]:
    return [*ids.as_keeper(), *_TAR, *_ATTRIBUTES] if owned else [*_TAR]


def add_tree(
    archive: zipfile.ZipFile, member: str, folder: Path, name: str, advance: Advance, shared: bool = False
) -> None:
    """Add `folder/name` as a tar. `shared` files may gain and lose links meanwhile, which tar takes for a change."""
    command = [*_tar(member.endswith(OWNED)), "--create", "--sparse", "--directory", str(folder), "--", name]
    with tempfile.TemporaryFile() as complaints:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints) as tar:
            assert tar.stdout
            add_file(archive, f"{member}.tar", tar.stdout, advance)
        status = 0 if shared and tar.returncode == FILES_CHANGED else tar.returncode
        _check(status, complaints, f"{folder / name} could not be read")


def read_member(archive: zipfile.ZipFile, member: str, advance: Advance) -> Iterator[bytes]:
    """Its content, uncompressed. `advance` counts the bytes of the member itself."""
    with archive.open(member) as packed:
        content: IO[bytes] | gzip.GzipFile = packed
        if member.endswith(".zst"):
            content = zstandard.ZstdDecompressor().stream_reader(packed, closefd=False)
        elif member.endswith(".gz"):
            content = gzip.GzipFile(fileobj=packed)
        position = 0
        while data := content.read(CHUNK_BYTES):
            yield data
            advance(packed.tell() - position)
            position = packed.tell()


def extract_tree(content: Iterator[bytes], folder: Path, owned: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    command = [*_tar(owned), "--extract", "--read-full-records", "--preserve-permissions", "--directory", str(folder)]
    with tempfile.TemporaryFile() as complaints:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=complaints) as tar:
            assert tar.stdin
            try:
                with tar.stdin:
                    tar.stdin.writelines(content)
            except BrokenPipeError:
                for _ in content:  # If damage is the cause, the checksum at the end says so.
                    pass
        _check(tar.returncode, complaints, f"{folder.name} could not be unpacked")


def _check(status: int, complaints: IO[bytes], what: str) -> None:
    if status:
        complaints.seek(0)
        raise RoostError(f"{what}: {complaints.readline(300).decode(errors='replace').strip()}")
