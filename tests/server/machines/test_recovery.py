"""What a server finds after the one before it was killed."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from roost_server.machines.states import State
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.driver import SandboxDriver
from tests.support.clients.machines import sh
from tests.support.common.leaks import processes_under
from tests.support.common.waiting import eventually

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
        ("before:LifecycleSteps.suspend", State.AWAKE, True),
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
    await crash(pytestconfig, tmp_path / "state", "before:LifecycleSteps.suspend")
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


@pytest.mark.parametrize(
    "driver",
    ["sandbox", pytest.param("qemu", marks=[pytest.mark.slow, pytest.mark.timeout(1800)])],
)
async def test_programs_outlive_both_a_kill_9_and_a_stop_of_roost_up(start_server_process, driver):
    server = await start_server_process(driver=driver, memory_mib=512, wake_seconds=300)
    owner = await server.user()

    async def program_runs():
        return (await server.cli("exec", "sh", "-c", "pgrep -x sleep", user=owner)).returncode == 0

    await server.cli("exec", "sh", "-c", "sleep 10000 >/dev/null 2>&1 &", user=owner)
    await server.kill()
    await server.start()
    assert await program_runs()
    assert processes_under(server.state_dir / "machines")
    await server.stop()
    assert bool(processes_under(server.state_dir / "machines")) is (driver == "sandbox")
    await server.start()
    assert await program_runs()
    assert "Traceback" not in server.output
