import asyncio
import os
import signal

import msgspec
import pytest

from roost_vm.drivers.process import Process, Record, describe_exit


async def test_a_process_is_adopted_from_its_record_and_stopped(tmp_path):
    started = Process.spawn(["sleep", "100"], tmp_path / "pid")
    adopted = Process.adopt(tmp_path / "pid")
    waiting = asyncio.gather(started.wait(), started.wait())
    await adopted.stop()
    assert await waiting == [-signal.SIGKILL] * 2
    assert not (tmp_path / "pid").exists()
    await started.stop()


@pytest.mark.parametrize("difference", [{"start_ticks": 1}, {"boot_id": "an earlier boot"}])
def test_another_process_with_the_same_pid_is_not_adopted(tmp_path, difference):
    msgspec.structs.replace(Record.of(os.getpid()), **difference).save(tmp_path / "pid")
    assert Process.adopt(tmp_path / "pid") is None
    assert not (tmp_path / "pid").exists()


def test_a_program_that_cannot_be_recorded_never_runs(tmp_path):
    with pytest.raises(FileNotFoundError):
        Process.spawn(["touch", tmp_path / "ran"], tmp_path / "missing" / "pid")
    assert not (tmp_path / "ran").exists()


async def test_a_process_that_ends_within_its_grace_is_not_killed(tmp_path):
    process = Process.spawn(["sh", "-c", "exit 3"], tmp_path / "pid")
    await process.stop(grace_seconds=60)
    assert describe_exit(await process.wait()) == "exited with status 3"
