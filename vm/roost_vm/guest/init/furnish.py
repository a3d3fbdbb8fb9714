"""What roost adds to the user's root: devices, /run, its own read-only disks, and links to Docker."""

import contextlib
import os
import stat
from pathlib import PurePath

from roost_vm import linux
from roost_vm.guest.init import forks, ids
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
    "net/tun": (10, 200),
}
DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
}
DOCKER_LINKS = {
    "/run/docker.sock": layout.DOCKER_SOCKET,
    "/usr/bin/docker": f"{layout.DOCKER}/bin/docker",
    "/usr/bin/docker-compose": f"{layout.DOCKER}/bin/docker-compose",
    "/usr/libexec/docker/cli-plugins/docker-buildx": f"{layout.DOCKER}/bin/docker-buildx",
    "/usr/libexec/docker/cli-plugins/docker-compose": f"{layout.DOCKER}/bin/docker-compose",
}
"""Where Docker's packages have those files, so that sudo finds them, and installing a package replaces the link."""


def furnish(root: str) -> None:
    """A child does it from inside `root`, where the user's symbolic links lead only to the user's files.

    Init's own root must never change: the kernel shares it, and runs its modprobe from there.
    """
    forked = forks.fork(lambda: _furnish(root), wait=True)
    os.waitpid(forked.pid, 0)
    if forked.error:
        raise forked.error


def _furnish(root: str) -> None:
    trees = {path: linux.copy_mounts(path) for path in SHARED}
    os.chroot(root)
    os.chdir("/")
    _mount_memory("/dev", "755")
    _make_devices()
    _mount_memory("/dev/shm", "1777")
    _mount_memory("/run", "755")
    _mount_memory("/run/lock", "1777")
    # Its files are the kernel's root's, whatever the mount says. A privileged container needs one that is writable.
    linux.mount("sysfs", _folder("/sys"), "sysfs", linux.NO_SUID | linux.NO_DEVICES)
    _folder("/proc")
    for path, tree in trees.items():
        linux.attach(tree, _folder(path))
    for path, target in DOCKER_LINKS.items():
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
    with contextlib.suppress(OSError):
        if not os.path.isdir(layout.HOME):
            os.chown(_folder(layout.HOME), layout.USER_ID, layout.USER_ID)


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
    os.mkdir("/dev/net")
    for name, number in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*number))
        os.chmod(f"/dev/{name}", 0o666)
    for name, target in DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    for name in ("net", *DEVICES, *DEVICE_LINKS):
        os.lchown(f"/dev/{name}", ids.THEIR_ROOT, ids.THEIR_ROOT)
