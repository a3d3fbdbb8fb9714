"""Where the user's programs run, and its plain form: as children of this process, with its own rights."""

import contextlib
import fcntl
import os
import resource
import signal
import subprocess
import sys
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from roost_vm.errors import NotFoundError, RoostError
from roost_vm.guest.children import Children, Process
from roost_vm.tasks import within

HANGUP_SECONDS = 2


class UserSpace(Protocol):
    home: str
    shell: str
    environment: dict[str, str]
    """What every program is started with. Changes reach programs started later."""
    python: Sequence[str]
    """The start of an argv that runs roost's own Python there, with roost importable."""
    root: Path
    """The user's root as this process sees it. Links below it are the user's: do not follow them."""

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
    ) -> Process:
        """Start a program as the user, in a session of its own, or raise `RoostError`.

        Descriptors stay the caller's to close; None is /dev/null. `cwd` is relative to the home folder and `env` adds
        to `environment`. With `tty`, `stdin` becomes the controlling terminal.
        """

    def greet(self, time: float, entropy: bytes) -> None:
        """Set the clock and reseed the kernel, where the machine has its own."""

    def cpu_seconds(self) -> float: ...

    async def sync(self, before_snapshot: bool) -> None: ...

    async def shut_down(self) -> None:
        """End the user's processes and leave their files clean."""


class PlainSpace:
    """For `sandbox`, where this process is PID 1 of a namespace, and for dial-out, where it is an ordinary program."""

    def __init__(self, children: Children, home: str, environment: dict[str, str]) -> None:
        self.home = home
        self.shell = next(
            shell for shell in (environment.get("SHELL", ""), "/bin/bash", "/bin/sh") if os.access(shell, os.X_OK)
        )
        self.environment = {"LANG": "C.UTF-8", "PATH": os.defpath} | environment | {"HOME": home, "SHELL": self.shell}
        self.python: Sequence[str] = (sys.executable, "-P")
        self.root = Path("/")
        self._children = children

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
    ) -> Process:
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                stdout=subprocess.DEVNULL if stdout is None else stdout,
                stderr=subprocess.DEVNULL if stderr is None else stderr,
                cwd=os.path.join(self.home, cwd or "."),
                env=self.environment | dict(env or {}),
                start_new_session=True,
                preexec_fn=lambda: self._prepare_child(tty),
            )
        except FileNotFoundError as error:
            raise NotFoundError(f"{error.filename}: no such command or folder in the machine.") from None
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise RoostError(f"Cannot start {argv[0]}: {error}") from None
        child.returncode = 0  # `Children` waits for it; this keeps Popen from doing so too.
        return self._children.watch(child.pid)

    def _prepare_child(self, tty: bool) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):  # `nohup` and `&` leave these ignored
            signal.signal(number, signal.SIG_DFL)
        if tty:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def greet(self, time: float, entropy: bytes) -> None:
        """The clock and the kernel are the host's."""

    def cpu_seconds(self) -> float:
        if os.getpid() != 1:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                own_and_reaped = stat.read_bytes().rpartition(b")")[2].split()[11:15]
                ticks += sum(map(int, own_and_reaped[2:] if stat.parent.name == "1" else own_and_reaped))
        return ticks / os.sysconf("SC_CLK_TCK")

    async def sync(self, before_snapshot: bool) -> None:
        """Written files are already in the host's kernel, which outlives this process."""

    async def shut_down(self) -> None:
        self._children.signal_all(signal.SIGHUP)
        with contextlib.suppress(TimeoutError):
            await within(self._children.all_ended(), HANGUP_SECONDS)
        self._children.signal_all(signal.SIGKILL)
