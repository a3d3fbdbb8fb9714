"""A driver for faults: its guests live in this process, and any of its steps can be made to fail, hang or wait."""

import asyncio
import errno
import os
from collections import Counter

import msgspec

from roost_vm.drivers.contract import Abilities, SnapshotError
from roost_vm.errors import RoostError
from roost_vm.link import Link, Services
from roost_vm.link.messages.core import Greet, Greeted, Load, Loaded, Shutdown, Sync
from roost_vm.tasks import Tasks
from tests.support.common.links import pipe_pair

VM = Abilities(sleeps=True, snapshots=True, checkpoints=True, isolated=True, sudo=True)


class FakeGuest:
    """What a snapshot keeps."""

    def __init__(self, spec):
        self.spec = spec
        self.boot_id = os.urandom(8).hex()
        self.calls = []
        self.cpu_seconds = lambda: 0.0


class FakeInstance:
    def __init__(self, driver, guest, silent=False):
        assert guest.spec.id not in driver.running, "two processes for one machine"
        driver.running[guest.spec.id] = self
        self.driver, self.guest, self.silent = driver, guest, silent
        self.link = None
        self._pipes, self._tasks = [], Tasks()
        self._ended, self._why = asyncio.Event(), ""
        self._services = Services()
        for kind in (Greet, Sync, Load, Shutdown):
            self._services.call(kind, self._answer)

    async def _answer(self, request):
        self.guest.calls.append(request)
        await self.driver.step(type(request).__name__.lower())
        if isinstance(request, Shutdown):
            asyncio.get_running_loop().call_soon(self.die, "The machine shut down.")
        return Loaded(self.guest.cpu_seconds()) if isinstance(request, Load) else Greeted(self.guest.boot_id, "/home")

    async def connect(self):
        ours, theirs = await pipe_pair()
        self._pipes.append(theirs)
        if self._ended.is_set():
            theirs.close()
        elif not self.silent:
            self._tasks.spawn(self._serve(theirs))
        return ours

    async def _serve(self, pipe):
        try:
            self.link = await Link.answer(pipe, self._services)
        except RoostError:
            return
        await self.link.closed()

    def die(self, why="The VMM was killed by signal 9."):
        if not self._ended.is_set():
            self._why = why
            self._ended.set()
            del self.driver.running[self.guest.spec.id]
            for pipe in self._pipes:
                pipe.close()

    async def suspend(self):
        await self.driver.step("suspend")
        if self._ended.is_set():
            raise RoostError(self._why)
        await self.stop()
        self.driver.snapshots[self.guest.spec.id] = self.guest

    async def stop(self, grace_seconds=0):
        self.die("The machine was stopped.")
        await self._tasks.close()

    async def wait(self):
        await self._ended.wait()
        return self._why


class FakeDriver:
    def __init__(self, name="fake", frozen_mib=0):
        self.name = name
        self.abilities = msgspec.structs.replace(VM, snapshots=not frozen_mib)
        self.running, self.snapshots = {}, {}
        self.counts = Counter()
        self.faults = {}
        """From a step's name to an error to raise once, or to an event to wait for."""
        self.silent_resumes = 0
        self.outdated = False
        self._frozen_mib = frozen_mib

    async def step(self, name):
        self.counts[name] += 1
        fault = self.faults.pop(name, None)
        await asyncio.sleep(0)
        if isinstance(fault, asyncio.Event):
            await fault.wait()
        elif fault:
            raise fault

    def pause(self, name):
        """Make the next such step wait until the returned event is set."""
        self.faults[name] = asyncio.Event()
        return self.faults[name]

    def fill_disk(self, name):
        self.faults[name] = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    async def prepare(self):
        await self.step("prepare")

    async def start(self, spec):
        self.snapshots.pop(spec.id, None)
        await self.step("start")
        return FakeInstance(self, FakeGuest(spec))

    async def resume(self, spec):
        guest = self.snapshots.pop(spec.id, None)
        await self.step("resume")
        if guest is None:
            raise SnapshotError("The snapshot is missing.")
        silent, self.silent_resumes = self.silent_resumes > 0, max(0, self.silent_resumes - 1)
        return FakeInstance(self, guest, silent)

    async def find(self, spec):
        self.counts["find"] += 1
        return self.running.get(spec.id)

    def is_suspended(self, spec):
        self.counts["is_suspended"] += 1
        return spec.id in self.snapshots

    def resident_mib(self, spec):
        return self._frozen_mib

    async def drop_snapshot(self, spec):
        self.snapshots.pop(spec.id, None)

    def is_outdated(self, spec):
        return self.outdated

    def disk_path(self, spec):
        return spec.folder / f"{self.name}.img"
