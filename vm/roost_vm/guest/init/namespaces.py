"""The namespaces that the user's programs live in, and the first process there, which keeps them in being."""

import os
import signal
import socket

from roost_vm import linux
from roost_vm.guest.init import forks, ids, limits
from roost_vm.image import layout

INNER = linux.NEW_MOUNTS | linux.NEW_HOSTNAME | linux.NEW_IPC | linux.NEW_CGROUP
"""Those that each first process makes anew, beside its PID namespace."""
SYSTEMD = "/lib/systemd/systemd"
MASKED_UNITS = ("sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-modules-load.service")
"""They need the kernel's own root."""


def new_users_and_network() -> tuple[int, int]:
    """Return descriptors for a user namespace with shifted ids, and for a network namespace that its root owns.

    Only a process can make them, so a child does, and then ends.
    """
    held, release = os.pipe()
    made, tell = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(release)
            linux.unshare(linux.NEW_USERS | linux.NEW_NETWORK)
            os.close(tell)
            os.read(held, 1)
        finally:
            os._exit(0)
    try:
        os.close(tell)
        os.read(made, 1)
        for table in ("uid_map", "gid_map"):
            linux.write(f"/proc/{pid}/{table}", f"0 {ids.SHIFT} {ids.COUNT}")
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY), os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    finally:
        for descriptor in (held, release, made):
            os.close(descriptor)


def start_first_process(root: str, users: int, systemd: bool) -> int:
    """Start PID 1 of new namespaces rooted at `root`, and return its pid as init sees it."""
    limits.renew_space()
    reading, writing = os.pipe()

    def steps() -> None:
        _leave_init(root, users)
        if pid := os.fork():  # A new PID namespace takes in only children.
            os.write(writing, str(pid).encode())
        else:
            _become_first(root, systemd)

    try:
        forked = forks.fork(steps, lambda: os.close(writing), wait=True)
        if forked.error:
            raise forked.error
        os.waitpid(forked.pid, 0)  # Its child is init's from here on.
        return int(os.read(reading, 32))
    finally:
        os.close(reading)


def _leave_init(root: str, users: int) -> None:
    os.setsid()
    null = os.open("/dev/null", os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null, descriptor)
    limits.join(limits.SPACE)
    linux.unshare(linux.NEW_MOUNTS)
    tree = linux.copy_mounts(root)
    linux.shift_owners(tree, users)
    linux.attach(tree, root)
    linux.enter(users, linux.NEW_USERS)
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    # Copied into a namespace with less privilege, the mounts are locked: none can be removed or made writable.
    linux.unshare(INNER | linux.NEW_PIDS)


def _become_first(root: str, systemd: bool) -> None:
    inert = linux.NO_SUID | linux.NO_DEVICES | linux.NO_EXEC
    linux.mount(root, root, flags=linux.BIND | linux.RECURSIVE)
    os.chdir(root)
    linux.pivot_root(".", ".")
    linux.mount("proc", "/proc", "proc", inert)  # allowed only while init's /proc is still in this namespace
    linux.mount("cgroup", "/sys/fs/cgroup", "cgroup2", inert)
    linux.detach(".")
    os.chdir("/")
    socket.sethostname(layout.HOSTNAME)
    forks.restore_signals()
    if systemd and os.access(SYSTEMD, os.X_OK):
        os.execve(SYSTEMD, [SYSTEMD, *(f"systemd.mask={unit}" for unit in MASKED_UNITS)], {"container": "roost"})
    limits.join(limits.FIRST_AS_SEEN_INSIDE)
    # With SIGCHLD ignored the kernel reaps orphans itself, so all that is left to do is to stay.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.execve(f"{layout.SYSTEM}/usr/bin/busybox", ["sleep", "inf"], {})
