"""Writing a private mapping back to its file, with this process in QEMU's place."""

import mmap
import os
import random

import pytest

from roost_vm.drivers.qemu.memory import PAGE, write_back

PAGES = 1024


@pytest.fixture
def path(tmp_path):
    """Its first half is random, and the rest a hole."""
    (path := tmp_path / "memory").write_bytes(random.Random(1).randbytes(PAGES // 2 * PAGE))
    os.truncate(path, PAGES * PAGE)
    return path


@pytest.fixture
def memory(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as mapping:
        yield mapping


def test_after_each_of_many_changes_the_file_is_the_memory(path, memory):
    chance, expected = random.Random(2), bytearray(path.read_bytes())
    for _ in range(10):
        for _ in range(5):
            size = chance.choice([1, PAGE, 3 * PAGE + 1, 300 * PAGE])
            start = chance.randrange(len(memory) - size)
            data = chance.choice([bytes, chance.randbytes])(size)
            memory[start : start + size] = expected[start : start + size] = data
        write_back(os.getpid(), path)
        assert path.read_bytes() == memory[:] == expected


def test_pages_that_were_only_read_are_not_written(path, memory):
    assert any(memory[:])
    os.utime(path, ns=(0, 0))
    write_back(os.getpid(), path)
    assert path.stat().st_mtime_ns == 0


def test_pages_of_zeros_take_no_space(path, memory):
    memory[:] = bytes(len(memory))
    memory[-1] = 1
    write_back(os.getpid(), path)
    assert path.stat().st_blocks * 512 < 20 * PAGE


def test_a_process_without_that_mapping_is_refused(path):
    with pytest.raises(OSError, match="as its memory"):
        write_back(os.getpid(), path)
