"""One machine, as the rest of the server uses it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from msgspec.structs import replace

from roost_server.machines.host import Host
from roost_server.machines.lifecycle.conductor import Conductor, Work
from roost_server.machines.lifecycle.idle import JOB, Activity, Verdict
from roost_server.machines.lifecycle.steps import LifecycleSteps
from roost_server.machines.limits.capacity import MemoryUse
from roost_server.machines.limits.watch import LimitWatch
from roost_server.machines.record import MachineRecord
from roost_server.machines.shapes import MachineView
from roost_server.machines.states import Goal, Has, State, Step
from roost_vm.drivers.contract import Abilities, Alerting, Driver, Instance, Watched
from roost_vm.errors import ConflictError, ForbiddenError, RoostError, UnavailableError
from roost_vm.link import Link
from roost_vm.link.messages.core import Load, Loaded
from roost_vm.tasks import first_of

log = logging.getLogger(__name__)

LOAD_SECONDS = 10
LOADED_BYTES = 1024


class Machine:
    """Made by `Machines`. While off or asleep it has no task and no timer."""

    def __init__(self, record: MachineRecord, host: Host["Machine"], adopted: Instance | None = None) -> None:
        self.id = record.row.id
        self.user_id = record.row.user_id
        self.record = record
        self._host = host
        self._steps = LifecycleSteps(self, record, host, adopted)
        has = Has.PROCESS if adopted else Has.SNAPSHOT if self.driver.is_suspended(record.spec()) else Has.NOTHING
        self._conductor = Conductor(has, self._steps, self._admit, self._changed)
        self._lifecycle = self._conductor.lifecycle
        self._activity = Activity(time.monotonic())
        self._activity.keep_awake = record.row.keep_awake
        self._watchers: list[Callable[[Machine], object]] = []
        self._explanation: str | None = None
        self._news = asyncio.Event()
        self._closed: str | None = None
        self._just_admitted = False
        self._upgrade: asyncio.Task[RoostError | None] | None = None
        if has is Has.NOTHING and record.row.hosted and (record.row.live or record.row.asleep_since):
            lost = "The server was restarted" if record.row.live else "The snapshot is gone"
            self._lifecycle.notice = f"{lost}. The machine's files are kept, and its programs ended."
        self._told = self._summary()
        self._conductor.advance()

    @property
    def driver(self) -> Driver:
        return self._steps.driver

    @property
    def abilities(self) -> Abilities:
        return self.driver.abilities

    @property
    def state(self) -> State:
        # A computer that dials in has not failed when it is away.
        away = self._lifecycle.state is State.FAILED and not self.record.row.hosted
        return State.OFF if away else self._lifecycle.state

    @property
    def reason(self) -> str | None:
        """Why the machine failed, or what it is waiting for."""
        return self._explanation or self._lifecycle.failure

    @property
    def notice(self) -> str | None:
        """Why programs that were running are gone."""
        return self._lifecycle.notice if self.record.row.hosted else None

    @property
    def home(self) -> str:
        """The user's home folder, as the guest named it at the last wake."""
        return self._steps.home

    @property
    def link(self) -> Link | None:
        link = self._steps.link
        return link if self.state is State.AWAKE and link and not link.is_closed else None

    async def wake(self, reason: str) -> Link:
        """Return the link, waking the machine if need be. For what comes from outside: it restarts the ceiling."""
        self._activity.asked(time.monotonic())
        while not (link := self.link):
            log.debug("Machine %s is wanted for %s", self.id, reason)
            self._conductor.link_lost()
            await self._conductor.reach(Goal.AWAKE)
        return link

    async def next_link(self) -> Link:
        """Return the link once there is one, without waking the machine."""
        while not (link := self.link):
            if self._closed:
                raise UnavailableError(self._closed)
            await self._news.wait()
        return link

    def touch(self) -> None:
        """Note activity, which puts off sleep."""
        self._activity.touch(time.monotonic())

    @contextlib.contextmanager
    def hold(self, reason: str) -> Iterator[None]:
        """Keep the machine from sleeping for idleness, up to the ceiling. This does not wake it."""
        self._activity.hold(reason)
        try:
            yield
        finally:
            self._activity.release(reason, time.monotonic())

    async def work_until(self, end: Awaitable[object]) -> None:
        """The guest says that a job of the agent's is at work."""
        with self.hold(JOB):
            await end

    async def is_working(self) -> bool:
        if link := self.link:
            await self._sample(link)
        return bool(link) and self._activity.is_working(time.monotonic(), self.record.idle_seconds)

    def watch(self, callback: Callable[["Machine"], object]) -> Callable[[], None]:
        """Call `callback` whenever the state, reason or notice changes. Return the function that ends this."""
        self._watchers.append(callback)
        return lambda: self._watchers.remove(callback) if callback in self._watchers else None

    def _require_hosted(self) -> None:
        if not self.abilities.sleeps:
            raise ConflictError("This machine dials in and does not sleep: stop `roost connect` on it instead.")

    async def sleep(self, cold: bool = False) -> None:
        self._require_hosted()
        await self.at_rest(Goal.OFF if cold else Goal.ASLEEP)

    async def restart(self, work: Work | None = None) -> None:
        """Boot cold, with `work` done in between. Unlike turning it off, this lets a turn carry on."""
        self._require_hosted()
        await self._conductor.reach(Goal.OFF, work)
        await self.wake("a restart")

    async def put_away(self) -> None:
        """Put the machine to sleep or, if it cannot sleep, let go of it."""
        await self._conductor.reach(Goal.ASLEEP if self.abilities.sleeps else Goal.OFF)

    async def at_rest(self, goal: Goal, work: Work | None = None) -> None:
        """Bring the machine to `goal` and keep it there while `work` runs."""
        if goal is Goal.OFF:
            await self._host.flows().machine_is_ordered_off(self)
        await self._conductor.reach(goal, work)

    async def while_paused(self, work: Work) -> None:
        """Run `work` with the disk at rest. A machine that was up wakes again afterwards, even if `work` fails."""
        was_up = self.state in (State.AWAKE, State.WAKING)
        try:
            await self.at_rest(Goal.ASLEEP, work)
        finally:
            if was_up:
                with contextlib.suppress(RoostError):
                    self.wake_soon()

    def wake_soon(self) -> None:
        self._conductor.order(Goal.AWAKE)

    async def keep_awake(self, wanted: bool) -> None:
        self._activity.keep_awake = wanted
        self._activity.asked(time.monotonic())
        await self.record.save(keep_awake=wanted)

    def explain(self, reason: str | None) -> None:
        """Show why the step under way takes long, until it ends."""
        self._explanation = reason
        self._changed(None)

    def tell(self, notice: str | None) -> None:
        self._lifecycle.notice = notice
        self._changed(None)

    def alert(self, notice: str) -> None:
        """Like `tell`, for what the user should hear of even with the app closed."""
        if notice != self.notice:
            self.tell(notice)
            self._host.flows().machine_alerts(self, notice)

    def turn_off_soon(self, notice: str) -> None:
        async def turn_off() -> None:
            with contextlib.suppress(RoostError):
                await self.keep_awake(False)
                await self.sleep(cold=True)
                self.alert(notice)

        self._conductor.tasks.spawn(turn_off())

    @property
    def upgrading(self) -> asyncio.Task[RoostError | None] | None:
        return self._upgrade if self._upgrade and not self._upgrade.done() else None

    def start_upgrade(self, work: Coroutine[Any, Any, RoostError | None]) -> asyncio.Task[RoostError | None]:
        self._upgrade = self._conductor.tasks.spawn(work)
        self._upgrade.add_done_callback(lambda _: None if self._closed else self.announce())
        self.announce()
        return self._upgrade

    async def close(self, reason: str, goal: Goal, for_good: bool = False) -> None:
        """Come to rest at `goal`, and refuse every later wake with `reason`."""
        self._closed, self._steps.doomed = reason, for_good
        await self._conductor.close(goal if self.abilities.sleeps else Goal.OFF, reason)
        self._news.set()

    async def let_go(self, reason: str) -> None:
        """Leave the machine as it is, and refuse every later wake with `reason`."""
        self._closed = reason
        await self._conductor.let_go(reason)
        await self._steps.close_link(reason)
        self._news.set()

    def view(self) -> MachineView:
        record, row = self.record, self.record.row
        started = self._lifecycle.has is not Has.NOTHING
        return MachineView(
            id=self.id,
            name=row.name,
            own=bool(row.primary),
            hosted=row.hosted,
            driver=row.driver,
            state=self.state,
            reason=self.reason,
            notice=self.notice,
            abilities=self.abilities,
            keep_awake=row.keep_awake,
            outdated=started and (record.booted != record.wanted or self.driver.is_outdated(record.spec())),
            resources=replace(record.wanted, disk_gib=max(record.wanted.disk_gib, self._image_gib())),
            idle_seconds=record.idle_seconds,
            upgradable=row.driver == "sandbox" and self._host.settings.driver_upgrades,
            upgrading=bool(self.upgrading),
            forked_from=row.forked_from,
            conversation_id=row.conversation_id,
        )

    def _image_gib(self) -> int:
        """A VM's disk stays as large as it is, whatever the server's setting becomes."""
        disk = self.driver.disk_path(self.record.spec())
        return disk.stat().st_size >> 30 if disk.is_file() else 0

    @property
    def least_disk_gib(self) -> int:
        """The size of the disk that the machine has now, if it has one."""
        exists = self.driver.disk_path(self.record.spec()).exists() or not self.abilities.local
        booted = self.record.booted.disk_gib if exists and self.record.row.booted_with else 0
        return self._image_gib() or booted

    def memory_use(self, mib: int) -> MemoryUse:
        step, frozen = self._lifecycle.step, self._lifecycle.has is Has.SNAPSHOT
        idle_seconds = 0 if step else self._activity.idle_for(time.monotonic())
        return MemoryUse(mib, idle_seconds, frozen, leaving=step in (Step.SUSPEND, Step.SHUT_DOWN, Step.DROP))

    def make_room(self) -> None:
        frozen = self._lifecycle.has is Has.SNAPSHOT
        self._conductor.order(Goal.OFF if frozen else Goal.ASLEEP)
        if frozen:
            self.tell("The host needed the memory, so the machine was turned off. Its files are kept.")

    async def _admit(self) -> None:
        if await self.record.is_locked_out():
            raise ForbiddenError("This account is suspended, so its machine stays asleep. Ask the server's admin.")
        if self.abilities.local:
            resources = self.record.wanted if self._lifecycle.has is Has.NOTHING else self.record.booted
            await self._host.capacity.admit(self, resources.memory_mib, self.explain)
            self._just_admitted = True

    def _held_mib(self) -> int:
        has, step = self._lifecycle.has, self._lifecycle.step
        if not self.abilities.local:
            return 0
        if step is Step.BOOT:
            return self.record.wanted.memory_mib
        if step is Step.RESUME or has in (Has.PROCESS, Has.LINK):
            return self.record.booted.memory_mib
        return self.driver.resident_mib(self.record.spec()) if has is Has.SNAPSHOT else 0

    def _summary(self) -> tuple[object, ...]:
        return self.state, self.reason, self.notice

    def _changed(self, succeeded: Step | None) -> None:
        if succeeded or self.state is not State.WAKING:
            self._explanation = None
        self._just_admitted &= self._lifecycle.step is Step.ADMIT
        if not self._just_admitted:
            self._host.capacity.set_use(self, self._held_mib())
        link, instance = self._steps.link, self._steps.instance
        if succeeded in (Step.BOOT, Step.RESUME, Step.ATTACH) and link and instance:
            if succeeded is not Step.ATTACH:
                self._activity.woke(time.monotonic())
            self._conductor.tasks.spawn(self._attend(link, instance))
            self._host.flows().machine_is_awake(self, link, self._steps.cold)
        news, self._news = self._news, asyncio.Event()
        news.set()
        if self._told != self._summary():
            self.announce()

    def announce(self) -> None:
        """Tell the watchers, and so the app, that something in `view` has changed."""
        self._told = self._summary()
        for callback in [*self._watchers, self._host.flows().machine_changed]:
            try:
                callback(self)
            except Exception:
                log.exception("A watcher of machine %s failed", self.id)

    def run_beside(self, link: Link, work: Coroutine[Any, Any, object]) -> None:
        """Run `work` in the background, at the longest until the machine is closed. It should end with `link`."""

        async def run() -> None:
            try:
                await work
            except RoostError as error:
                log.log(logging.DEBUG if link.is_closed else logging.WARNING, "Machine %s: %r", self.id, error)

        self._conductor.tasks.spawn(run()).add_done_callback(lambda _: work.close())

    async def _attend(self, link: Link, instance: Instance) -> None:
        """Watch an awake machine until its link or its process ends."""
        limits = [LimitWatch(self, instance, self._host.reserve).run()] if isinstance(instance, Watched) else []
        alerts = [self._pass_on_alerts(instance)] if isinstance(instance, Alerting) else []
        await first_of(link.closed(), instance.wait(), self._sleep_when_idle(link), *limits, *alerts)
        link.close("The machine stopped.")
        if self._steps.link is link:
            self._conductor.link_lost()

    async def _pass_on_alerts(self, instance: Alerting) -> None:
        while True:
            self.alert(await instance.next_alert())

    async def _sleep_when_idle(self, link: Link) -> None:
        activity, ceiling_seconds = self._activity, self._host.settings.max_awake_seconds
        while self.abilities.sleeps:
            # A verdict comes first, or a guest could put it off for ever by dropping its link now and then.
            now = time.monotonic()
            verdict = activity.verdict(now, self.record.idle_seconds, ceiling_seconds)
            if verdict is not Verdict.STAY and self.link is link:
                self._conductor.order(Goal.ASLEEP)
                if verdict is Verdict.CEILING:
                    self._conductor.tasks.spawn(self._report_ceiling(ceiling_seconds))
            await asyncio.sleep(activity.next_look(now, self.record.idle_seconds))
            await self._sample(link)
        await link.closed()

    async def _sample(self, link: Link) -> None:
        with contextlib.suppress(RoostError, TimeoutError):
            async with asyncio.timeout(LOAD_SECONDS):
                load = await link.call(Load(), Loaded, LOADED_BYTES)
            self._activity.sample(load.cpu_seconds, time.monotonic())
            if load.quiet_seconds is not None:
                self._activity.worked(time.monotonic() - load.quiet_seconds)

    async def _report_ceiling(self, seconds: float) -> None:
        await self.keep_awake(False)
        self.alert(f"The machine was put to sleep after {seconds:g} s unattended, the most that this server allows.")
