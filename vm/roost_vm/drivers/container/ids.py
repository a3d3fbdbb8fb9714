"""Which of the host's ids a container's files and processes have, and how the server gets at those files.

A container has 65,536 ids, and none is the host's root or the server's user.

    server      its files belong to            its processes run as
    root        FILES + id, for every machine  a range of its own, to which its mounts shift the files
    another     that user's subordinate ids    the same

A user cannot copy or delete the files of their subordinate ids. A program can that runs as their keeper, in a user
namespace where the user is root and those files belong to FILES + id. So a backup has the same owners from any server.

Usage: python -m roost_vm.drivers.container.ids keeper|root PROGRAM ARGUMENT...
"""

import contextlib
import fcntl
import itertools
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from roost_vm import linux
from roost_vm.errors import RoostError

COUNT = 65536
FILES = 0x7800_0000
"""Above what useradd, subordinate ranges, systemd's containers and sandboxes get. Machines' ranges follow it."""
RANGES = 2000
RANGES_IN_USE = "/run/roost-container-ids"
"""Byte N of this file is locked while a container has range N, whichever server started it."""
APPARMOR_PASS = Path(f"/usr/local/libexec/roost/unshare-{os.geteuid()}")
"""Where AppArmor restricts user namespaces, scripts/allow-sandboxes puts a program here whose children may make one."""
KEEP_CAPABILITIES = 4
CODE = str(Path(linux.__file__).parents[1])


class First(NamedTuple):
    """Where a range of user ids, and one of group ids, start."""

    uid: int
    gid: int


class Mapped(NamedTuple):
    inside: int
    outside: First
    size: int = COUNT


def _subordinate(table: str) -> int | None:
    names = {str(os.geteuid())}
    with contextlib.suppress(KeyError):
        names.add(pwd.getpwuid(os.geteuid()).pw_name)
    with contextlib.suppress(FileNotFoundError):
        for line in Path(table).read_text(errors="replace").splitlines():
            match line.strip().split(":"):
                case [name, first, size] if name in names and (first + size).isdecimal() and int(size or 0) >= COUNT:
                    return int(first)
    return None


def of_files() -> First:
    """The host's ids for the files of a container's root. Raises the fix if this user has none."""
    if os.geteuid() == 0:
        return First(FILES, FILES)
    uid, gid = _subordinate("/etc/subuid"), _subordinate("/etc/subgid")
    if not (uid and gid and shutil.which("newuidmap")):
        raise RoostError(
            f"Containers need the uidmap package, and {COUNT} subordinate ids for the server's user in /etc/subuid "
            "and /etc/subgid: run `make install` in roost's checkout, which sets both up."
        )
    return First(uid, gid)


def python(module: str) -> list[str]:
    """The start of an argv that runs a module which makes a user namespace."""
    run = f"import runpy, sys; sys.path.insert(0, {CODE!r}); runpy.run_module({module!r}, run_name='__main__')"
    return [*([str(APPARMOR_PASS)] if APPARMOR_PASS.exists() else []), sys.executable, "-I", "-c", run]


def as_root() -> list[str]:
    """The start of an argv that runs as a container's root, among the host's files."""
    return [*python(__name__), "root"]


def as_keeper() -> list[str]:
    """The start of an argv that may do anything to the server's files and to those of its containers."""
    return [] if os.geteuid() == 0 else [*python(__name__), "keeper"]


def is_containers(path: Path) -> bool:
    """Whether any file at or below `path` is a container's. This blocks."""
    try:
        first = of_files().uid
    except RoostError:
        return False
    search = ["find", str(path), "-uid", f"+{first - 1}", "-uid", f"-{first + COUNT}", "-print", "-quit"]
    return bool(subprocess.run(search, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def rights_over(path: Path) -> list[str]:
    """The start of an argv that may copy, measure or delete `path`. This blocks."""
    return as_keeper() if os.geteuid() != 0 and is_containers(path) else []


def claim_range() -> First:
    """For root: ids that no other container on this host has, for as long as this process lives."""
    locks = os.open(RANGES_IN_USE, os.O_RDWR | os.O_CREAT, 0o600)
    for number in range(1, RANGES + 1):
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
            return First(FILES + number * COUNT, FILES + number * COUNT)
    raise RoostError(f"A host can run {RANGES} containers at once.")


def user_namespace(ranges: Sequence[Mapped], owner: int | None = None) -> int:
    """Return a descriptor for a new one. Only a process can make one, so a child does, and then ends.

    What the kernel limits for each user, such as inotify's watches, it also counts against the namespace's `owner`.
    """
    (held, release), (made, tell) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(release)
            if owner is not None:
                linux.prctl(linux.SET_SECURE_BITS, KEEP_CAPABILITIES)
                os.setresuid(owner, owner, owner)
            linux.unshare(linux.NEW_USERS)
            os.close(tell)
            os.read(held, 1)
        except OSError as error:
            os.write(tell, str(error.strerror).encode())
        finally:
            os._exit(0)
    try:
        os.close(tell)
        if refusal := os.read(made, 256):
            raise RoostError(f"A user namespace was refused ({refusal.decode()}).")
        _write_map(pid, "uid", [(each.inside, each.outside.uid, each.size) for each in ranges])
        _write_map(pid, "gid", [(each.inside, each.outside.gid, each.size) for each in ranges])
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    finally:
        for descriptor in (held, release, made):
            os.close(descriptor)
        os.waitpid(pid, 0)


def _write_map(pid: int, kind: str, rows: list[tuple[int, int, int]]) -> None:
    if os.geteuid() == 0:
        linux.write(f"/proc/{pid}/{kind}_map", "".join("{} {} {}\n".format(*row) for row in rows))
        return
    done = subprocess.run([f"new{kind}map", *map(str, [pid, *itertools.chain(*rows)])], capture_output=True, text=True)
    if done.returncode:
        raise RoostError(done.stderr.strip())


def become_root() -> None:
    """Of the user namespace that this process has entered."""
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)


def main(role: str, *argv: str) -> None:
    server = Mapped(0, First(os.geteuid(), os.getegid()), 1)
    ranges = [server, Mapped(FILES, of_files())] if role == "keeper" else [Mapped(0, of_files())]
    linux.enter(user_namespace(ranges), linux.NEW_USERS)
    if role == "root":
        become_root()
        linux.die_with_parent()
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (RoostError, OSError) as error:
        sys.exit(str(error))
