"""The backup file: a zip that holds a manifest, the database as SQLite, and gzipped tars of everything else.

    manifest.json                        format, and the release that wrote it
    roost.db                             the database, whichever kind the server uses
    state.tar.gz                         the rest of the state folder: keys, settings, memory and so on
    machines/ID/NAME.tar.gz              a machine's disk, or its checkpoints

GNU tar keeps holes, owners and hard links, and follows no link in a guest's tree. The zip's checksums find damage.
"""

import contextlib
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import IO

import msgspec

from roost_vm.errors import RoostError

FORMAT = 1
MANIFEST = "manifest.json"
STATE = "state.tar.gz"
TAR_SUFFIX = ".tar.gz"
_TAR = ("tar", "--use-compress-program=gzip -1", "--numeric-owner")


class Manifest(msgspec.Struct):
    format: int
    release: str
    created_at: float


def pack(archive: zipfile.ZipFile, member: str, folder: Path, name: str) -> None:
    """Add `folder/name` as a tar."""
    command = [*_TAR, "--create", "--sparse", "--directory", str(folder), "--", name]
    with tempfile.TemporaryFile() as complaints:
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints) as tar,
            archive.open(member, "w", force_zip64=True) as packed,
        ):
            assert tar.stdout
            shutil.copyfileobj(tar.stdout, packed)
        _check(tar.returncode, complaints, f"{folder / name} could not be read")


def unpack(archive: zipfile.ZipFile, member: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    command = [*_TAR, "--extract", "--preserve-permissions", "--directory", str(folder)]
    with tempfile.TemporaryFile() as complaints:
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=complaints, bufsize=0) as tar,
            archive.open(member) as packed,
            contextlib.suppress(BrokenPipeError),
        ):
            assert tar.stdin
            shutil.copyfileobj(packed, tar.stdin)
        _check(tar.returncode, complaints, f"{member} could not be unpacked")


def _check(status: int, complaints: IO[bytes], what: str) -> None:
    if status:
        complaints.seek(0)
        raise RoostError(f"{what}: {complaints.readline(300).decode(errors='replace').strip()}")
