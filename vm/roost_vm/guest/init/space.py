"""The user's space in a VM: their disk as the root, in namespaces from which init cannot be reached."""

import asyncio
import contextlib
import fcntl
import logging
import os
import resource
import signal
import stat
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost_vm import linux
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.guest.children import Children, Process
from roost_vm.guest.init import disk, forks, ids, limits, namespaces, system
from roost_vm.guest.init.furnish import furnish
from roost_vm.guest.init.memory import SnapshotShrinker
from roost_vm.guest.space import HANGUP_SECONDS
from roost_vm.image import layout
from roost_vm.image.architecture import architecture_named

log = logging.getLogger(__name__)

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PATH = f"{layout.HOME}/.local/bin:{SYSTEM_PATH}"
OPEN_FILES = 8192
SYSTEMD_STOP_SECONDS = 8
KILL_SECONDS = 5
MAX_GROUP_FILE_BYTES = 1024 * 1024


class SealedSpace:
    """A `UserSpace`. If the disk is unusable, `spawn` says so, and everything else goes on working."""

    def __init__(self, children: Children) -> None:
        self.home = layout.HOME
        self.shell = "/bin/bash"
        names = {"USER": layout.USER_NAME, "LOGNAME": layout.USER_NAME}
        self.environment = {"HOME": self.home, "SHELL": self.shell, "PATH": PATH, "LANG": "C.UTF-8"} | names
        self.python: Sequence[str] = architecture_named().python(layout.SYSTEM)
        self.root = Path(disk.MOUNT_POINT)
        self._children = children
        self._own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        self._null = os.open("/dev/null", os.O_RDWR)
        self._users, network = namespaces.new_users_and_network()
        system.join_network(network)
        os.close(network)
        self._first: Process | None = None
        self._first_descriptor = -1
        self._systemd = False
        self._damage: OSError | None = None
        limits.create()
        self._shrinker = SnapshotShrinker()

    def start(self) -> None:
        """Mount the user's disk, and start their first process. Nothing before this call needs that disk."""
        try:
            disk.mount()
            furnish(disk.MOUNT_POINT)
        except OSError as error:
            self._damage = error
        try:
            self._enterable()
        except RoostError as error:
            log.error("%s", error)

    def _enterable(self) -> int:
        """A pidfd of the first process. If the user has ended that, and with it everything else, start afresh."""
        if self._damage:
            raise RoostError(
                f"The machine's disk cannot be used ({self._damage.strerror}). "
                "Roll it back to a checkpoint, or run `roost reset`."
            )
        if self._first is None or self._first.status is not None:
            self._systemd = os.path.lexists(disk.MOUNT_POINT + layout.SYSTEMD_MARKER)
            try:
                pid = namespaces.start_first_process(disk.MOUNT_POINT, self._users, self._systemd)
            except OSError as error:
                raise RoostError(f"Programs cannot start ({error}). Restart the machine.") from None
            if self._first:
                os.close(self._first_descriptor)
            self._first, self._first_descriptor = self._children.watch(pid), os.pidfd_open(pid)
        return self._first_descriptor

    def spawn(
        self,
        argv: Sequence[str],
        *,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        tty: bool = False,
        as_root: bool = False,
    ) -> Process:
        first = self._enterable()
        descriptors = [self._null if each is None else each for each in (stdin, stdout, stderr)]
        environment = self.environment | dict(env or {})
        become = _become_root if as_root else _become_user

        def steps() -> None:
            _take_descriptors(descriptors, tty)
            limits.join(limits.PROGRAMS)
            linux.enter(first, linux.NEW_USERS | namespaces.INNER)
            become()
            os.chdir(os.path.join(self.home, cwd) if cwd else self.home if os.access(self.home, os.X_OK) else "/")
            forks.restore_signals()
            try:
                os.execvpe(argv[0], list(argv), environment)
            except OSError as error:
                raise OSError(error.errno, error.strerror, argv[0]) from None

        try:
            linux.enter(first, linux.NEW_PIDS)  # for the next child only
            forked = forks.fork(steps, lambda: linux.enter(self._own_pids, linux.NEW_PIDS))
        except OSError as error:
            raise RoostError(f"Cannot start {argv[0]}: {error}") from None
        process = self._children.watch(forked.pid)
        if isinstance(forked.error, FileNotFoundError):
            raise NotFoundError(f"{forked.error.filename}: no such command or folder in the machine.")
        if forked.error:
            raise RoostError(f"Cannot start {argv[0]}: {forked.error}")
        return process

    def greet(self, time: float, entropy: bytes) -> None:
        system.set_clock_and_reseed(time, entropy)

    def cpu_seconds(self) -> float:
        return limits.cpu_seconds()

    async def sync(self, before_snapshot: bool) -> None:
        await asyncio.to_thread(os.sync)
        if before_snapshot:
            await asyncio.to_thread(self._shrinker.shrink)

    async def shut_down(self) -> None:
        if self._first is None:
            return
        if self._systemd:
            self._first.signal(signal.SIGRTMIN + 3)  # halt
            await limits.wait_until_empty(SYSTEMD_STOP_SECONDS)
        else:
            for pid in limits.members():
                for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGCONT):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, number)
            await limits.wait_until_empty(HANGUP_SECONDS, but_for=self._first.pid)
        limits.kill_all()
        await limits.wait_until_empty(KILL_SECONDS)
        await disk.close()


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
