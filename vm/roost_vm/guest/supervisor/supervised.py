"""One service, from when it is started until it is stopped: its runs, and the pauses between them."""

import asyncio
import contextlib
import json
import signal
import time
from collections.abc import Callable

from msgspec.structs import replace

from roost_vm.descriptors import read_some
from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.guest.printing import printing
from roost_vm.guest.supervisor import keeper
from roost_vm.guest.supervisor.tree import KILL_SECONDS, Tree
from roost_vm.link.messages.supervisor import MAX_SERVICE_PORTS, ServiceSpec, ServiceStatus, Trial
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import Tasks, first_of

TRIAL_SECONDS = 0.8
"""A command that ends sooner did not start."""
STEADY_SECONDS = 30
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 600
"""The longest is above the usual idle time, so that the work of failing to start lets a machine sleep."""
AWAITED_PAUSE_SECONDS = 2
"""A visit waits through a pause that is no longer than this."""
STARTING_SECONDS = 60
"""For this long after a start, a visit waits for the port and ports are looked for often."""
STARTING_SCAN_SECONDS, SCAN_SECONDS = 0.5, 5
MAX_HEARD_BYTES = 4096


def next_pause(last_pause: float, ran_seconds: float) -> float:
    if ran_seconds >= STEADY_SECONDS:
        return FIRST_PAUSE_SECONDS
    return min(max(2 * last_pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)


class _News:
    """What a keeper has printed."""

    def __init__(self) -> None:
        self.started, self.ended = asyncio.Event(), asyncio.Event()
        self._heard = b""

    async def listen(self, output: int) -> None:
        while data := await read_some(output):
            self._heard = (self._heard + data)[-MAX_HEARD_BYTES:]
            for mark, event in ((keeper.STARTED, self.started), (keeper.ENDED, self.ended)):
                if mark in self._heard:
                    event.set()

    def why(self, status: int | None) -> str:
        words = self._heard.replace(keeper.STARTED, b"").replace(keeper.ENDED, b"").decode(errors="replace").strip()
        if not self.started.is_set():
            return words
        advice = " A service must stay in the foreground." if status == 0 else ""
        return f"It ended at once, with status {status}.{advice}" + (f" It printed:\n{words}" if words else "")


class Supervised:
    """It starts once `earlier`, the last one of this name, has ended."""

    def __init__(
        self, guest: Guest, spec: ServiceSpec, earlier: "Supervised | None", changed: Callable[[], None]
    ) -> None:
        self.spec = spec
        self.status = ServiceStatus(spec.name, "starting")
        self.stopping = asyncio.Event()
        self._guest = guest
        self._changed = changed
        self._usual_ports = set(spec.usual_ports)
        self._started_at = time.monotonic()
        self._pause = 0.0
        self._tried = asyncio.Event()
        self._problem: str | None = None
        self._life: asyncio.Task[None] = guest.tasks.spawn(self._live(earlier._life if earlier else None))

    def may_open(self, port: int) -> bool:
        """Whether a visit to a port on which nothing listens should wait for this service."""
        if self.stopping.is_set():
            return False
        if self.status.phase == "restarting":
            return self._pause <= AWAITED_PAUSE_SECONDS
        return self._is_young() and (port in self._usual_ports or not self.status.ports)

    async def trial(self) -> Trial:
        await self._tried.wait()
        return Trial(self.status, self._problem)

    async def ended(self) -> None:
        await asyncio.wait([self._life])

    def _is_young(self) -> bool:
        return time.monotonic() - self._started_at < STARTING_SECONDS

    def _show(self, **changes: object) -> None:
        self.status = replace(self.status, **changes)
        self._changed()

    def _judge(self, problem: str | None) -> None:
        if not self._tried.is_set():
            self._problem = problem
            self._tried.set()

    async def _live(self, earlier: asyncio.Task[None] | None) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
            while not (self.stopping.is_set() or self._guest.stopping.is_set()):
                self._started_at = time.monotonic()
                self._show(phase="starting")
                try:
                    status, why = await self._run()
                except RoostError as error:
                    status, why = keeper.CANNOT_START_STATUS, str(error)
                if self.stopping.is_set():
                    break
                self._pause = next_pause(self._pause, time.monotonic() - self._started_at)
                self._show(phase="restarting", ports=[], restarts=self.status.restarts + 1, exit_status=status)
                self._judge(why)
                await first_of(asyncio.sleep(self._pause), self.stopping.wait())
        finally:
            self._judge("It was stopped meanwhile.")
            self._show(phase="stopped", ports=[])

    async def _run(self) -> tuple[int | None, str]:
        """Return, when none of its processes is left, its status and what to say if that was at once."""
        space, spec, news = self._guest.space, self.spec, _News()
        argv = as_in_a_terminal([*space.python, "-m", keeper.__name__])
        order = {keeper.ORDER_VARIABLE: json.dumps([spec.name, spec.argv, spec.cwd], ensure_ascii=False)}
        with printing(space, argv, order) as (process, output):
            tree = Tree(process)
            async with Tasks() as tasks:
                listening = tasks.spawn(news.listen(output))
                await first_of(self._watch(news, tree), news.ended.wait(), process.wait(), self.stopping.wait())
                if self.stopping.is_set():
                    self._show(phase="stopping")
                if self.stopping.is_set() and not news.started.is_set():
                    process.signal(signal.SIGTERM)  # Or it would go on to start the command.
                await tree.end()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(KILL_SECONDS):
                        await process.wait()
                        await listening
        status = await process.wait()
        return status, news.why(status)

    async def _watch(self, news: _News, tree: Tree) -> None:
        await news.started.wait()
        await asyncio.sleep(TRIAL_SECONDS)
        while True:
            ports = (await asyncio.to_thread(tree.ports))[:MAX_SERVICE_PORTS]
            if self._is_young():
                self._usual_ports.update(ports)
            self._show(phase="running", ports=ports)
            self._judge(None)
            await asyncio.sleep(STARTING_SCAN_SECONDS if self._is_young() else SCAN_SECONDS)
