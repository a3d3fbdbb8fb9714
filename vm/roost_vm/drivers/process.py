"""A machine's process on the host: it outlives the server, and a later server can adopt it."""

import contextlib
import os
import resource
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec

from roost_vm.descriptors import ready
from roost_vm.programs import read_stat
from roost_vm.tasks import within

RECORD_VERSION = 1
# The program starts only once its record is written. If the server dies first, the pipe closes and it never does.
GATE = ("/bin/sh", "-c", 'read -r go && exec "$@" </dev/null', "roost-gate")


class Record(msgspec.Struct, frozen=True):
    """Names one process for good: a pid is reused, but not with the same start time in the same boot."""

    pid: int
    start_ticks: int
    boot_id: str
    version: int = RECORD_VERSION

    @classmethod
    def of(cls, pid: int) -> Self | None:
        stat = read_stat(pid)
        if stat is None:
            return None
        return cls(pid, stat.start_ticks, Path("/proc/sys/kernel/random/boot_id").read_text().strip())

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(self))
        draft.replace(path)

    @property
    def running(self) -> bool:
        stat = read_stat(self.pid)
        return stat is not None and stat.state not in "ZX" and Record.of(self.pid) == self


class Process:
    """Held by a pidfd, so a signal can never reach another process that was given the same pid."""

    def __init__(self, pid: int, record: Path | None = None, child: subprocess.Popen[bytes] | None = None) -> None:
        self.pid = pid
        self._record = record
        self._child = child
        self._pidfd = os.fdopen(os.pidfd_open(pid), "rb", buffering=0)

    @classmethod
    def spawn(
        cls,
        argv: Sequence[str | Path],
        record: Path,
        *,
        output: int = subprocess.DEVNULL,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
        cgroups: Sequence[Path] = (),
        max_file_bytes: int | None = None,
    ) -> Self:
        """Start `argv` in a session of its own, with `env` as its whole environment, and write `record`.

        It starts in each of `cgroups` that the host lets it join, and can make no file over `max_file_bytes`.
        """
        child = subprocess.Popen(
            [*GATE, *argv],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env or {},
            cwd=cwd or "/",
            pass_fds=pass_fds,
            start_new_session=True,
        )
        assert child.stdin is not None
        try:
            with child.stdin as gate:
                process = cls(child.pid, record, child)
                process.remember(record)
                for cgroup in cgroups:
                    with contextlib.suppress(OSError):
                        (cgroup / "cgroup.procs").write_text(str(child.pid))
                if max_file_bytes:
                    with contextlib.suppress(OSError, ValueError):  # The server's own limit is lower.
                        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
                gate.write(b"\n")
        except BaseException:
            child.wait()
            raise
        return process

    @classmethod
    def adopt(cls, record: Path) -> Self | None:
        """Return the recorded process if it still runs; otherwise remove the record."""
        known = Record.load(record)
        if known and known.running:
            with contextlib.suppress(ProcessLookupError):
                process = cls(known.pid, record)
                if known.running:  # Again, now that the pidfd pins whichever process has this pid.
                    return process
        record.unlink(missing_ok=True)
        return None

    def remember(self, record: Path) -> None:
        """Write the record from which `adopt` finds this process."""
        self._record = record
        if known := Record.of(self.pid):
            known.save(record)

    @property
    def running(self) -> bool:
        if self._pidfd.closed:
            return False
        poll = select.poll()
        poll.register(self._pidfd, select.POLLIN)
        return not poll.poll(0)

    def signal(self, number: int) -> None:
        if not self._pidfd.closed:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd.fileno(), number)

    async def wait(self) -> int | None:
        """Wait for the end. Return the status as `subprocess` gives it, or None for an adopted process."""
        if self.running:
            with open(os.dup(self._pidfd.fileno()), "rb", buffering=0) as watched:  # Several tasks may wait.
                await ready(watched.fileno())
        return self._child.wait() if self._child else None

    async def stop(self, grace_seconds: float = 0) -> None:
        """Wait that long for it to end unaided, kill it, and remove its record."""
        if grace_seconds:
            with contextlib.suppress(TimeoutError):
                await within(self.wait(), grace_seconds)
        self.signal(signal.SIGKILL)
        await self.wait()
        if self._record and not self._pidfd.closed:
            self._record.unlink(missing_ok=True)
        self._pidfd.close()


def describe_exit(status: int | None) -> str:
    """Finish the sentence "The process ..." for what `Process.wait` returned."""
    if status is None:
        return "ended"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
