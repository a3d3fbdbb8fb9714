"""Init's end of the warm Python, which starts roost's own modules for the user with their imports done."""

import contextlib
import os
import select
import signal
import socket
from collections.abc import Mapping, Sequence

import msgspec

from roost_vm.descriptors import ready
from roost_vm.errors import RoostError
from roost_vm.guest.children import Children, Process
from roost_vm.guest.init import forks, limits

MODULES = ("roost_harness.daemon", "roost_harness.memory", "roost_vm.guest.files.helper")
"""Those that it runs. They read nothing of their surroundings while they are imported."""
MAX_ORDER_BYTES = 128 * 1024
TITLE_ROOM = " " * 256


class Order(msgspec.Struct):
    """It comes with four descriptors: the first process's pidfd, and the standard three. The answer is a pid, or 0."""

    module: str
    arguments: Sequence[str]
    cwd: str | None
    environment: Mapping[str, str]


class WarmPython:
    """Until it is started, and once it has ended, `spawn` declines and the caller starts a Python in the usual way."""

    def __init__(self, python: Sequence[str], children: Children) -> None:
        self._python = [*python, "-m"]
        self._children = children
        self._line: socket.socket | None = None
        self._process: Process | None = None

    async def start(self) -> None:
        """Return when it has loaded everything."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)

        def steps() -> None:
            os.setsid()
            os.dup2(theirs.fileno(), 0)
            limits.join(limits.WARM)
            forks.restore_signals()
            os.execve(self._python[0], [*self._python, f"{__name__}_python", TITLE_ROOM], {"LANG": "C.UTF-8"})

        with theirs:
            self._line, self._process = ours, self._children.watch(forks.fork(steps, wait=True).pid)
        await ready(ours.fileno())
        if not ours.recv(1):
            raise RoostError("The warm Python ended while it was loading.")

    def spawn(
        self, argv: Sequence[str], first: int, descriptors: Sequence[int], cwd: str | None, env: Mapping[str, str]
    ) -> Process | None:
        if self._line is None or list(argv[: len(self._python)]) != self._python:
            return None
        module, *arguments = argv[len(self._python) :] or [""]
        if module not in MODULES:
            return None
        if len(order := msgspec.json.encode(Order(module, arguments, cwd, env))) > MAX_ORDER_BYTES:
            return None
        answer = b""
        with contextlib.suppress(OSError):  # The kernel may have killed it for memory.
            socket.send_fds(self._line, [order], [first, *descriptors])
            answered = select.poll()
            answered.register(self._line, select.POLLIN)
            if not answered.poll(2 * forks.PATIENCE_SECONDS * 1000):
                self.close()
                raise RoostError(f"Cannot start {module}: the machine is too busy. Try again.")
            answer = self._line.recv(32)
        if not answer:
            self.close()
        return self._children.watch(pid) if (pid := int(answer or 0)) else None

    def close(self) -> None:
        if self._line and self._process:
            self._process.signal(signal.SIGKILL)
            self._line.close()
        self._line = None
