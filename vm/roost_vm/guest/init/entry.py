"""The steps by which a forked child leaves init's rights and surroundings for the user's."""

import contextlib
import fcntl
import os
import resource
import stat
import termios
from collections.abc import Sequence

from roost_vm import linux
from roost_vm.guest.init import ids, limits, namespaces, system
from roost_vm.image import layout

OPEN_FILES = 8192
MAX_GROUP_FILE_BYTES = 1024 * 1024


def enter(first: int, descriptors: Sequence[int], cwd: str | None, *, tty: bool = False, as_root: bool = False) -> None:
    """Join the process whose pidfd is `first`. The caller was forked into its PID namespace."""
    _take_descriptors(descriptors, tty)
    limits.join(limits.PROGRAMS)
    linux.enter(first, linux.NEW_USERS | namespaces.INNER)
    _become_root() if as_root else _become_user()
    home = layout.HOME
    os.chdir(os.path.join(home, cwd) if cwd else home if os.access(home, os.X_OK) else "/")


def _take_descriptors(descriptors: Sequence[int], tty: bool) -> None:
    """Every other descriptor of init's closes on exec."""
    os.setsid()
    copies = [os.dup(each) for each in descriptors]
    for number, descriptor in enumerate(copies):
        os.dup2(descriptor, number)
        if stat.S_ISFIFO(os.fstat(number).st_mode):  # or the program could not open /dev/stdout
            os.fchown(number, ids.THEIR_USER, ids.THEIR_USER)
    if tty:
        os.fchown(0, ids.THEIR_USER, ids.THEIR_TTY_GROUP)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, system.MAX_OPEN_FILES))


def _become_root() -> None:
    os.setresgid(0, 0, 0)
    os.setgroups([])
    os.setresuid(0, 0, 0)


def _become_user() -> None:
    os.setresgid(layout.USER_ID, layout.USER_ID, layout.USER_ID)
    os.setresuid(0, 0, 0)  # Only leaving the namespace's root drops the capabilities that came with entering it.
    os.setgroups(_groups())
    os.setresuid(layout.USER_ID, layout.USER_ID, layout.USER_ID)


def _groups() -> list[int]:
    """Read by hand: the C library would load modules from the user's disk into this copy of init."""
    with contextlib.suppress(OSError), open(os.open("/etc/group", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        rows = [line.split(b":") for line in (file.read(MAX_GROUP_FILE_BYTES) or b"").splitlines()]
        ours = [row[2] for row in rows if len(row) == 4 and layout.USER_NAME.encode() in row[3].split(b",")]
        return [int(each) for each in ours if each.isdigit() and int(each) < ids.COUNT]
    return []
