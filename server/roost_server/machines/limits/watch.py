"""Holds an awake sandbox to its disk, and to its memory where no cgroup does, by pausing its programs."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from roost_server.machines.limits.gauge import LimitAction, LimitGauge
from roost_server.machines.record import MachineRecord
from roost_server.store.reserve import Reserve
from roost_vm.drivers.contract import Watched
from roost_vm.errors import RoostError
from roost_vm.tasks import first_of

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
HOST_FLOOR_BYTES = 1 << 30
"""What sandboxes must leave free of the host's disk: this, or a twentieth of a small one."""
RECOUNT_SECONDS = 60
RECOUNT_COST = 50
"""A count that nothing calls for waits this many times as long as the last one took."""


class WatchedMachine(Protocol):
    record: MachineRecord

    @property
    def notice(self) -> str | None: ...

    @property
    def link(self) -> object: ...

    def tell(self, notice: str | None) -> None: ...

    def alert(self, notice: str) -> None: ...

    def turn_off_soon(self, notice: str) -> None: ...


class LimitWatch:
    def __init__(self, machine: WatchedMachine, sandbox: Watched, reserve: Reserve) -> None:
        self._machine = machine
        self._sandbox = sandbox
        self._reserve = reserve
        self._gauges = {"disk": LimitGauge(), "memory": LimitGauge()}
        self._over = set(self._gauges)
        """Until both are measured, programs that were paused before a sleep or a restart stay so."""
        self._told: dict[str, str] = {}
        self._acting = asyncio.Lock()
        self._used = self._written = self._free = 0
        self._recount_at = 0.0

    async def run(self) -> None:
        await first_of(self._repeat(self._look_at_disk), self._repeat(self._look_at_memory))

    async def _repeat(self, look: Callable[[], Awaitable[None]]) -> None:
        failed = False
        while True:
            started = time.monotonic()
            try:
                await look()
            except (RoostError, OSError) as error:
                if self._machine.link and not failed:
                    log.warning("Machine %s could not be held to its limits: %s", self._machine.record.row.id, error)
                failed = True
            await asyncio.sleep(max(LOOK_SECONDS, time.monotonic() - started))

    async def _look_at_disk(self) -> None:
        """Counting files is dear, so it waits until enough was written to the host's disk to reach the limit."""
        record = self._machine.record
        host, size = shutil.disk_usage(record.folder), record.wanted.disk_gib << 30
        self._written, self._free = self._written + max(0, self._free - host.free), host.free
        floor, started = min(HOST_FLOOR_BYTES, host.total // 20), time.monotonic()
        if self._used + self._written > size or host.free < floor or "disk" in self._over or started > self._recount_at:
            self._used, self._written = await self._sandbox.disk_bytes(), 0
            self._recount_at = started + max(RECOUNT_SECONDS, RECOUNT_COST * (time.monotonic() - started))
        if host.free < floor:
            await self._rule("disk", self._used, -1, "The server's disk is nearly full", "Delete files")
        else:
            problem = f"The machine's files take more than its disk of {size >> 30} GiB"
            await self._rule("disk", self._used, size, problem, "Delete files")

    async def _look_at_memory(self) -> None:
        mib = self._machine.record.booted.memory_mib
        problem = f"The machine's programs, /tmp and /dev/shm take more than its {mib} MiB of memory"
        remedy = "End a program with `kill -9`, or delete files there,"
        await self._rule("memory", await self._sandbox.memory_bytes() or 0, mib << 20, problem, remedy)

    async def _rule(self, what: str, used: int, limit: int, problem: str, remedy: str) -> None:
        async with self._acting:
            if not self._machine.link:  # It is going to sleep, or its programs are tidying up to end.
                return
            ruling = self._gauges[what].read(used, limit)
            if ruling is LimitAction.WITHIN:
                self._clear(what)
                return
            self._over.add(what)
            if ruling is LimitAction.TURN_OFF:
                self._machine.turn_off_soon(f"{problem}. It kept growing, so it was turned off. Its files are kept.")
                return
            if ruling is LimitAction.PAUSE:
                self._reserve.make_room()
                await self._sandbox.pause()
            if self._sandbox.paused:
                notice = f"{problem}, so its programs are paused. {remedy} in a new terminal, and they go on."
            else:
                notice = f"{problem}. {remedy} to make room: programs that add more will be paused."
            if ruling is LimitAction.PAUSE or notice != self._told.get(what):
                self._told[what] = notice
                self._machine.alert(notice)

    def _clear(self, what: str) -> None:
        self._over.discard(what)
        if not self._over and self._sandbox.paused:
            self._sandbox.carry_on()
        if (told := self._told.pop(what, None)) and told == self._machine.notice:
            self._machine.tell(next(iter(self._told.values()), None))
