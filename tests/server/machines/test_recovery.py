"""What a server finds after the one before it was killed."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from roost_server.machines import State
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.driver import SandboxDriver
from tests.support.leaks import processes_under
from tests.support.machines import sh
from tests.support.waiting import eventually

pytestmark = pytest.mark.e2e


async def crash(pytestconfig, state_dir, point):
    module = "tests.server.machines.crashing"
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-m", module, state_dir, point, cwd=pytestconfig.rootpath
    )
    assert await server.wait() == -signal.SIGKILL


@pytest.mark.parametrize(
    ("point", "state", "programs_live"),
    [
        ("before:SandboxDriver.start", State.OFF, False),
        ("before:Process.remember", State.OFF, False),
        ("after:SandboxDriver.start", State.AWAKE, False),
        ("before:Steps.suspend", State.AWAKE, True),
        ("before:Sandbox.suspend", State.AWAKE, True),
        ("after:Sandbox.suspend", State.ASLEEP, True),
        ("before:SandboxDriver.resume", State.ASLEEP, True),
        ("after:SandboxDriver.resume", State.AWAKE, True),
        ("after:Sandbox.stop", State.OFF, False),
    ],
)
async def test_machines_are_adopted_or_cleared_away(
    pytestconfig, start_machines, tmp_path, point, state, programs_live
):
    await crash(pytestconfig, tmp_path / "state", point)
    machine = await (await start_machines(SandboxDriver())).machine()
    await eventually(lambda: machine.state is not State.WAKING)
    assert machine.state is state
    if state is State.OFF:
        await eventually(lambda: not processes_under(machine.record.folder))
    assert await sh(machine, "cat file") == "kept\n"
    assert await sh(machine, 'kill -0 "$(cat /tmp/sleeper)" && echo yes || true') == ("yes\n" if programs_live else "")


async def test_a_reused_pid_is_left_alone(pytestconfig, start_machines, tmp_path):
    await crash(pytestconfig, tmp_path / "state", "before:Steps.suspend")
    [path] = tmp_path.glob("state/machines/*/sandbox.pid")
    record = Record.load(path)
    os.kill(record.pid, signal.SIGKILL)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        Record(stranger.pid, record.start_ticks - 1, record.boot_id).save(path)
        machine = await (await start_machines(SandboxDriver())).machine()
        assert (machine.state, stranger.poll()) == (State.OFF, None)
        assert "server was restarted" in machine.notice
        await sh(machine, "true")
        await machine.sleep(cold=True)
        assert stranger.poll() is None


async def test_roost_up_adopts_after_kill_9_and_leaves_no_process_after_a_stop(server_process):
    owner = await server_process.user()
    started = await server_process.cli("exec", "sh", "-c", "sleep 1000 >/dev/null 2>&1 & echo $!", user=owner)
    await server_process.kill()
    await server_process.start()
    assert (await server_process.cli("exec", "kill", "-0", started.stdout.strip(), user=owner)).returncode == 0
    assert processes_under(server_process.state_dir / "machines")
    await server_process.stop()
    assert not processes_under(server_process.state_dir / "machines")
    assert "Traceback" not in server_process.output
