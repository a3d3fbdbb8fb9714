"""The user's space in a VM: their disk as the root, in namespaces from which init cannot be reached."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost_vm import linux
from roost_vm.errors import NotFoundError, RoostError
from roost_vm.guest.children import Children, Process
from roost_vm.guest.init import disk, entry, forks, limits, namespaces, system
from roost_vm.guest.init.furnish import furnish
from roost_vm.guest.init.memory import SnapshotShrinker
from roost_vm.guest.init.warm import WarmPython
from roost_vm.guest.space import HANGUP_SECONDS
from roost_vm.image import layout
from roost_vm.image.architecture import architecture_named

log = logging.getLogger(__name__)

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PATH = f"{layout.HOME}/.local/bin:{SYSTEM_PATH}"
SYSTEMD_STOP_SECONDS = 8
KILL_SECONDS = 5


class SealedSpace:
    """A `UserSpace`. If the disk is unusable, `spawn` says so, and everything else goes on working."""

    def __init__(self, children: Children) -> None:
        self.home = layout.HOME
        self.shell = "/bin/bash"
        names = {"USER": layout.USER_NAME, "LOGNAME": layout.USER_NAME}
        self.environment = {"HOME": self.home, "SHELL": self.shell, "PATH": PATH, "LANG": "C.UTF-8"} | names
        self.python: Sequence[str] = architecture_named().python(layout.SYSTEM)
        self.root = Path(disk.MOUNT_POINT)
        self.warm_python = WarmPython(self.python, children)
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
        if not (tty or as_root) and (process := self.warm_python.spawn(argv, first, descriptors, cwd, environment)):
            return process

        def steps() -> None:
            entry.enter(first, descriptors, cwd, tty=tty, as_root=as_root)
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
        self.warm_python.close()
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
