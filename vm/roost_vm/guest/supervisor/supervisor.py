"""All of a machine's services, and the host's requests about them."""

import asyncio

from roost_vm.guest.guest import Guest
from roost_vm.guest.printing import pass_on, printing
from roost_vm.guest.supervisor import log_file
from roost_vm.guest.supervisor.supervised import Supervised
from roost_vm.link import Stream
from roost_vm.link.messages.supervisor import (
    MAX_SERVICES,
    REPORT_GAP_SECONDS,
    ReadServiceLog,
    ServiceReport,
    ServiceSpec,
    StartService,
    StopService,
    Supervise,
    Trial,
    WatchServices,
)
from roost_vm.tasks import first_of


def install(guest: Guest) -> "Supervisor":
    supervisor = Supervisor(guest)
    guest.services.stream(Supervise, supervisor.supervise)
    guest.services.call(StartService, supervisor.start)
    guest.services.call(StopService, supervisor.stop)
    guest.services.stream(WatchServices, supervisor.watch)
    guest.services.stream(ReadServiceLog, supervisor.read_log)
    return supervisor


class Supervisor:
    """What it has begun goes on if the link ends."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._all: dict[str, Supervised] = {}
        self._news = asyncio.Event()

    def may_open(self, port: int) -> bool:
        return any(each.may_open(port) for each in self._all.values())

    async def supervise(self, _: Supervise, stream: Stream) -> None:
        specs: list[ServiceSpec] | None = await stream.receive(list[ServiceSpec])
        if specs is None:
            return
        for name in self._all.keys() - {spec.name for spec in specs}:
            self._stop(name, forget=True)
        for spec in specs:
            current = self._all.get(spec.name)
            if spec.stopped:
                self._stop(spec.name, forget=False)
            elif not current or current.stopping.is_set():
                self._start(spec)
        await stream.send(None)

    async def start(self, request: StartService) -> Trial:
        return await self._start(request.spec).trial()

    async def stop(self, request: StopService) -> None:
        await asyncio.shield(self._stop(request.name, request.forget))

    async def watch(self, _: WatchServices, stream: Stream) -> None:
        reported = None
        while not stream.is_closed:
            news = self._news
            if (statuses := [each.status for each in self._all.values()][-MAX_SERVICES:]) != reported:
                await stream.send(ServiceReport(reported := statuses))
                await asyncio.sleep(REPORT_GAP_SECONDS)
            await first_of(news.wait(), stream.closed())

    async def read_log(self, request: ReadServiceLog, stream: Stream) -> None:
        space = self._guest.space
        arguments = [request.name, str(request.lines), *(["follow"] if request.follow else [])]
        with printing(space, [*space.python, "-m", log_file.__name__, *arguments]) as (_, output):
            await pass_on(output, stream)

    def _changed(self) -> None:
        news, self._news = self._news, asyncio.Event()
        news.set()

    def _start(self, spec: ServiceSpec) -> Supervised:
        if earlier := self._all.get(spec.name):
            earlier.stopping.set()
        started = self._all[spec.name] = Supervised(self._guest, spec, earlier, self._changed)
        self._changed()
        return started

    def _stop(self, name: str, forget: bool) -> asyncio.Task[None]:
        async def finish() -> None:
            if current:
                await current.ended()
            if forget and self._all.get(name) is current:
                self._all.pop(name, None)
                self._changed()
                logs = log_file.log_paths(self._guest.space.home, name)
                await self._guest.space.spawn(["rm", "-f", *map(str, logs)]).wait()

        if current := self._all.get(name):
            current.stopping.set()
        return self._guest.tasks.spawn(finish())
