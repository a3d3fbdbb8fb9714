"""The system calls for mounts and namespaces that Python lacks."""

import ctypes
import os
import signal
import struct

READ_ONLY = 1
NO_SUID = 2
NO_DEVICES = 4
NO_EXEC = 8
REMOUNT = 32
NO_ACCESS_TIMES = 1024
BIND = 4096
RECURSIVE = 16384
PRIVATE = 1 << 18

NEW_MOUNTS = 0x00020000
NEW_CGROUP = 0x02000000
NEW_HOSTNAME = 0x04000000
NEW_IPC = 0x08000000
NEW_USERS = 0x10000000
NEW_PIDS = 0x20000000
NEW_NETWORK = 0x40000000

SET_DEATH_SIGNAL = 1
SET_DUMPABLE = 4
SET_SECCOMP = 22
DROP_CAPABILITY = 24
SET_SECURE_BITS = 28

_CURRENT_FOLDER = -100
_EMPTY_PATH = 0x1000
_WHOLE_TREE = 0x8000
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_libc, name)(*(os.fsencode(each) if isinstance(each, str) else each for each in arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def mount(source: str, target: str, kind: str | None = None, flags: int = 0, options: str | None = None) -> None:
    _call("mount", source, target, kind, ctypes.c_ulong(flags), options)


def detach(target: str) -> None:
    _call("umount2", target, 2)


def copy_mounts(path: str) -> int:
    """Return a descriptor for a copy of the mounts at and below `path`, attached nowhere."""
    return _call("open_tree", _CURRENT_FOLDER, path, 1 | os.O_CLOEXEC | _WHOLE_TREE)


def shift_owners(tree: int, user_namespace: int) -> None:
    """Make the top mount of an unattached `tree` show its files' owners as ids of that namespace."""
    attributes = struct.pack("=4Q", 0x00100000, 0, 0, user_namespace)
    _call("mount_setattr", tree, "", _EMPTY_PATH, attributes, ctypes.c_size_t(len(attributes)))


def make_read_only(tree: int) -> None:
    attributes = struct.pack("=4Q", READ_ONLY | NO_SUID | NO_DEVICES, 0, 0, 0)
    _call("mount_setattr", tree, "", _EMPTY_PATH | _WHOLE_TREE, attributes, ctypes.c_size_t(len(attributes)))


def attach(tree: int, target: str) -> None:
    from_descriptor, follow_links = 0x04, 0x10
    _call("move_mount", tree, "", _CURRENT_FOLDER, target, from_descriptor | follow_links)


def pivot_root(new_root: str, put_old: str) -> None:
    _call("pivot_root", new_root, put_old)


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def enter(descriptor: int, namespaces: int) -> None:
    _call("setns", descriptor, namespaces)


def prctl(option: int, value: int, data: bytes | None = None) -> None:
    _call("prctl", option, ctypes.c_ulong(value), data, None, None)


def forbid_dumps() -> None:
    prctl(SET_DUMPABLE, 0)


def die_with_parent() -> None:
    """A later change of user undoes this."""
    prctl(SET_DEATH_SIGNAL, signal.SIGKILL)


def reboot() -> None:
    _call("reboot", 0x01234567)


def write(path: str, text: str) -> None:
    """Write a kernel setting in one call."""
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def read_counts(path: str) -> dict[str, int]:
    """Read a file of "name number" lines, such as /proc/meminfo or cpu.stat."""
    with open(path) as file:
        return {name.rstrip(":"): int(number) for name, number, *_ in map(str.split, file)}
