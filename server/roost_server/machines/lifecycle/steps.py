"""Performs the lifecycle's steps on one machine, through its driver and its link."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable
from typing import Generic, Protocol, TypeVar

import msgspec

from roost_server.machines.host import Host
from roost_server.machines.lifecycle import last_count
from roost_server.machines.lifecycle.attach import attach, shut_down
from roost_server.machines.record import MachineRecord
from roost_vm.drivers.contract import DiskLostError, Driver, Instance
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, Services
from roost_vm.link.messages.core import Sync
from roost_vm.tasks import within

log = logging.getLogger(__name__)

ATTEMPT_SECONDS = 60
SYNC_SECONDS = 120
SLOW_START_SECONDS = 10


class SteppedMachine(Protocol):
    """What the steps need of their machine."""

    @property
    def reason(self) -> str | None: ...

    def explain(self, reason: str | None) -> None: ...

    def tell(self, notice: str | None) -> None: ...


M = TypeVar("M", bound=SteppedMachine)
T = TypeVar("T")


async def attempt(machine_id: str, work: Awaitable[T], seconds: float = ATTEMPT_SECONDS) -> T | None:
    """Log a failure and go on: the machine must still wake, so that its user can mend it, and must still sleep."""
    try:
        async with asyncio.timeout(seconds):
            return await work
    except (RoostError, TimeoutError) as error:
        log.warning("Machine %s: %s: %r", machine_id, getattr(work, "__qualname__", "a step"), error)
    except Exception:
        log.exception("Machine %s: a step failed", machine_id)
    return None


class LifecycleSteps(Generic[M]):
    """After a step fails, the caller calls `clear`."""

    def __init__(self, machine: M, record: MachineRecord, host: Host[M], instance: Instance | None) -> None:
        self.instance = instance
        self.link: Link | None = None
        self.cold = False
        self.home = ""
        self.doomed = False
        """The machine is being removed, so its programs have nothing to tidy up for."""
        self._machine = machine
        self._record = record
        self._host = host

    @property
    def driver(self) -> Driver:
        return self._host.drivers.get(self._record.row.driver)

    async def boot(self) -> None:
        slow = asyncio.get_running_loop().call_later(SLOW_START_SECONDS, self._explain_slow_start)
        try:
            await self._start()
        finally:
            slow.cancel()
        await self._attach(self._host.settings.boot_seconds)

    def _explain_slow_start(self) -> None:
        if not self._machine.reason:
            self._machine.explain("Still starting. A first start may have to build an image, which takes minutes.")

    async def _start(self) -> None:
        await self._host.drivers.ready(self.driver.name)
        self._host.reserve.make_room()
        booted_with = msgspec.json.encode(self._record.wanted).decode()
        await self._record.save(live=True, asleep_since=None, booted_with=booted_with)
        try:
            self.instance = await self.driver.start(self._record.spec())
        except DiskLostError as error:
            self._machine.tell(str(error))
            self.instance = await self.driver.start(self._record.spec())

    async def resume(self) -> None:
        await self._host.drivers.ready(self.driver.name)
        self._host.reserve.make_room()
        asleep_since = self._record.row.asleep_since
        await self._record.save(live=True, asleep_since=None)
        try:
            self.instance = await self.driver.resume(self._record.spec())
        except Exception:
            await self._note(live=True, asleep_since=asleep_since)
            raise
        await self.attach()

    @property
    def still_suspended(self) -> bool:
        return self.instance is None and self.driver.is_suspended(self._record.spec())

    async def attach(self) -> None:
        await self._attach(self._host.settings.wake_seconds)

    async def _attach(self, seconds: float, may_boot_again: bool = True) -> None:
        assert self.instance
        self.link, greeted = await attach(self.instance, self._host.services.for_peer(self._machine), seconds)
        boot_id = greeted.boot_id.encode("unicode_escape").decode()[:64]
        self.cold, self.home = boot_id != self._record.row.boot_id, greeted.home
        if self.cold and may_boot_again and await self._host.flows().machine_has_booted(self._machine, self.link):
            await self._shut_down(self.instance, self.link)
            await self.clear()
            await self._start()
            await self._attach(self._host.settings.boot_seconds, may_boot_again=False)
            return
        await self._host.flows().machine_wakes(self._machine, self.link, self.cold)
        if self.link.is_closed:
            raise UnavailableError("The machine stopped answering while it was being prepared.")
        # Only now, so that a server which dies before this prepares the guest again in full.
        await self._record.save(boot_id=boot_id)

    async def suspend(self) -> None:
        assert self.instance
        assert self.link
        await self._host.flows().machine_sleeps(self._machine, self.link)
        snapshots = self.driver.abilities.snapshots
        await attempt(self._record.row.id, self.link.call(Sync(before_snapshot=snapshots)), SYNC_SECONDS)
        await attempt(self._record.row.id, last_count.take(self.link, self.driver.disk_path(self._record.spec())))
        await self.close_link("The machine went to sleep.")
        self._host.reserve.make_room()
        await self.instance.suspend()
        self.instance = None
        await self._note(live=not snapshots, asleep_since=time.time())

    async def shut_down(self) -> None:
        assert self.instance
        assert self.link
        # A computer that dialled in is its owner's: the server lets go of it, and its programs run on.
        if self.driver.abilities.sleeps:
            await self._host.flows().machine_sleeps(self._machine, self.link)
            await self._shut_down(self.instance, self.link)
        await self.clear()

    async def drop(self) -> None:
        """Turn a sleeping machine off. It wakes for that, unseen and with no services, so that its programs can end."""
        if not self.doomed:
            await attempt(self._record.row.id, self._end_programs(), self._host.settings.boot_seconds)
        await self.clear()

    async def _end_programs(self) -> None:
        await self._host.drivers.ready(self.driver.name)
        self._host.reserve.make_room()
        await self._record.save(live=True)
        self.instance = await self.driver.resume(self._record.spec())
        link, _ = await attach(self.instance, Services(), self._host.settings.wake_seconds)
        await self._shut_down(self.instance, link)

    async def _shut_down(self, instance: Instance, link: Link) -> None:
        with contextlib.closing(link):
            if not self.driver.abilities.local:  # Its driver cannot wait for the guest to finish writing.
                await attempt(self._record.row.id, link.call(Sync()), SYNC_SECONDS)
            await shut_down(instance, link)

    async def clear(self) -> None:
        """Leave nothing but the disk, whatever state the machine is in."""
        await self.close_link("The machine was turned off.")
        spec = self._record.spec()
        instance, self.instance = self.instance or await self.driver.find(spec), None
        if instance:
            await instance.stop()
        await self.driver.drop_snapshot(spec)
        await self._note(live=False, asleep_since=None)

    async def _note(self, live: bool, asleep_since: float | None) -> None:
        # A full disk must not undo the step. A row that is still live only makes the next server look at it.
        await attempt(self._record.row.id, self._record.save(live=live, asleep_since=asleep_since))

    async def close_link(self, reason: str) -> None:
        link, self.link = self.link, None
        if link:
            link.close(reason)
            with contextlib.suppress(TimeoutError):
                await within(link.closed(), ATTEMPT_SECONDS)
