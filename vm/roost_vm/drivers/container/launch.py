"""The process that is a container to the server: it makes the namespaces and the root, and waits for the guest's init.

Root inside keeps the capabilities that installing packages and running daemons take. It cannot mount, change the
network or make namespaces, which are the common ways into the host's kernel.

Usage: python -m roost_vm.drivers.container.launch PLAN
"""

import ctypes
import os
import signal
import socket
import struct
import sys

import msgspec

from roost_vm import linux
from roost_vm.drivers.container import ids
from roost_vm.drivers.sandbox import seccomp
from roost_vm.drivers.sandbox.outside import STAGE
from roost_vm.errors import RoostError
from roost_vm.image import layout
from roost_vm.redirection import prepare_network

NAMESPACES = linux.NEW_MOUNTS | linux.NEW_PIDS | linux.NEW_NETWORK | linux.NEW_IPC | linux.NEW_HOSTNAME
CAPABILITIES = {
    "chown": 0,
    "dac_override": 1,
    "fowner": 3,
    "fsetid": 4,
    "kill": 5,
    "setgid": 6,
    "setuid": 7,
    "setpcap": 8,
    "net_bind_service": 10,
    "sys_chroot": 18,
    "sys_ptrace": 19,
    "audit_write": 29,
    "setfcap": 31,
}
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
DEVICE_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
RUNTIME_BYTES = 64 << 20
MAX_TERMINALS = 512
TTY_GROUP = 5
INERT = linux.NO_SUID | linux.NO_DEVICES
SECCOMP_FILTER = 2


class Plan(msgspec.Struct):
    base: str
    """The root's lower layer."""
    disk: str
    """Holds the upper layer, `upper`, and the overlay's `work`."""
    binds: dict[str, str] = {}
    """From a path inside to the host's folder or file that appears there, read-only."""
    shared_memory_bytes: int = RUNTIME_BYTES
    argv: list[str] = []
    """What becomes PID 1. With none, this is a trial, which ends once all is set up."""


def main(plan: Plan) -> int:
    """Return the status of init, as a shell would."""
    os.umask(0o022)
    sources = [plan.base, plan.disk, *plan.binds.values()]
    # The sources are copied while this process still is the server's user, who can reach them.
    if os.geteuid() == 0:
        own = ids.claim_range()
        trees = [linux.copy_mounts(source) for source in sources]
        shift = ids.user_namespace([ids.Mapped(ids.FILES, own)])
        for tree in trees[:2]:
            linux.shift_owners(tree, shift)
        _enter(ids.user_namespace([ids.Mapped(0, own)], owner=own.uid))
    else:
        _enter(ids.user_namespace([ids.Mapped(0, ids.of_files())]))
        trees = [linux.copy_mounts(source) for source in sources]
    ids.become_root()
    linux.prctl(linux.SET_DUMPABLE, 1)  # The server looks at the container through this process's /proc/PID/root.
    if pid := os.fork():
        sys.meta_path.clear()  # The child's `pivot_root` moves this process into the user's files too.
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return status if status >= 0 else 128 - status
    linux.die_with_parent()
    _set_up(plan, trees)
    _give_up_rights()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execv(plan.argv[0], plan.argv) if plan.argv else 0


def _enter(users: int) -> None:
    linux.enter(users, linux.NEW_USERS)
    linux.unshare(NAMESPACES | linux.NEW_CGROUP)


def _set_up(plan: Plan, trees: list[int]) -> None:
    base, disk, *binds = trees
    linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    linux.mount("proc", "/proc", "proc", INERT | linux.NO_EXEC)
    linux.write("/proc/sys/user/max_user_namespaces", "0")
    socket.sethostname(layout.HOSTNAME)
    prepare_network()
    linux.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    linux.write("/proc/sys/net/ipv4/ping_group_range", f"0 {ids.COUNT - 1}")
    proc, devices = linux.copy_mounts("/proc"), {name: linux.copy_mounts(f"/dev/{name}") for name in DEVICES}

    _enter_root(base, disk)
    # From here on every path is the user's, and so is whatever their symbolic links lead to.
    _attach(proc, "/proc")
    _mount_memory("/dev", "755", 1 << 20)
    for name, tree in devices.items():
        _attach(tree, f"/dev/{name}")
    for name, target in DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    terminals = f"gid={TTY_GROUP},mode=620,ptmxmode=666,max={MAX_TERMINALS}"
    linux.mount("devpts", "/dev/pts", "devpts", linux.NO_SUID | linux.NO_EXEC, terminals)
    _mount_memory("/dev/shm", "1777", plan.shared_memory_bytes)
    _mount_memory("/sys", "555", 1 << 20)
    _mount_memory("/run", "755", RUNTIME_BYTES)
    os.mkdir("/run/lock")
    os.chmod("/run/lock", 0o1777)
    for target, tree in zip(plan.binds, binds, strict=True):
        linux.make_read_only(tree)
        _attach(tree, target)


def _enter_root(base: int, disk: int) -> None:
    _mount_memory(STAGE, "755", 1 << 20)
    os.chdir(STAGE)
    _attach(base, "base")
    _attach(disk, "disk")
    os.mkdir("root")
    # With an index, the upper layer would be tied to this very copy of the lower one.
    layers = "lowerdir=base,upperdir=disk/upper,workdir=disk/work,userxattr,index=off"
    linux.mount("overlay", "root", "overlay", linux.NO_DEVICES, layers)
    os.chdir("root")
    sys.meta_path.clear()  # An import would now run the user's code, with every capability.
    linux.pivot_root(".", ".")
    linux.detach(".")
    os.chdir("/")


def _attach(tree: int, target: str) -> None:
    if os.path.isdir(tree):
        os.makedirs(target, exist_ok=True)
    else:
        os.mknod(target)
    linux.attach(tree, target)


def _mount_memory(path: str, mode: str, size: int) -> None:
    os.makedirs(path, exist_ok=True)
    linux.mount("tmpfs", path, "tmpfs", INERT, f"mode={mode},size={size}")


def _give_up_rights() -> None:
    """Installing the filter with CAP_SYS_ADMIN spares it `no_new_privs`, under which sudo would not work."""
    calls = seccomp.program(os.uname().machine)
    held = ctypes.create_string_buffer(calls)
    linux.prctl(linux.SET_SECCOMP, SECCOMP_FILTER, struct.pack("HP", len(calls) // 8, ctypes.addressof(held)))
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last:
        for number in set(range(int(last.read()) + 1)) - set(CAPABILITIES.values()):
            linux.prctl(linux.DROP_CAPABILITY, number)


if __name__ == "__main__":
    try:
        sys.exit(main(msgspec.json.decode(sys.argv[1], type=Plan)))
    except (RoostError, OSError) as error:
        sys.exit(str(error))
