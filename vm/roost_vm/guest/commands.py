"""Commands without a terminal: one-off ones with their input and output, and roost's own daemons."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable, Coroutine

from roost_vm.descriptors import read_some, write_all
from roost_vm.errors import RoostError
from roost_vm.guest.children import Process
from roost_vm.guest.guest import Guest
from roost_vm.guest.space import HANGUP_SECONDS
from roost_vm.link import Stream
from roost_vm.link.messages.core import CLOSE_OUTPUT, Channel, Daemon, Exec
from roost_vm.programs import EVENTS_VARIABLE, memory_kills
from roost_vm.tasks import Tasks, first_of, within

log = logging.getLogger(__name__)

RESTART_SECONDS = (0.1, 0.5, 2, 10)
"""How long a daemon waits after its first, second, ... quick death in a row."""
STEADY_SECONDS = 30
OUT_OF_MEMORY = b"roost: a program was killed while this ran, because the machine was out of memory.\n"


def install(guest: Guest) -> None:
    commands = Commands(guest)
    guest.services.stream(Exec, commands.run)
    guest.services.call(Daemon, commands.keep_running)


class Commands:
    def __init__(self, guest: Guest) -> None:
        self._space = guest.space
        self._tasks = guest.tasks
        self._daemons: set[str] = set()

    async def run(self, request: Exec, stream: Stream) -> None:
        argv = [*self._space.python, "-m", request.module, *request.argv] if request.module else request.argv
        if not argv:
            raise RoostError("There is no command to run.")
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as theirs:
                input_end = ours.enter_context(contextlib.ExitStack())
                their_in, stdin = _pipe(theirs, input_end)
                output_end = ours.enter_context(contextlib.ExitStack())
                stdout, their_out = _pipe(output_end, theirs)
                stderr, their_err = _pipe(ours, theirs)
                for descriptor in (stdin, stdout, stderr):
                    os.set_blocking(descriptor, False)
                process = self._space.spawn(
                    argv, stdin=their_in, stdout=their_out, stderr=their_err, cwd=request.cwd, env=request.env
                )
            events = self._space.environment.get(EVENTS_VARIABLE)
            unread = asyncio.Event()

            async def forward_output() -> None:
                with output_end:
                    await _forward(stream, stdout, Channel.STDOUT, unread)

            try:
                async with Tasks() as tasks:
                    tasks.spawn(_feed(stream, process, stdin, input_end, unread))
                    await first_of(_report(stream, process, forward_output, stderr, events), stream.closed())
            finally:
                if process.status is None:
                    self._tasks.spawn(hang_up(process, group=not request.spare_children))

    async def keep_running(self, request: Daemon) -> None:
        if request.module not in self._daemons:
            self._daemons.add(request.module)
            self._tasks.spawn(self._supervise(request))

    async def _supervise(self, request: Daemon) -> None:
        loop = asyncio.get_running_loop()
        deaths = 0
        while True:
            started = loop.time()
            try:
                process = self._space.spawn([*self._space.python, "-m", request.module, *request.args], stderr=2)
                log.warning("%s ended with status %d", request.module, await process.wait())
            except RoostError as error:
                log.warning("%s did not start: %s", request.module, error)
            if loop.time() - started > STEADY_SECONDS:
                deaths = 0
            await asyncio.sleep(RESTART_SECONDS[min(deaths, len(RESTART_SECONDS) - 1)])
            deaths += 1


async def hang_up(process: Process, *, group: bool = True) -> None:
    """End a process and its group the way a dropped line does, and by force if that is ignored."""
    process.signal(signal.SIGHUP, group=group)
    with contextlib.suppress(TimeoutError):
        await within(process.wait(), HANGUP_SECONDS)
    process.signal(signal.SIGKILL, group=group)


def _pipe(read_owner: contextlib.ExitStack, write_owner: contextlib.ExitStack) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    read_owner.callback(os.close, read_end)
    write_owner.callback(os.close, write_end)
    return read_end, write_end


async def _feed(
    stream: Stream, process: Process, stdin: int, input_end: contextlib.ExitStack, unread: asyncio.Event
) -> None:
    accepting = True
    with input_end, contextlib.suppress(RoostError):
        while record := await stream.receive_record():
            if record == Channel.SIGNAL.record(bytes([CLOSE_OUTPUT])):
                unread.set()
            elif record[0] == Channel.SIGNAL:
                process.signal(record[1])
            elif accepting:
                try:
                    await write_all(stdin, record[1:])
                    accepting = len(record) > 1
                except BrokenPipeError:
                    accepting = False
                if not accepting:
                    input_end.close()


async def _forward(stream: Stream, descriptor: int, channel: Channel, unread: asyncio.Event) -> None:
    with contextlib.suppress(RoostError):
        while (data := await read_some(descriptor)) and not unread.is_set():
            await stream.send_record(channel.record(data))


async def _report(
    stream: Stream,
    process: Process,
    forward_output: Callable[[], Coroutine[None, None, None]],
    stderr: int,
    events: str | None,
) -> None:
    kills = memory_kills(events)
    async with asyncio.TaskGroup() as group:
        group.create_task(forward_output())
        group.create_task(_forward(stream, stderr, Channel.STDERR, asyncio.Event()))
    if (status := await process.wait()) and memory_kills(events) > kills:
        await stream.send_record(Channel.STDERR.record(OUT_OF_MEMORY))
    await stream.send_record(Channel.EXIT.record(bytes([status])))
