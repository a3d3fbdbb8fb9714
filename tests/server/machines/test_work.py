"""What runs in a real sandbox finishes, outlives the server, and is asked before it is ended."""

import asyncio
import shutil
import socket
import sys
from pathlib import Path

import pytest

import roost_vm
from roost_server.machines.states import State
from roost_vm.drivers.sandbox import layout
from roost_vm.drivers.sandbox.driver import SandboxDriver
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import open_terminal, sh, type_text, wait_for_screen
from tests.support.common.leaks import assert_no_leaks, processes_under
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e
COUNTING = "for i in $(seq 30); do echo $i; sleep 0.2; done; touch ~/finished"
TIDY = "trap 'sleep 0.3; echo tidying; touch ~/tidied-$1; exit' TERM; touch ~/ready-$1; while :; do sleep 0.05; done"


def home(machine):
    return machine.driver.disk_path(machine.record.spec()) / "home"


async def start(start_server, **settings):
    server = await start_server(**settings)
    ada = await server.user()
    return server, ada, await server.parts.machines.of(ada.id)


async def test_a_detached_command_that_prints_finishes_and_then_a_clock_in_a_status_line_is_no_work(start_server):
    _, _, machine = await start(start_server, idle_seconds=4)
    clock = r"printf '\033[?1049h'; while sleep 0.2; do printf '\033[24;70H12:00'; done"
    with machine.hold("the set-up"):
        await open_terminal(machine)
        await type_text(machine, f"echo be$'g'un; {COUNTING}; {clock}\r")
        await wait_for_screen(machine, "begun")
    await eventually(lambda: machine.state is State.ASLEEP)
    assert (home(machine) / "finished").exists()


@pytest.mark.slow
async def test_the_agents_background_job_finishes_and_its_idle_server_lets_the_machine_sleep(start_server, model):
    _, ada, machine = await start(start_server, idle_seconds=1, **model_settings(model))
    model.script(
        call("bash", command="/opt/roost/bin/python -m http.server --bind 127.0.0.1 8000", background=True),
        call("bash", command="sleep 7; touch ~/finished", background=True),
        say("started"),
    )
    await (await Chat.start(ada)).turn("go")
    await eventually(lambda: machine.state is State.ASLEEP)
    assert (home(machine) / "finished").exists()
    await sh(machine, "pgrep -f '[h]ttp.server'")


async def test_a_restart_of_the_server_keeps_programs_and_work_goes_on_unasked(start_server):
    server, ada, machine = await start(start_server)
    await open_terminal(machine)
    await type_text(machine, "until [ -e go ]; do echo wait$'i'ng; sleep 0.1; done; touch finished\r")
    await wait_for_screen(machine, "waiting")
    await server.stop()
    (home(machine) / "go").touch()
    await server.start()
    await eventually((home(machine) / "finished").exists, seconds=20)
    assert (await ada.get("/api/v1/machine"))["notice"] is None


async def test_an_upgrade_that_deletes_the_installed_code_leaves_a_sandbox_its_own(start_machines, tmp_path):
    installed, folder_of = tmp_path / "roost_vm", layout.package_folder
    shutil.copytree(Path(roost_vm.__file__).parent, installed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "package_folder", lambda name: installed if name == "roost_vm" else folder_of(name))
        machine = await (await start_machines(SandboxDriver())).machine()
    await machine.wake("test")
    shutil.rmtree(installed)
    await sh(machine, f"{layout.PYTHON} -I -c 'import roost_vm.guest.files.helper'")


@pytest.mark.parametrize(
    ("driver", "asleep"),
    [
        ("sandbox", False),
        ("sandbox", True),
        pytest.param("qemu", True, marks=[pytest.mark.slow, pytest.mark.timeout(1800)]),
    ],
)
async def test_turning_off_sends_sigterm_and_waits(start_server, driver, asleep):
    _, ada, machine = await start(start_server, driver=driver, memory_mib=512, wake_seconds=300)
    await sh(machine, "cat > tidy; setsid sh tidy daemon >/dev/null 2>&1 &", TIDY.encode())
    await open_terminal(machine)
    await type_text(machine, "sh tidy terminal; touch went-on\r")
    await sh(machine, "until [ -e ready-daemon -a -e ready-terminal ]; do sleep 0.05; done")
    if asleep:
        await machine.sleep()
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    assert await sh(machine, "ls | grep -e tidied -e went-on || true") == "tidied-daemon\ntidied-terminal\n"


@pytest.mark.slow
async def test_the_operator_turns_off_what_a_stopped_server_left(start_server):
    server, ada, machine = await start(start_server)
    await sh(machine, "cat > tidy; setsid sh tidy daemon >/dev/null 2>&1 &", TIDY.encode())
    await eventually((home(machine) / "ready-daemon").exists)
    await server.stop()
    assert processes_under(machine.record.folder)
    assert "--yes" in (await server.cli("off")).stderr
    assert (await server.cli("off", "--yes")).stdout == "Turned off 1 machine.\n"
    assert not processes_under(machine.record.folder)
    assert (home(machine) / "tidied-daemon").exists()
    await server.start()
    assert "its programs ended" in (await ada.get("/api/v1/machine"))["notice"]


@pytest.mark.slow
@pytest.mark.parametrize("host", ["running", "stopping"])
async def test_under_systemd_sandboxes_are_turned_off_only_when_the_host_goes_down(
    start_server_process, tmp_path, monkeypatch, host
):
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho {host}\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", systemd.getsockname())
        server = await start_server_process()
        await (await server.user()).post("/api/v1/machine/wake")
        await server.stop()
    assert bool(processes_under(server.state_dir / "machines")) is (host == "running")


async def test_the_leak_check_takes_a_frozen_sandbox_for_no_leak_but_sees_any_other_process(start_server):
    server, _, machine = await start(start_server)
    await machine.wake("test")
    await server.stop()
    stray = await asyncio.create_subprocess_exec(sys.executable, "-c", "input()", cwd=machine.record.folder, stdin=-1)
    with pytest.raises(AssertionError, match=rf"behind:\s+process {stray.pid}: .*(\nassert|$)"):
        assert_no_leaks(server.state_dir)
    await stray.wait()
