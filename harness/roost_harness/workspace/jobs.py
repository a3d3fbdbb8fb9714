"""Shell commands that run on their own, and keep their result for whoever asks next."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from roost_harness.workspace.output import Output
from roost_vm.errors import LimitError, NotFoundError, RoostError
from roost_vm.link.messages.agent_workspace import JobState, KillJobs, StartJob, WatchJob
from roost_vm.login import as_in_a_terminal
from roost_vm.programs import EVENTS_VARIABLE, memory_kills, read_stat
from roost_vm.tasks import Tasks, first_of

MAX_RUNNING_JOBS = 64
KEPT_RESULTS = 200
"""Of finished jobs, counted apart for those in the background, whose results are collected later."""
KILL_GRACE_SECONDS = 2
READ_BYTES = 1 << 20
"""No less than a pipe can hold, so that one read empties it."""
PAUSE_LOOK_SECONDS = 1
OUT_OF_MEMORY = b"\n[A program was killed while this ran, because the machine was out of memory. Use less at once.]\n"
UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}


class Job:
    def __init__(self, request: StartJob) -> None:
        self.request = request
        self.ending: Literal["exited", "timeout", "killed"] | None = None
        self.leader: int | None = None
        """The pid of its shell, which leads its session."""
        self.printed_at = time.monotonic()
        self.ended_at = float("inf")
        self._kills = _memory_kills()
        self._exit_status: int | None = None
        self._output = Output()
        self._changed = asyncio.Event()
        self._doomed = asyncio.Event()

    async def run(self, directory: Path, environment: Mapping[str, str]) -> None:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        asyncio.get_running_loop().add_reader(reader, self._read, reader)
        try:
            process = await asyncio.create_subprocess_exec(
                *as_in_a_terminal(["bash", "-c", self.request.command], keep=[*UNATTENDED, *self.request.environment]),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                cwd=directory,
                env=environment,
                start_new_session=True,
            )
            self.leader = process.pid
            ending = await self._supervise(process)
            self._exit_status = process.returncode
            self._read(reader)
        except (OSError, ValueError) as error:
            self._output.add(f"bash could not be started: {error}".encode())
            ending, self._exit_status = "exited", 127
        finally:
            # Held until now so that `_read` cannot see the pipe's end, and close it, before the last read above.
            os.close(writer)
        self._note_memory_kills()
        self._output.add(b"")
        self.ending, self.ended_at = ending, time.monotonic()
        self._announce()

    @property
    def paused(self) -> bool:
        shell = read_stat(self.leader) if self.leader and not self.ending else None
        return shell is not None and shell.state == "T"

    def _note_memory_kills(self) -> None:
        """The victim may be any of the job's programs, so its exit status need not show it."""
        if not self.ending and (kills := _memory_kills()) > self._kills:
            self._kills = kills
            self._output.add(OUT_OF_MEMORY)

    async def _supervise(self, process: asyncio.subprocess.Process) -> Literal["exited", "timeout", "killed"]:
        async with Tasks() as tasks:
            exited, doomed = tasks.spawn(process.wait()), tasks.spawn(self._doomed.wait())
            try:
                await asyncio.wait(
                    (exited, doomed), timeout=self.request.timeout_seconds, return_when="FIRST_COMPLETED"
                )
                if exited.done():
                    return "exited"
                _signal_session(process.pid, signal.SIGTERM)
                await asyncio.wait((exited,), timeout=KILL_GRACE_SECONDS)
            except asyncio.CancelledError:
                _signal_session(process.pid, signal.SIGKILL)
                raise
            _signal_session(process.pid, signal.SIGKILL)
            await asyncio.wait((exited,), timeout=KILL_GRACE_SECONDS)
            return "killed" if doomed.done() else "timeout"

    def _read(self, pipe: int) -> None:
        try:
            data = os.read(pipe, READ_BYTES)
        except BlockingIOError:
            return
        if not data:
            asyncio.get_running_loop().remove_reader(pipe)
            os.close(pipe)
            return
        self.printed_at = time.monotonic()
        if not self.ending:
            # After the end, whatever was left running with `&` is still read, or its next write would kill it.
            self._output.add(data)
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    async def watch(self, offset: int, seconds: float) -> JobState:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await first_of(self._until(lambda: self.ending or self._output.length > offset), self._until_paused())
        self._note_memory_kills()
        return JobState(self._output.since(offset), self._output.length, self.ending, self._exit_status, self.paused)

    async def _until_paused(self) -> None:
        await asyncio.sleep(PAUSE_LOOK_SECONDS)
        while not self.paused:
            await asyncio.sleep(PAUSE_LOOK_SECONDS)

    async def kill(self) -> None:
        self._doomed.set()
        await self._until(lambda: self.ending)


class Jobs:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._jobs: dict[tuple[str, str], Job] = {}
        self.started = asyncio.Event()
        """Set by each new job."""

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs.values())

    def start(self, request: StartJob, directory: Path, environment: Mapping[str, str]) -> None:
        key = (request.owner, request.job_id)
        if key in self._jobs:
            return
        if sum(not job.ending for job in self._jobs.values()) >= MAX_RUNNING_JOBS:
            raise LimitError(f"{MAX_RUNNING_JOBS} jobs are running, which is the limit. Kill one first.")
        if not directory.is_dir():
            raise RoostError(f"The conversation's folder {directory} does not exist. Write a file there to make it.")
        finished = [k for k, job in self._jobs.items() if job.ending and job.request.background == request.background]
        for old in finished[:-KEPT_RESULTS]:
            del self._jobs[old]
        job = self._jobs[key] = Job(request)
        self.started.set()
        self._tasks.spawn(job.run(directory, {**environment, **UNATTENDED, **request.environment}))

    async def watch(self, request: WatchJob) -> JobState:
        if not (job := self._jobs.get((request.owner, request.job_id))):
            raise NotFoundError(f"There is no job {request.job_id}. Jobs do not outlive a restart of the machine.")
        return await job.watch(request.offset, request.wait_seconds)

    async def kill(self, request: KillJobs) -> None:
        def meant(job: StartJob) -> bool:
            chosen = job.job_id == request.job_id if request.job_id else request.background_too or not job.background
            return chosen and job.owner == request.owner

        await asyncio.gather(*(job.kill() for job in self._jobs.values() if meant(job.request)))


def _memory_kills() -> int:
    return memory_kills(os.environ.get(EVENTS_VARIABLE))


def _signal_session(leader: int, number: signal.Signals) -> None:
    """Reaches more than the process group, which programs such as `timeout` leave."""
    for name in os.listdir("/proc"):
        with contextlib.suppress(ValueError, ProcessLookupError, PermissionError):
            if os.getsid(int(name)) == leader:
                os.kill(int(name), number)
