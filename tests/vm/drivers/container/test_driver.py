"""Real containers: what root in one can do, and what it cannot. All of it also runs as a user who is not root."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import pytest_asyncio

from roost_server.machines import storage
from roost_vm.drivers.container import ids, layers
from roost_vm.drivers.container.driver import PROCESSORS, ContainerDriver
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.instance import SOCKET_NAME, record_path
from roost_vm.errors import RoostError
from roost_vm.image.builder import Images
from roost_vm.programs import generations, read_fields
from tests.support.hosts.containers import CHECKOUT, as_nobody, shared_images
from tests.support.hosts.vms import VM, Subject, subject_on

pytestmark = [*VM, pytest.mark.asyncio(loop_scope="module")]

INSTALL = r"""
mkdir -p daemon/DEBIAN daemon/usr/bin
printf 'Package: daemon\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: d\n' > daemon/DEBIAN/control
printf '#!/bin/sh\nuseradd -r daemonic && install -d -o daemonic -m 700 /var/lib/daemon\n' > daemon/DEBIAN/postinst
echo 'int main() { return geteuid(); }' | gcc -include unistd.h -xc - -o daemon/usr/bin/daemon
chmod 755 daemon/DEBIAN/postinst; chmod 4755 daemon/usr/bin/daemon
dpkg-deb --root-owner-group --build daemon /tmp/daemon.deb >&2
sudo apt-get -qq install /tmp/daemon.deb >&2
daemon && sudo -u daemonic stat -c %U /var/lib/daemon/.
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def machine(tmp_path_factory):
    async with subject_on("container", tmp_path_factory.mktemp("containers")) as subject:
        yield subject


def host_ids(machine):
    launcher = Record.load(record_path(machine.spec.folder)).pid
    pids = [launcher, *(each.pid for generation in generations(launcher) for each in generation)]
    statuses = [read_fields(f"/proc/{pid}/status") for pid in pids]
    return {int(each) for status in statuses for field in ("Uid", "Gid", "Groups") for each in status.get(field, [])}


async def test_apt_installs_a_package_with_its_own_user_and_a_setuid_program(machine):
    await machine.awake()
    assert await machine.sh(f"set -e{INSTALL}") == "daemonic"
    assert await machine.sh("echo piped > /dev/stdout") == "piped"
    assert "/dev/pts/" in await machine.sh("script -qc 'sudo tty' /dev/null")


async def test_root_inside_is_not_the_hosts_and_cannot_change_what_confines_it(machine):
    await machine.awake()
    await machine.in_background("sudo sleep 1000")
    assert not host_ids(machine) & {0, os.geteuid()}
    refused = [
        "mount -t tmpfs x /mnt",
        "umount /proc",
        "unshare --user true",
        "ip link add x type dummy",
        "mknod /tmp/disk b 8 0",
        "sysctl -w user.max_user_namespaces=9",
        "touch /opt/roost/lib/x",
        "touch /opt/roost/system/x",
        "touch /mnt/skills/x",
        f"ls {machine.spec.folder}",
        f"ls {CHECKOUT}",
    ]
    assert await machine.sh("".join(f"sudo {each} >&2 && echo '{each}'\n" for each in refused) + "true") == ""
    assert await machine.sh("grep -h -e CapEff -e Seccomp: /proc/self/status") == f"CapEff:\t{0:016}\nSeccomp:\t2"
    await machine.sh("sudo kill -9 1; sudo kill -9 -1; true")
    assert await machine.sh("echo alive") == "alive"


async def test_the_user_may_ping_and_listen_on_any_port_and_see_the_processors(machine):
    await machine.awake()
    await machine.sh("""python3 -c 'import socket; socket.create_server(("127.0.0.1", 80))'""")
    await machine.sh("python3 -c 'import socket as s; s.socket(s.AF_INET, s.SOCK_DGRAM, s.IPPROTO_ICMP)'")
    assert await machine.sh(f"cat {PROCESSORS}/possible") == Path(PROCESSORS, "possible").read_text().strip()


async def test_the_name_of_the_links_socket_may_mean_something_else_inside(machine, monkeypatch):
    """It leads through a descriptor of the server's. Inside, number 0 is no folder."""

    @contextlib.contextmanager
    def through_the_first_descriptor(folder):
        folder.mkdir(exist_ok=True)
        usual, short = os.dup(0), os.open(folder, os.O_PATH)
        with socket.socket(socket.AF_UNIX) as listener:
            os.dup2(short, 0)
            listener.bind(f"/proc/self/fd/0/{SOCKET_NAME}")
            os.dup2(usual, 0)
            os.close(usual), os.close(short), listener.listen()
            yield listener.fileno()

    await machine.stop()
    monkeypatch.setattr("roost_vm.drivers.container.driver._listening", through_the_first_descriptor)
    assert await (await machine.awake()).sh("echo started") == "started"


async def test_a_connection_to_any_port_of_a_name_is_captured(machine):
    await (await machine.awake()).sh("exec 3<> /dev/tcp/db.test/5432")


@pytest.mark.slow
async def test_two_machines_share_no_file_and_no_process(machine):
    await machine.awake()
    other = Subject("container", machine.driver, msgspec.structs.replace(machine.spec, id="m2"))
    other.change(folder=machine.spec.folder.with_name("m2"))
    try:
        await other.awake()
        pid = await other.in_background("exec sleep 4321")
        await machine.sh("sudo sh -c 'echo mine | tee /usr/bin/less /tmp/a /dev/shm/a /run/a; rm /usr/bin/nano'")
        await machine.sh("! pgrep -f 'sleep 432[1]' && { sudo kill -9 -1; true; }")
        untouched = "less --version && nano --version && ! ls /tmp/a && ! ls /dev/shm/a && ! ls /run/a"
        await other.sh(f"kill -0 {pid} && {untouched}")
        if os.geteuid() == 0:
            assert not host_ids(machine) & host_ids(other)
    finally:
        await other.stop()
        await storage.remove(other.spec.folder)


@pytest.mark.slow
async def test_closed_folders_and_deleted_files_count_as_disk_and_files_in_memory_as_memory(machine):
    await machine.stop()
    own, machine.driver._cgroups = machine.driver._cgroups, Cgroups()
    await machine.awake()
    machine.driver._cgroups = own
    disk, memory = await machine.instance.disk_bytes(), await machine.instance.memory_bytes()
    await machine.sh("sudo sh -c 'mkdir -m 0 /closed; fallocate -l 20M /closed/a; fallocate -l 30M /dev/shm/b'")
    await machine.in_background("exec 3> gone; fallocate -l 40M gone; rm gone; touch held; exec sleep 1000")
    await machine.sh("until [ -e held ]; do sleep 0.05; done")
    assert (await machine.instance.disk_bytes() - disk) >> 20 == 60
    assert 28 < (await machine.instance.memory_bytes() - memory) >> 20 < 40


@pytest.mark.slow
async def test_a_copy_of_the_disk_keeps_owners_and_what_was_deleted(machine):
    disk, copy = machine.driver.disk_path(machine.spec), machine.spec.folder / "copy"
    await machine.awake()
    await machine.sh("sudo sh -c 'rm -r /etc/vim /usr/bin/jq; install -d -o daemon -g mail -m 2700 /etc/vim'")
    await machine.shut_down()
    await storage.copy(disk, copy)
    await storage.erase(machine.driver, machine.spec)
    assert not disk.exists()
    await (await machine.awake()).sh("test -e /usr/bin/jq")
    await machine.shut_down()
    await storage.replace(disk, copy)
    await machine.awake()
    assert await machine.sh("sudo ls /etc/vim; command -v jq; stat -c '%U %G %a' /etc/vim") == "daemon mail 2700"


@pytest.mark.slow
async def test_a_machine_keeps_its_root_and_its_running_code_through_a_new_image(machine, tmp_path):
    (tmp_path / "tree").mkdir()
    subprocess.run(["tar", "--zstd", "-cf", tmp_path / "debian-new", "--owner=0", "--group=0", "-C", tmp_path, "tree"])
    store = machine.spec.folder.parent / layers.FOLDER_NAME

    class Newer(Images):
        async def root_archive(self, profile="default"):
            return tmp_path / "debian-new"

        async def guest_disks(self, profile="default"):
            system, code, skills = await shared_images().guest_disks()
            if not (renamed := tmp_path / "code-new").exists():
                renamed.symlink_to(code)
            return system, renamed, skills

    async def upgrade():
        machine.driver = ContainerDriver(Newer(tmp_path / "empty cache"), store, machine.spec.folder.parent)
        await machine.driver.prepare()
        return {each.name for each in store.iterdir()}

    await machine.awake()
    await machine.sleep()
    earlier = {each.name for each in store.iterdir()}
    assert await upgrade() == earlier | {"debian-new", "code-new"}
    assert machine.driver.is_outdated(machine.spec)
    await (await machine.awake()).shut_down()
    assert [name[:5] for name in earlier - await upgrade()] == ["code-"]
    assert await (await machine.awake()).sh("sudo id -u") == "0"

    await machine.shut_down()
    base = store / layers.base_of(machine.driver.disk_path(machine.spec))
    base.rename(tmp_path / "away")
    with pytest.raises(RoostError, match="restore it from a backup"):
        await machine.awake()
    (tmp_path / "away").rename(base)
    await storage.erase(machine.driver, machine.spec)
    assert base.name not in await upgrade()


async def test_a_user_without_subordinate_ids_is_told_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    with pytest.raises(RoostError, match=r"subordinate ids .* run `make install`"):
        await ContainerDriver(shared_images(), tmp_path / "layers", tmp_path).prepare()
    assert ids.rights_over(tmp_path) == []


@pytest.mark.slow
async def test_all_this_and_the_contract_hold_for_a_server_that_is_not_root(tmp_path):
    chosen = ["-k", "container and not not_root"]
    options = ["-q", "-x", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/tests", *chosen]
    files = [Path(__file__).parents[1] / "test_contract.py", __file__]
    argv = [*await as_nobody(tmp_path), sys.executable, "-B", "-m", "pytest", "--no-skips", *options, *files]
    done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True, cwd=CHECKOUT)
    await storage.remove(tmp_path / "tests")
    assert done.returncode == 0, done.stdout + done.stderr
