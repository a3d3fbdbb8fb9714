"""Init's own surroundings: its mounts, its network, the kernel's settings, and the clock."""

import fcntl
import os
import resource
import signal
import socket
import struct
import time

from roost_vm import linux
from roost_vm.guest.init import ids
from roost_vm.image import layout

MAX_OPEN_FILES = 1_048_576
SETTINGS = {
    "kernel/kexec_load_disabled": "1",
    "kernel/sysrq": "0",
    "fs/inotify/max_user_watches": "524288",
    "vm/max_map_count": "1048576",
}
ADD_ENTROPY = 0x40085203
RESEED = 0x5207
SET_INTERFACE_FLAGS = 0x8914
UP_AND_RUNNING = 0x41


def prepare() -> None:
    os.umask(0o022)
    linux.forbid_dumps()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 gets only the signals that it handles.
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES, MAX_OPEN_FILES))
    for kind in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NPROC):
        # The user's root could not raise these for a container. Their cgroup bounds both.
        resource.setrlimit(kind, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    _mount_all()
    for name, value in SETTINGS.items():
        linux.write(f"/proc/sys/{name}", value)
    socket.sethostname(layout.HOSTNAME)


def join_network(namespace: int) -> None:
    """Init dials and listens only for the user, so it lives in their network. The link does not pass through that.

    Call this before init has threads, which would stay behind.
    """
    linux.enter(namespace, linux.NEW_NETWORK)
    linux.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        fcntl.ioctl(probe, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))


def _mount_all() -> None:
    inert = linux.NO_SUID | linux.NO_DEVICES | linux.NO_EXEC
    linux.mount("/", layout.SYSTEM, flags=linux.BIND)
    linux.mount(layout.SKILLS_DISK, layout.SKILLS, "ext4", linux.READ_ONLY | linux.NO_SUID | linux.NO_DEVICES)
    linux.mount("proc", "/proc", "proc", inert)
    linux.mount("sysfs", "/sys", "sysfs", inert)
    linux.mount("cgroup", "/sys/fs/cgroup", "cgroup2", inert, "nsdelegate,favordynmods")
    for folder in ("/run", "/tmp"):
        linux.mount("tmpfs", folder, "tmpfs", linux.NO_SUID | linux.NO_DEVICES, "mode=755,size=32m")
    os.mkdir(layout.RUNTIME)
    os.mkdir("/dev/pts")
    linux.mount("devpts", "/dev/pts", "devpts", linux.NO_SUID, f"gid={ids.THEIR_TTY_GROUP},mode=620,ptmxmode=666")


def set_clock_and_reseed(now: float, entropy: bytes) -> None:
    """A restored guest has the time, and the random state, of its snapshot."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    entropy = entropy[:512]
    with open("/dev/urandom", "wb", buffering=0) as pool:
        fcntl.ioctl(pool, ADD_ENTROPY, struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy)
        fcntl.ioctl(pool, RESEED)
