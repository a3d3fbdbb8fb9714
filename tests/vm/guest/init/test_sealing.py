"""In a `qemu` guest: what the user's root can do, and that nothing it does makes init unreachable.

The tests share one machine, and do it more harm as they go.
"""

import asyncio

import pytest
import pytest_asyncio

from roost_server.machines.commands.running import run
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.link.messages.core import Exec, Load, Loaded
from roost_vm.link.messages.terminals import CreateTerminal, TerminalInfo
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import PATIENCE_SECONDS, VM, subject_on

pytestmark = [*VM, pytest.mark.asyncio(loop_scope="module")]
BUSYBOX = "/opt/roost/system/usr/bin/busybox"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    async with subject_on("qemu", tmp_path_factory.mktemp("sealing"), vcpus=1) as subject:
        yield subject


@pytest_asyncio.fixture(loop_scope="module")
async def machine(shared):
    return await shared.awake()


async def as_root(machine, script):
    result = await run(machine.link, Exec(["sudo", "bash", "-c", script]))
    return (result.stdout + result.stderr).decode().strip()


async def assert_same_init_answers(machine):
    boot_id = machine.boot_id
    await machine.hang_up()
    await machine.awake()
    assert machine.boot_id == boot_id
    assert (await machine.link.call(Load(), Loaded)).cpu_seconds > 0


async def roosts_python_runs(machine):
    result = await run(machine.link, Exec([], module="json.tool"), b"[]")
    return result.stdout == b"[]\n"


async def test_the_root_has_the_promised_programs_and_none_of_the_builds_settings(machine):
    await machine.sh(
        "for each in git gh curl rg python3 node npm uv vim nano tmux sudo agent; do type $each || exit; done"
    )
    assert (await machine.sh("node --version")).startswith("v26.")
    assert (await machine.sh("uv --version")).startswith("uv ")
    assert await machine.sh("git config filter.lfs.required") == "true"
    assert tuple(map(int, (await machine.sh("gh --version")).split()[2].split("."))) >= (2, 83)
    assert await machine.sh("cat /etc/apt/sources.list.d/* | grep ^URIs | grep -vc https:// || true") == "0"
    assert await machine.sh("ls /etc/apt/apt.conf.d /etc/dpkg/dpkg.cfg.d | grep -c ^99 || true") == "0"
    assert await machine.sh("ls /mnt/skills/*/SKILL.md")


async def test_the_compiler_builds_c_and_cxx(machine):
    sources = "echo 'int main() { return 0; }' | tee a.c > b.cc"
    await machine.sh(f"cd $(mktemp -d); {sources}; make a b && ./a && ./b && ls /usr/include/python3*/Python.h")


async def test_a_terminal_belongs_to_the_user_and_has_job_control(machine):
    await machine.link.call(CreateTerminal("own"), TerminalInfo)
    await machine.type("own", "echo $(stat -c %U:%G $(tty)) $(sudo id -un) $(echo $- | tr -dc m) > /dev/stdout\r")
    await machine.shows("own", "user:tty root m")


async def test_a_program_gets_its_own_three_descriptors_and_no_ignored_or_blocked_signal(machine):
    assert await machine.sh("ls /proc/$$/fd > /dev/stdout; true") == "0\n1\n2"
    status = (await run(machine.link, Exec(["grep", "-E", "^(Sig(Blk|Ign)|CapEff)", "/proc/self/status"]))).stdout
    assert [int(line.split()[1], 16) for line in status.splitlines()] == [0, 0, 0]
    with pytest.raises(NotFoundError, match="nowhere: no such command or folder"):
        await run(machine.link, Exec(["true"], cwd="nowhere"))


async def test_root_can_neither_see_init_nor_loosen_what_holds_it_in(machine):
    attempts = {
        "see init": "grep -qs 'roost_vm.guest.ini[t]' /proc/[0-9]*/cmdline",
        "write the code disk": "touch /opt/roost/lib/x",
        "write the system disk": "touch /opt/roost/system/x",
        "write the skills disk": "touch /mnt/skills/x",
        "remount the code disk": f"{BUSYBOX} mount -o remount,bind,rw /opt/roost",
        "unmount the code disk": f"{BUSYBOX} umount -l /opt/roost",
        "replace a launcher": "touch /run/roost/bin/agent",
        "make a device": "mknod /dev/vdb b 254 16",
        "raise the memory limit": "echo max > /sys/fs/cgroup/memory.max",
        "raise the process limit": "echo max > /sys/fs/cgroup/pids.max",
        "change the kernel's settings": "echo x > /proc/sys/kernel/core_pattern",
        "crash the kernel": "echo h > /proc/sysrq-trigger",
        "read the kernel's memory": "head -c 1 /proc/kcore",
        "set the clock": "date -s @0",
        "load a module": f"{BUSYBOX} insmod /opt/roost/system/usr/lib/modules/dummy.ko",
        "write the kernel's devices": "echo 1 > /sys/block/vdb/queue/rotational",
        "make a bridge": "ip link add mine type bridge && ip link delete mine",
        "edit its own system": "touch /usr/bin/mine && chown 7:7 /usr/bin/mine",
        "mount a tmpfs": f"{BUSYBOX} mount -t tmpfs none /media && {BUSYBOX} umount -l /media",
    }
    script = "".join(f'( {how} ) >/dev/null 2>&1 && echo "{what}"\n' for what, how in attempts.items())
    assert (await as_root(machine, script)).splitlines() == ["make a bridge", "edit its own system", "mount a tmpfs"]


async def test_init_answers_after_the_user_cuts_their_network(machine):
    assert await as_root(machine, "ip link set lo down && echo cut") == "cut"
    await assert_same_init_answers(machine)
    await as_root(machine, "ip link set lo up")


async def test_init_answers_after_the_user_kills_every_process(machine):
    pid = await machine.in_background("exec sleep 10000")
    await as_root(machine, "kill -9 1 -1")
    await assert_same_init_answers(machine)
    assert (await machine.run(f"grep -q sleep /proc/{pid}/cmdline")).status != 0


async def test_a_reboot_from_inside_starts_the_users_space_afresh(machine):
    await as_root(machine, f"{BUSYBOX} reboot -f")
    await assert_same_init_answers(machine)
    assert await machine.sh("echo $$") == "2"


async def test_init_answers_while_the_user_forks_without_end(machine):
    # Each process forks until it is refused, and then keeps its place.
    await machine.in_background("exec perl -e '1 while defined fork; open F, \">full\"; sleep 10000'")

    async def is_full():
        return (await machine.run("[[ -e full ]]")).status == 0

    await eventually(is_full, PATIENCE_SECONDS)
    await assert_same_init_answers(machine)
    await machine.run("kill -9 -1")

    async def can_fork():
        return (await machine.run("read n < /sys/fs/cgroup/pids.current; ((n < 20)) && /bin/echo ok")).stdout == b"ok\n"

    await eventually(can_fork, PATIENCE_SECONDS)


async def test_init_answers_after_the_user_takes_all_the_memory(machine):
    assert (await machine.run("exec dd if=/dev/zero of=/dev/null bs=1G count=1")).status != 0
    assert (await machine.run("exec perl -e 'push @all, 1 x 4e6 while 1'")).status == 128 + 9
    await assert_same_init_answers(machine)


async def test_roosts_own_programs_run_after_the_user_deletes_their_python(machine):
    await as_root(machine, "rm -r /usr/bin/python3* /usr/lib/python3.*")
    assert await roosts_python_runs(machine)


async def test_a_wrecked_root_still_boots_and_says_what_is_missing(machine):
    # Without /usr nothing starts any more. It goes in one step, since removing it file by file takes a while.
    await as_root(machine, f"cd /; rm -r etc home; mv mnt gone; touch mnt; {BUSYBOX} mv usr gone-too")
    await assert_same_init_answers(machine)
    await machine.shut_down()
    await machine.awake()
    assert await roosts_python_runs(machine)
    with pytest.raises(NotFoundError, match="bash: no such command"):
        await machine.run("true")


@pytest.mark.slow
async def test_a_disk_with_no_file_system_still_boots_and_says_what_to_do(machine):
    await machine.stop()
    with machine.driver.disk_path(machine.spec).open("r+b") as disk:
        await asyncio.to_thread(disk.truncate, 0)
    await machine.awake()
    with pytest.raises(RoostError, match=r"disk cannot be used.*roost reset"):
        await machine.run("true")
    await machine.shut_down()
