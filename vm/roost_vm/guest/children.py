"""Child processes: waiting for them and, as PID 1, reaping orphans."""

import asyncio
import contextlib
import os
import signal


class Process:
    """A child that leads its own session and process group."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.status: int | None = None
        """As a shell reports it: the exit code, or 128 plus the signal."""
        self._ended = asyncio.Event()

    async def wait(self) -> int:
        await self._ended.wait()
        assert self.status is not None
        return self.status

    def signal(self, number: int, *, group: bool = True) -> None:
        """Signal the group or only its leader, unless that has ended and the id may be another's."""
        if self.status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(-self.pid if group else self.pid, number)

    def ended(self, wait_status: int) -> None:
        code = os.waitstatus_to_exitcode(wait_status)
        self.status = code if code >= 0 else 128 - code
        self._ended.set()


class Children:
    """The only caller of `waitpid` in a guest, which is why guest code does not use asyncio's subprocesses."""

    def __init__(self) -> None:
        self._running: dict[int, Process] = {}

    def watch(self, pid: int) -> Process:
        """Take charge of a child. Call this before the next `await` after it was forked."""
        process = self._running[pid] = Process(pid)
        loop = asyncio.get_running_loop()
        descriptor = os.pidfd_open(pid)

        def exited() -> None:
            loop.remove_reader(descriptor)
            os.close(descriptor)
            if process.status is None:
                self._running.pop(pid).ended(os.waitpid(pid, 0)[1])

        loop.add_reader(descriptor, exited)
        return process

    def signal_all(self, number: int) -> None:
        for process in self._running.values():
            process.signal(number)

    async def all_ended(self) -> None:
        for process in list(self._running.values()):
            await process.wait()

    def reap_orphans(self) -> None:
        """From now on, also collect children that were never watched. For PID 1."""
        loop = asyncio.get_running_loop()
        # uvloop keeps SIGCHLD out of `add_signal_handler`.
        signal.signal(signal.SIGCHLD, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(self._reap))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if process := self._running.pop(child[0], None):
                    process.ended(child[1])
