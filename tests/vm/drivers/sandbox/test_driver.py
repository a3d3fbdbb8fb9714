"""Real sandboxes: what they can see and do, and how they freeze."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest

from roost_server.machines.states import State
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.bubblewrap import explain_failure
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.drivers.sandbox.freezer import generations
from roost_vm.drivers.sandbox.instance import Boot
from roost_vm.drivers.sandbox.layout import package_folder
from roost_vm.errors import ConflictError, RoostError
from roost_vm.tasks import within
from tests.support.clients.machines import open_terminal, sh, type_text, wait_for_screen
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e

PREPARE = "import asyncio, roost_vm.drivers.sandbox.driver as d; asyncio.run(d.SandboxDriver().prepare())"


@pytest.fixture
async def machine(start_machines, tmp_path, monkeypatch):
    """Its state folder is closed to other users, and too long a path for a socket."""
    monkeypatch.setenv("HOST_SECRET", "of the server")
    tmp_path.chmod(0o700)
    return await (await start_machines(SandboxDriver(), state_dir=tmp_path / ("long" * 30))).machine()


def processes(machine):
    return [each for generation in generations(bubblewrap(machine)) for each in generation]


def bubblewrap(machine):
    return Record.load(machine.record.folder / "sandbox.pid").pid


def signals_have_landed(machine):
    """A freeze does not wait for a process that waits for the disk, which is runnable once more before it stops."""
    signalled = Boot.load(machine.record.folder).stopped
    return all(each.state in "TZ" for each in processes(machine) if each.pid in signalled)


async def test_a_sandbox_is_unprivileged_and_sees_nothing_of_the_host(machine, tmp_path):
    assert await sh(machine, "id -un; ls /home; ls /sys 2>/dev/null; grep CapEff /proc/self/status") == (
        "user\nuser\nCapEff:\t0000000000000000\n"
    )
    assert "HOST_SECRET" not in await sh(machine, "env")
    hidden = [tmp_path, Path(__file__), "/etc/shadow", "/etc/ssh", "/etc/machine-id", "/dev/kvm", "/dev/vsock"]
    assert await sh(machine, f"for path in {' '.join(map(str, hidden))}; do test ! -e $path || echo $path; done") == ""
    assert (
        await sh(
            machine,
            "sed -n 's/^ *\\([a-z0-9]*\\):.*/\\1/p' /proc/net/dev | grep -x -e lo -e 'e.*[0-9]' | grep -v erspan",
        )
        == "lo\n"
    )
    for pid in (bubblewrap(machine), *(each.pid for each in processes(machine))):
        ids = [
            line.split()[1:]
            for line in Path(f"/proc/{pid}/status").read_text().splitlines()
            if line[1:4] == "id:" and line[0] in "UG"
        ]
        assert len(ids) == 2
        assert "0" not in ids[0] + ids[1]

    places = "~ /memory /tmp /mnt/skills /usr /etc /opt/roost/code/roost_vm /"
    writable = f"for path in {places}; do test ! -w $path || echo $path; done"
    assert await sh(machine, writable) == "/home/user\n/memory\n/tmp\n"
    assert (
        await sh(machine, "kill -9 1; cat /proc/1/environ 2>/dev/null || unshare -U true 2>/dev/null || echo sealed")
        == "sealed\n"
    )

    # The filter refuses this before the kernel looks at the family, so no vsock is ever made.
    vsock = b"import socket\ntry: socket.socket(socket.AF_VSOCK)\nexcept OSError as error: print(error.errno)"
    assert await sh(machine, "grep -q 'Seccomp:.2' /proc/self/status && /opt/roost/bin/python", vsock) == "1\n"


async def test_files_outlive_a_cold_boot_and_a_change_of_owner(machine):
    await sh(machine, "echo home > a; echo memory > /memory/b; echo scratch > /tmp/c")
    await machine.sleep(cold=True)
    disk = machine.driver.disk_path(machine.record.spec())
    shutil.move(disk, disk.with_name("backup"))
    shutil.copytree(disk.with_name("backup"), disk)  # as a restore would: the server's user owns it all
    assert await sh(machine, "echo more >> a; cat a /memory/b; ls /tmp") == "home\nmore\nmemory\n"


async def test_the_host_does_not_follow_a_link_put_in_place_of_the_guests_socket(machine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server("bait.sock", family=socket.AF_UNIX) as bait:
        bait.setblocking(False)
        await sh(machine, f"ln -sf {tmp_path}/bait.sock /run/link/guest.sock")
        instance = await machine.driver.find(machine.record.spec())
        with pytest.raises(TimeoutError):
            await within(instance.connect(), 0.05)
        with pytest.raises(BlockingIOError):
            bait.accept()


async def test_a_user_who_wrecks_the_sockets_folder_can_still_boot(machine):
    await sh(machine, "cd /run/link; rm guest.sock; mkdir -p guest.sock/in; chmod 0 guest.sock .")
    await machine.sleep(cold=True)
    assert await sh(machine, "echo back") == "back\n"


async def test_a_disk_is_never_used_by_two_sandboxes(machine, monkeypatch):
    monkeypatch.setattr("roost_vm.drivers.sandbox.shared_kernel.LOCK_SECONDS", 0.02)
    await machine.wake("test")
    with pytest.raises(ConflictError, match="in use by another process"):
        await machine.driver.start(machine.record.spec())
    assert await sh(machine, "echo unharmed") == "unharmed\n"


@pytest.mark.parametrize("victim", ["bubblewrap", "init"])
async def test_a_sandbox_killed_from_outside_says_so_and_leaves_nothing(machine, victim):
    await sh(machine, "sleep 100 >/dev/null 2>&1 &")
    family = [Record.of(each.pid) for each in processes(machine)]
    os.kill(bubblewrap(machine) if victim == "bubblewrap" else family[0].pid, signal.SIGKILL)
    await eventually(lambda: machine.state is State.FAILED)
    assert "killed by signal 9" in machine.reason
    await eventually(lambda: not any(each.running for each in family))
    await sh(machine, "true")


@pytest.mark.parametrize("cgroups", [None, Cgroups()], ids=["as the host allows", "by signals"])
async def test_an_editor_keeps_the_foreground_and_a_stopped_job_stays_stopped(start_machines, cgroups):
    machine = await (await start_machines(SandboxDriver(cgroups=cgroups))).machine()
    count = machine.record.folder / "files/home/count"
    await open_terminal(machine)
    await type_text(machine, "(while sleep 0.01; do echo >> count; done) & sh -c 'kill -STOP $$; touch continued'\r")
    await wait_for_screen(machine, "Stopped")
    await type_text(machine, "clear; vim -u NONE -N notes\r")
    await wait_for_screen(machine, "[New]")
    await eventually(count.exists)
    for cycle in range(20):
        await machine.sleep()
        await eventually(lambda: signals_have_landed(machine))
        assert {each.state == "R" for each in processes(machine)} == {False}
        counted = count.stat().st_size
        await type_text(machine, f"oline {cycle}\x1b")
        await wait_for_screen(machine, f"line {cycle}")
        await eventually(lambda counted=counted: count.stat().st_size > counted)
    await type_text(machine, ":wq\r")
    await sh(machine, "while pgrep -x vim; do sleep 0.05; done")
    await type_text(machine, "echo saved-$?\r")
    await wait_for_screen(machine, "saved-0")
    assert await sh(machine, "cat notes; ls") == "".join(f"\nline {n}" for n in range(20)) + "\ncount\nnotes\n"


async def test_a_program_past_the_memory_limit_is_killed_and_the_machine_lives(start_machines):
    driver = SandboxDriver()
    machine = await (await start_machines(driver, memory_mib=128)).machine()
    if "memory" not in await driver.limits():
        pytest.skip("this user may not create a memory cgroup")
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        pytest.skip("the host has swap, which takes what is past the limit")
    assert await sh(machine, "/opt/roost/bin/python -c 'b\"x\" * (300 << 20)' 2>/dev/null; echo $?") == "137\n"
    assert machine.notice is None


async def test_without_bubblewrap_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RoostError, match="apt install bubblewrap"):
        await SandboxDriver().prepare()


@pytest.mark.parametrize(
    ("setting", "value", "fix"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "scripts/allow-sandboxes"),
        ("kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"),
        ("user/max_user_namespaces", "0", "user.max_user_namespaces=15000"),
        ("user/max_user_namespaces", "15000", "--privileged"),
    ],
)
def test_restricted_user_namespaces_are_explained_with_the_fix(tmp_path, setting, value, fix):
    (tmp_path / setting).parent.mkdir()
    (tmp_path / setting).write_text(f"{value}\n")
    assert fix in explain_failure("bwrap: No permissions to create new namespace", tmp_path)


async def test_where_user_namespaces_are_really_off_the_driver_refuses_with_the_fix():
    """The limit is set inside a user namespace of the test's own, so the host's is not touched."""
    inside = 'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps -all --ambient-caps -all "$@"'
    process = await asyncio.create_subprocess_exec(
        *("unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-c", inside),
        *("sh", sys.executable, "-c", PREPARE),
        stderr=asyncio.subprocess.PIPE,
    )
    assert b"sudo sysctl -w user.max_user_namespaces=15000" in (await process.communicate())[1]


async def test_roost_may_be_installed_under_a_folder_that_only_the_servers_user_can_enter(tmp_path):
    tmp_path.chmod(0o700)
    shutil.copytree(package_folder("roost_vm"), tmp_path / "roost_vm")
    script = f"{PREPARE}; print(d.__file__)"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
    )
    assert (await process.communicate())[0].decode().startswith(str(tmp_path))
