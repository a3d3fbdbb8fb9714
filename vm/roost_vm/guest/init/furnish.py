"""The mounts that roost adds to the user's root: devices, /run, and its own read-only disks."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import PurePath

from roost_vm import linux
from roost_vm.guest.init import ids
from roost_vm.image import layout

SHARED = (layout.CODE, layout.SKILLS, layout.RUNTIME, "/dev/pts")
DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "fuse": (10, 229),
}
DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
}


def furnish(root: str) -> None:
    """Call this before init has threads, since it changes the whole process's root for a moment."""
    trees = {path: linux.copy_mounts(path) for path in SHARED}
    with _inside(root):
        _mount_memory("/dev", "755")
        _make_devices()
        _mount_memory("/dev/shm", "1777")
        _mount_memory("/run", "755")
        _mount_memory("/run/lock", "1777")
        linux.mount("sysfs", _folder("/sys"), "sysfs", linux.READ_ONLY | linux.NO_SUID | linux.NO_DEVICES)
        _folder("/proc")
        for path, tree in trees.items():
            linux.attach(tree, _folder(path))
            os.close(tree)
        with contextlib.suppress(OSError):
            if not os.path.isdir(layout.HOME):
                os.chown(_folder(layout.HOME), layout.USER_ID, layout.USER_ID)


@contextlib.contextmanager
def _inside(root: str) -> Iterator[None]:
    """The user's symbolic links then lead only to the user's files."""
    outside = os.open("/", os.O_RDONLY)
    os.chroot(root)
    os.chdir("/")
    try:
        yield
    finally:
        os.fchdir(outside)
        os.chroot(".")
        os.close(outside)


def _folder(path: str) -> str:
    """Make a folder, whatever the user has done. Anything else that has its name is renamed, never removed."""
    for each in (*map(str, reversed(PurePath(path).parents)), path):
        if not os.path.isdir(each):
            if os.path.lexists(each):
                os.rename(each, f"{each}.moved-{os.urandom(3).hex()}")
            os.mkdir(each)
    return path


def _mount_memory(path: str, mode: str) -> None:
    options = f"mode={mode},uid={ids.THEIR_ROOT},gid={ids.THEIR_ROOT}"
    linux.mount("tmpfs", _folder(path), "tmpfs", linux.NO_SUID, options)


def _make_devices() -> None:
    for name, number in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*number))
        os.chmod(f"/dev/{name}", 0o666)
    for name, target in DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    for name in (*DEVICES, *DEVICE_LINKS):
        os.lchown(f"/dev/{name}", ids.THEIR_ROOT, ids.THEIR_ROOT)
