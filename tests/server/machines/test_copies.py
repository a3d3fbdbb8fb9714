"""Saved copies of images and folders: each comes back exactly, and shares what has not changed."""

import mmap
import os
import random
import socket
import subprocess
import time

import pytest

from roost_server.machines import storage
from roost_server.machines.disks import copies
from roost_vm.errors import RoostError

MIB = 1 << 20


@pytest.fixture(autouse=True)
def without_reflinks(monkeypatch):
    async def refuse(image, target):
        return False

    monkeypatch.setattr(storage, "clone", refuse)


async def save(disk, name, changed=None):
    places = disk.with_name("places")
    (places / name).mkdir(parents=True)
    return places / name, await copies.save(disk, places / name, copies.closest(places.iterdir()), changed)


def write(file, offset, data):
    with open(file, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def packed(folder):
    """Names, kinds, content, modes, owners, mtimes, attributes, and which names are one file."""
    options = ["--sort=name", "--format=posix", "--xattrs", "--pax-option=delete=atime,delete=ctime,exthdr.name=x"]
    return subprocess.run(["tar", "-c", *options, "-C", folder, "."], capture_output=True, check=True).stdout


async def test_an_image_comes_back_as_it_was_at_each_copy_whichever_others_are_deleted(tmp_path):
    chance, disk, saved = random.Random(1), tmp_path / "disk.img", {}
    disk.write_bytes(chance.randbytes(3 * MIB))
    for number in range(6):
        os.truncate(disk, disk.stat().st_size + chance.choice([0, 5, MIB]))
        for make in (chance.randbytes, bytes):
            write(disk, chance.randrange(disk.stat().st_size), make(chance.choice([1, 40_000, MIB + 1])))
        place, _ = await save(disk, str(number))
        saved[place] = disk.read_bytes()
    for place in chance.sample(sorted(saved), len(saved)):
        await copies.load(place, disk)
        assert disk.read_bytes() == saved[place]
        await storage.remove(place)


async def test_an_image_costs_its_changed_pieces_and_nothing_for_zeros(tmp_path):
    disk = tmp_path / "disk.img"
    disk.write_bytes(os.urandom(4 * MIB) + bytes(3 * MIB))
    os.truncate(disk, 32 << 30)
    first, size = await save(disk, "first")
    assert size == (4 * MIB, 0)
    write(disk, MIB + 7, b"changed")
    assert (await save(disk, "second"))[1] == (4 * MIB, 3 * MIB)
    assert await storage.allocated_bytes(first.parent) < 5.1 * MIB
    await copies.load(first, disk)
    assert (disk.stat().st_size, await storage.allocated_bytes(disk) // MIB) == (32 << 30, 4)


@pytest.mark.parametrize(
    "damage",
    [
        lambda place: write(next(place.glob("pieces/*")), 9, b"rot"),
        lambda place: next(place.glob("pieces/*")).unlink(),
        lambda place: (place / "index").write_text("\n".join((place / "index").read_text().split()[:-1])),
        lambda place: (place / "index").write_text(""),
    ],
    ids=["changed piece", "missing piece", "short index", "empty index"],
)
async def test_a_damaged_copy_is_refused_and_the_disk_stays(tmp_path, damage):
    disk = tmp_path / "disk.img"
    disk.write_bytes(os.urandom(2 * MIB))
    place, _ = await save(disk, "only")
    disk.write_bytes(b"newer")
    damage(place)
    with pytest.raises(RoostError, match=r"damaged|No such file"):
        await copies.load(place, disk)
    assert (disk.read_bytes(), sorted(os.listdir(tmp_path))) == (b"newer", ["disk.img", "places"])


async def content_of(place):
    await copies.load(place, image := place.parent.with_name("loaded.img"))
    return image.read_bytes()


async def test_only_the_named_parts_of_an_image_are_read_and_an_update_leaves_the_earlier_copy(tmp_path):
    disk = tmp_path / "disk.img"
    disk.write_bytes(old := os.urandom(5 * MIB + 4096))
    first, _ = await save(disk, "first")
    os.utime(first / "index", (time.time() + 1,) * 2)  # A piece that is as new as its index is read again.
    disk.write_bytes(new := os.urandom(3 * MIB) + bytes(MIB) + os.urandom(MIB + 4096))
    second, size = await save(disk, "second", [(1, 2), (3, 4)])
    assert (
        await content_of(second)
        == old[:MIB] + new[MIB : 2 * MIB] + old[2 * MIB : 3 * MIB] + bytes(MIB) + old[4 * MIB :]
    )
    write(disk, 0, bytes(MIB))
    size = await copies.update(disk, second, size, [(0, 3), (1, 2), (5, 1 << 24)])
    assert await content_of(second) == bytes(MIB) + new[MIB : 4 * MIB] + old[4 * MIB : 5 * MIB] + new[5 * MIB :]
    assert size == (3 * MIB + 4096, MIB)
    assert await content_of(first) == old


def rot(place):
    """As a failing disk does it, with no trace in the file's size or time."""
    before = (piece := next(place.glob("pieces/*"))).stat()
    write(piece, 9, b"rot")
    os.utime(piece, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("damage", "changed", "mended"),
    [
        (rot, None, True),
        (lambda place: write(next(place.glob("pieces/*")), 9, b"rot"), [], True),
        (lambda place: next(place.glob("pieces/*")).unlink(), [], False),
        (lambda place: (place / "index").write_text(f"{2 * MIB} end"), [], False),
    ],
    ids=["rotten piece", "overwritten piece", "missing piece", "index without its pieces"],
)
async def test_damage_is_not_passed_on_to_the_next_copy(tmp_path, damage, changed, mended):
    disk = tmp_path / "disk.img"
    disk.write_bytes(content := os.urandom(2 * MIB))
    first, _ = await save(disk, "first")
    damage(first)
    second, _ = await save(disk, "second", changed)
    assert await content_of(second) == content
    if mended:
        assert await content_of(first) == content


async def test_a_folder_comes_back_as_it_was_after_every_kind_of_change(tmp_path, monkeypatch):
    disk, saved = tmp_path / "files", {}
    disk.mkdir()
    monkeypatch.chdir(disk)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    changes = [
        "mkdir -p a/in b c locked; echo 1 > a/f; echo 2 > b/f; touch -r a/f b/f; ln a/f c/same; ln b/f a/in/twin\n"
        "echo x > locked/f; chmod 555 locked; mkfifo pipe; ln -s /etc link; echo n > \"$(printf 'new\\nline\\377')\"",
        "touch -r b/f time; echo 3 > b/f; touch -r time b/f",  # The same size and mtime.
        "mv a x; mv b a; mv x b",
        "chmod 600 a/f; chmod 750 c; touch -d 2001-01-01 b/f",
        "rm link; mkdir link; echo 4 > link/passwd; rm -r c; ln -s /etc c; rm pipe; echo 5 > pipe",
        "cp -p a/f other; mv other a/f; mv b z",
        "true",
    ]
    for number, change in enumerate(changes):
        subprocess.run(["sh", "-ec", change], check=True)
        place, size = await save(disk, str(number))
        saved[place] = packed(disk)
    assert size.shared_bytes == size.total_bytes > 0
    monkeypatch.chdir(tmp_path)
    for place, expected in saved.items():
        await copies.load(place, disk)
        assert packed(disk) == expected
        await storage.remove(place)


async def test_a_head_start_leaves_nothing_of_what_changes_after_it_or_of_a_copy_that_is_replaced(tmp_path):
    disk, place = tmp_path / "files", tmp_path / "place"
    subprocess.run(
        ["sh", "-ec", "mkdir -p place files/gone/deep; cd files; seq 9 | tee a b gone/deep/c"], cwd=tmp_path, check=True
    )
    first, _ = await save(disk, "first")
    await copies.head_start(disk, place, first)
    subprocess.run(["sh", "-ec", "touch -r a b; echo new > b; touch -r a b; rm -r gone"], cwd=disk, check=True)
    await storage.remove(first)
    await save(disk, "first")
    size = await copies.save(disk, place, first)
    assert (packed(place / "disk"), sorted(os.listdir(place))) == (packed(disk), ["disk", "index"])
    assert size.shared_bytes == size.total_bytes / 2


async def test_a_write_through_a_mapping_that_was_dirty_already_is_seen(tmp_path):
    disk = tmp_path / "files"
    disk.mkdir()
    (disk / "db").write_bytes(b"0")
    with open(disk / "db", "r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
        mapped[:] = b"1"
        first, _ = await save(disk, "first")
        mapped[:] = b"2"
        second, _ = await save(disk, "second")
    assert [(place / "disk/db").read_bytes() for place in (first, second)] == [b"1", b"2"]


async def test_a_folder_that_went_back_shares_with_that_copy_and_cannot_change_it(tmp_path):
    disk = tmp_path / "files"
    disk.mkdir()
    (disk / "large").write_bytes(content := os.urandom(MIB))
    first, _ = await save(disk, "first")
    (disk / "large").unlink()
    await save(disk, "second")
    await copies.load(first, disk)
    await copies.note_equal(disk, first)
    third, size = await save(disk, "third")
    assert size == (MIB, MIB)
    write(disk / "large", 0, b"in place")
    assert (first / "disk/large").read_bytes() == (third / "disk/large").read_bytes() == content


async def test_removing_a_copy_with_closed_folders_leaves_the_modes_of_shared_files(tmp_path):
    disk = tmp_path / "files"
    (disk / "module/inner").mkdir(parents=True)
    (disk / "module/inner/file").touch(0o400)
    subprocess.run(["chmod", "-R", "a-w", disk / "module"], check=True)
    (first, _), (second, _) = await save(disk, "first"), await save(disk, "second")
    (first / "disk/module").chmod(0)
    await storage.remove(first)
    assert not first.exists()
    assert packed(second / "disk") == packed(disk)
