"""Disks as chunks: what comes back, and how little a change costs."""

import os
import random
import subprocess
import zlib

import msgspec
import pytest

from roost_server.store.folder import FolderStore
from roost_vm.drivers.nomad.chunks import download, upload
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.messages.fleet import Manifest

MIB = 1 << 20


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "store").under("m")


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_at(path, offset, data):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.seek(offset)
        file.write(data)


def test_an_image_comes_back_sparse_and_only_changed_blocks_are_sent(tmp_path, store):
    disk, stored = tmp_path / "disk.img", set()
    write_at(disk, 100, noise(2 * MIB))
    write_at(disk, 5 * MIB, bytes(MIB))
    write_at(disk, 40 * MIB, b"an end that fills no block")
    assert [piece.offset // MIB for piece in upload(disk, store, stored).pieces] == [0, 1, 2, 40]

    write_at(disk, MIB + 7, b"changed")
    sent = []
    counting = type("Counting", (), {"put": lambda _, key, source: (sent.append(key), store.put(key, source))})()
    manifest = upload(disk, counting, stored)
    assert sent == [manifest.pieces[1].digest]
    download(manifest, store, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == disk.read_bytes()
    assert (tmp_path / "copy").stat().st_blocks * 512 < 5 * MIB


def test_a_folder_comes_back_and_a_file_that_grows_changes_few_chunks(tmp_path, store):
    disk, copy, stored = tmp_path / "files", tmp_path / "copy", set()
    (disk / "empty").mkdir(parents=True)
    (disk / "a é\n").write_text("short")
    (disk / "big").write_bytes(noise(6 * MIB))
    (disk / "link").symlink_to("/etc/passwd")
    (disk / "locked").touch(0o000)
    first = upload(disk, store, stored)
    assert len(first.pieces) > 4

    (disk / "a é\n").write_text("longer" * 1000)
    second = upload(disk, store, stored)
    assert len(second.digests - first.digests) <= 2
    download(second, store, copy)
    assert (copy / "locked").stat().st_mode & 0o777 == 0
    assert (copy / "big").stat().st_mtime_ns == (disk / "big").stat().st_mtime_ns
    subprocess.run(["diff", "--recursive", "--no-dereference", "--exclude=locked", disk, copy], check=True)
    assert upload(copy, store, stored) == second


@pytest.mark.parametrize(
    "damage", [None, b"not zlib", zlib.compress(b"other"), zlib.compress(bytes(8 * MIB))], ids=range(4)
)
def test_a_missing_or_damaged_chunk_is_named(tmp_path, store, damage):
    write_at(tmp_path / "disk.img", 0, b"data")
    manifest = upload(tmp_path / "disk.img", store, set())
    chunk = tmp_path / "store/m" / manifest.pieces[0].digest
    chunk.unlink() if damage is None else chunk.write_bytes(damage)
    with pytest.raises(RoostError, match=f"chunk {chunk.name} is missing or damaged"):
        download(manifest, store, tmp_path / "copy")


def test_a_store_that_fails_gives_no_manifest(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/big").write_bytes(noise(2 * MIB))
    (tmp_path / "not a folder").touch()
    stored = set()
    with pytest.raises(UnavailableError):
        upload(tmp_path / "files", FolderStore(tmp_path / "not a folder").under("m"), stored)
    assert not stored


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"pieces": [[0, 1, "../other"]]}, {"pieces": [[0, 1 << 30, "0" * 64]]}]
)
def test_a_manifest_of_another_version_or_with_a_bad_piece_is_refused(change):
    good = {"kind": "image", "size": 1, "pieces": [[0, 1, "0" * 64]], "version": 1}
    assert msgspec.convert(good, Manifest).digests == {"0" * 64}
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(good | change, Manifest)
