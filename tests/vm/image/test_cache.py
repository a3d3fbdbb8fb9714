"""The cache of built parts: whole or absent, built once, and collected only when unused."""

import asyncio
import os
import time

import pytest

from roost_vm.image.cache import Cache


async def write_part(folder):
    (folder / "part").write_text("whole")


async def test_concurrent_builders_build_an_entry_once(tmp_path):
    builds, waiting = [], asyncio.Event()

    async def build(folder):
        builds.append(folder)
        await waiting.wait()
        await write_part(folder)

    caches = [Cache(tmp_path) for _ in range(3)]
    entry = caches[0].entry("code", ("a", 1))
    await asyncio.gather(*(cache.fill(entry, build, on_wait=waiting.set) for cache in caches))
    assert (len(builds), list(tmp_path.iterdir()), (entry / "part").read_text()) == (1, [entry], "whole")
    assert caches[0].entry("code", ("a", 2)) != entry


@pytest.mark.parametrize("error", [OSError, asyncio.CancelledError])
async def test_a_failed_or_interrupted_build_leaves_nothing(tmp_path, error):
    async def build(folder):
        (folder / "closed").mkdir()
        await write_part(folder / "closed")
        (folder / "closed").chmod(0o500)
        raise error

    cache = Cache(tmp_path)
    with pytest.raises(error):
        await cache.fill(cache.entry("root", 1), build)
    assert not list(tmp_path.iterdir())


async def test_what_a_killed_build_left_is_not_built_upon(tmp_path):
    cache = Cache(tmp_path)
    entry = cache.entry("root", 1)
    entry.with_suffix(".draft").mkdir()
    (entry.with_suffix(".draft") / "half").touch()
    await cache.fill(entry, write_part)
    assert os.listdir(entry) == ["part"]


async def test_only_entries_that_are_unused_and_old_are_collected(tmp_path):
    running, ended = Cache(tmp_path), Cache(tmp_path)
    in_use, old, recent = (running.entry("code", number) for number in range(3))
    await running.fill(in_use, write_part)
    await ended.fill(old, write_part)
    await ended.fill(recent, write_part)
    del ended
    for entry in (in_use, old):
        os.utime(entry, (0, time.time() - 2 * 86400))
    assert Cache(tmp_path).collect() == [old]
    assert Cache(tmp_path).collect(unused_seconds=0) == [recent]
    assert list(tmp_path.iterdir()) == [in_use]
