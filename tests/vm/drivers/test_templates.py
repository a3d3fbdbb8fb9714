"""Real VMs that start as copies of one template."""

import contextlib
import re
from pathlib import Path

import pytest

from roost_server.machines.commands.running import run
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.templates import _checksum
from roost_vm.drivers.process import Record
from roost_vm.errors import NotFoundError
from roost_vm.image.cache import Cache
from roost_vm.link.messages.core import Daemon, Exec
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import FIRECRACKER, PATIENCE_SECONDS, QEMU, subject_on

OWN = {
    "the kernel's random bytes": "head -c 16 /dev/urandom | od -An -tx1",
    "the kernel's boot id": "cat /proc/sys/kernel/random/boot_id",
    "a new key": "ssh-keygen -q -t ed25519 -N '' -f key && cut -d' ' -f2 key.pub",
}
STORED_IDENTITY = "cat /etc/machine-id /var/lib/dbus/machine-id /etc/ssh/ssh_host_* /run/roost/token 2>/dev/null; true"


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_two_copies_of_a_template_share_no_random_state_identity_or_file(driver, tmp_path, copied):
    async with contextlib.AsyncExitStack() as stack:
        one, two = [
            await stack.enter_async_context(subject_on(driver, tmp_path / name, template=True)) for name in "ab"
        ]
        for machine in (one, two):
            await machine.awake()
            assert machine.instance in copied
            assert await machine.sh(STORED_IDENTITY) == ""
        assert one.boot_id != two.boot_id
        ones, twos = [(await machine.sh("\n".join(OWN.values()))).splitlines() for machine in (one, two)]
        assert [name for name, a, b in zip(OWN, ones, twos, strict=True) if a == b] == []
        await one.sh("echo mine > file")
        assert await two.sh("ls") == "key\nkey.pub"


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU])
async def test_a_copy_gives_freed_memory_back_and_never_holds_or_changes_its_template(driver, tmp_path, copied):
    async with subject_on(driver, tmp_path, memory_mib=1024, template=True) as machine:
        await machine.awake()
        assert machine.instance in copied
        files = machine.driver.templates.files()
        vmm = Path("/proc", str(Record.load(MachineFolder(machine.spec.folder).record).pid))
        assert not [file for file in files for opened in vmm.glob("fd/*") if opened.samefile(file)]

        def held_mib():
            return int(re.search(r"RssAnon:\s+(\d+)", (vmm / "status").read_text())[1]) / 1024

        await machine.sh("head -c 200M /dev/zero > /dev/shm/filler")
        filled = held_mib()
        await machine.sh("rm /dev/shm/filler")
        await eventually(lambda: held_mib() < filled - 100, PATIENCE_SECONDS)
        await machine.sleep()
        assert [file.name.partition("-")[2] for file in files] == [_checksum(file) for file in files]


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU])
async def test_what_the_warm_python_starts_has_the_users_rights_and_no_more(driver, tmp_path):
    async with subject_on(driver, tmp_path, memory_mib=1024, template=True) as machine:
        await machine.awake()
        await machine.link.call(Daemon("roost_harness.daemon"))
        pid = await machine.sh("until pgrep -f '^/opt.* -m roost_harness.daemon'; do sleep 0.1; done")
        assert "pydantic_core" in await machine.sh(f"cat /proc/{pid}/maps")  # Nobody has asked it to load the SDK.
        facts = "grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs)' status; cat cgroup limits; readlink ns/* cwd root"
        assert await machine.sh(f"cd /proc/{pid}; {facts}") == await machine.sh(f"(cd /proc/$$; {facts}); true")
        assert await machine.sh(f"grep SigBlk /proc/{pid}/status") == "SigBlk:\t" + "0" * 16
        opened = (await machine.sh(f"readlink /proc/{pid}/fd/*; true")).splitlines()  # Its sockets come and go.
        assert {each.split()[0] for each in opened if each.startswith("/")} == {"/dev/null", "/dev/console"}
        assert not [each for each in opened if "pidfd" in each or each.startswith("pipe")]

        def memory(*arguments, **options):
            return run(machine.link, Exec(list(arguments), module="roost_harness.memory", **options))

        await machine.sh("mkdir -p notes; echo café > notes/a.md")
        found = await memory("--vault", ".", "search", "cafe", cwd="notes")
        assert (found.status, found.stdout.decode()) == (0, "/home/user/notes/a.md:1: café\n")
        missing = await memory("--vault", "/nowhere", "check")
        assert (missing.status, missing.stderr) == (1, b"memory: There is no folder /nowhere.\n")
        with pytest.raises(NotFoundError, match="nowhere"):
            await memory("check", cwd="nowhere")


@pytest.mark.slow
@pytest.mark.parametrize("driver", [QEMU, FIRECRACKER])
async def test_a_template_that_the_vmm_refuses_costs_an_ordinary_boot_and_no_file(driver, tmp_path, copied):
    async with subject_on(driver, tmp_path, template=True) as machine:
        await machine.awake()
        await machine.sh("echo precious > file")
        await machine.shut_down()

        # A cache of its own, with a template whose checksums are right and whose state is nonsense.
        templates = machine.driver.templates
        templates._cache, files = Cache(tmp_path / "cache"), templates.files()
        (entry := templates._cache.folder / files[0].parent.name).mkdir(parents=True)
        for name in machine.driver.vmm.snapshot_files:
            (entry / name).write_text("nonsense")
            (entry / name).rename(entry / f"{name}-{_checksum(entry / name)}")
        await machine.awake()
        assert (machine.instance in copied, entry.exists()) == (False, False)
        assert await machine.sh("cat file") == "precious"
