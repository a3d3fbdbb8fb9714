"""A copy of a disk ends with whoever wanted it, so that it cannot write into the next one."""

import asyncio
import os
import subprocess
import sys

import pytest

from roost_server.machines import storage
from roost_vm.programs import is_running, read_stat
from tests.support.common.waiting import eventually

COPYING = """
import asyncio, pathlib, sys
from roost_server.machines import storage
asyncio.run(storage.copy(*map(pathlib.Path, sys.argv[1:])))
"""


@pytest.fixture
def started_cp(tmp_path, monkeypatch):
    """Puts a `cp` that takes half a minute on the path. Call it to wait for that process."""
    (tmp_path / "cp").write_text(
        f"#!/bin/sh\necho $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 30"
    )
    (tmp_path / "cp").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async def started():
        await eventually((tmp_path / "pid").exists)
        return read_stat(int((tmp_path / "pid").read_text()))

    return started


async def test_cp_ends_with_a_killed_server(tmp_path, started_cp):
    with subprocess.Popen([sys.executable, "-c", COPYING, tmp_path / "disk", tmp_path / "copy"]) as server:
        cp = await started_cp()
        server.kill()
    async with asyncio.timeout(10):
        await eventually(lambda: not is_running(cp))


async def test_cp_has_ended_when_a_cancelled_copy_returns(tmp_path, started_cp):
    copying = asyncio.create_task(storage.copy(tmp_path / "disk", tmp_path / "copy"))
    cp = await started_cp()
    copying.cancel()
    await asyncio.wait([copying])
    assert not is_running(cp)
