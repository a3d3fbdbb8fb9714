"""Stores each machine's services, has its guest run them, and knows how they are."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable
from weakref import WeakValueDictionary

import msgspec
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from roost_server.http.feed import Feed
from roost_server.machines.commands.plain_text import plain, plain_pieces
from roost_server.machines.machine import Machine
from roost_server.machines.states import State
from roost_server.services.shapes import PATH, SHELL, NewService, ServiceState, ServiceView, command_line
from roost_server.services.tables import ServiceRow
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError, TooLargeError, UnavailableError
from roost_vm.link import Link
from roost_vm.link.messages.supervisor import (
    MAX_NAME_CHARACTERS,
    MAX_SERVICE_PORTS,
    MAX_SERVICES,
    REPORT_GAP_SECONDS,
    ReadServiceLog,
    ServiceReport,
    ServiceSpec,
    ServiceStatus,
    StartService,
    StopService,
    Supervise,
    Trial,
    WatchServices,
)

MAX_COMMAND_BYTES = 16 * 1024
MAX_REPORT_BYTES = 32 * 1024
MAX_LOG_CHARACTERS = 4 * 1024 * 1024
ANSWER_SECONDS = 110
"""Enough for the last run to be killed, and for slow start-up files."""
OLD_GUEST = "This machine has run since before roost had services. Restart the machine, and try again."


class MachineServices:
    def __init__(self, db: Database, feed: Feed) -> None:
        self._db = db
        self._feed = feed
        self._statuses: dict[str, dict[str, ServiceStatus]] = {}  # Of awake machines, by id and then name.
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def all(self, machine: Machine) -> list[ServiceView]:
        return [self._view(machine, spec) for spec in await self._specs(machine)]

    async def get(self, machine: Machine, name: str) -> ServiceView:
        return self._view(machine, await self._spec(machine, name))

    async def add(self, machine: Machine, new: NewService) -> ServiceView:
        """Start it, and keep it only if that worked."""
        argv = checked_argv(new)

        def insert(session: Session) -> None:
            names = session.scalars(select(ServiceRow.name).where(ServiceRow.machine_id == machine.id)).all()
            if new.name in names:
                raise ConflictError(f"There is already a service named {new.name}. Remove it, or choose another name.")
            if len(names) >= MAX_SERVICES:
                raise LimitError(f"A machine can have {MAX_SERVICES} services. Remove one first.")
            session.add(ServiceRow(machine_id=machine.id, name=new.name, argv=_json(argv), cwd=new.cwd or "~"))

        if not machine.abilities.files:
            raise ConflictError("This machine offers one terminal and no services. Join it with `roost connect`.")
        async with self._changing(machine, new.name):
            link = await _link(machine)  # First, or the wake would start it too.
            await self._db.run(insert)
            try:
                return await self._start(machine, link, new.name)
            except RoostError:
                with contextlib.suppress(RoostError):
                    await self._remove(machine, new.name)
                raise

    async def start(self, machine: Machine, name: str, *, again: bool) -> ServiceView:
        """One that runs is ended first with `again`, and otherwise left as it is."""
        async with self._changing(machine, name):
            await self._spec(machine, name)
            link = await _link(machine)
            if not again and (view := await self.get(machine, name)).state in ("starting", "running"):
                return view
            await self._set(machine, name, stopped=False)
            return await self._start(machine, link, name)

    async def stop(self, machine: Machine, name: str) -> ServiceView:
        async with self._changing(machine, name):
            await self._spec(machine, name)
            await self._set(machine, name, stopped=True)
            await self._end(machine, StopService(name))
            return await self.get(machine, name)

    async def remove(self, machine: Machine, name: str) -> None:
        async with self._changing(machine, name):
            await self._spec(machine, name)
            await self._remove(machine, name)

    async def stop_all(self, machine: Machine) -> None:
        """From its next boot on, for a machine whose fresh disk will have none of their files."""
        stopping = update(ServiceRow).where(ServiceRow.machine_id == machine.id).values(stopped=True)
        await self._write(machine, lambda session: session.execute(stopping))

    async def copy(self, source: Machine, fork_id: str) -> None:
        """They arrive stopped: a second copy of a bot, a tunnel or a queue's worker would act for the first."""

        def copy(session: Session) -> None:
            for row in _rows(session, source):
                session.add(ServiceRow(machine_id=fork_id, name=row.name, argv=row.argv, cwd=row.cwd, stopped=True))

        await self._db.run(copy)

    async def log(self, machine: Machine, name: str, lines: int) -> str:
        await self._spec(machine, name)
        link, text = await _link(machine), ""
        async with _answering(machine):
            with link.open(ReadServiceLog(name, lines)) as stream:
                async for piece in plain_pieces(stream):
                    text += piece
                    if len(text) > MAX_LOG_CHARACTERS:
                        raise TooLargeError(f"The log is over the limit of {MAX_LOG_CHARACTERS:,} characters.")
        return text

    async def prepare(self, machine: Machine, link: Link, cold: bool) -> None:
        """Before a visit can use the link, so that it finds the services starting."""
        specs = await self._specs(machine)
        if machine.abilities.files and (specs or not cold):
            with contextlib.suppress(NotFoundError), link.open(Supervise()) as stream:
                await stream.send(specs)
                await stream.receive(None, limit=len("null"))

    async def follow(self, machine: Machine, link: Link) -> None:
        if not machine.abilities.files:
            return
        statuses = self._statuses[machine.id] = {}
        try:
            with contextlib.suppress(NotFoundError), link.open(WatchServices()) as stream:
                while report := await stream.receive(ServiceReport, MAX_REPORT_BYTES):
                    statuses.clear()
                    statuses.update((each.name, each) for each in report.services)
                    if report.services:
                        await self._write(machine, lambda session: _note_ports(session, machine, statuses.copy()))
                    await asyncio.sleep(REPORT_GAP_SECONDS)
        finally:
            if self._statuses.get(machine.id) is statuses:
                del self._statuses[machine.id]

    @contextlib.asynccontextmanager
    async def _changing(self, machine: Machine, name: str) -> AsyncIterator[None]:
        async with self._locks.setdefault((machine.id, name), asyncio.Lock()):
            try:
                yield
            finally:
                self._feed.changed(machine.user_id, PATH)

    async def _start(self, machine: Machine, link: Link, name: str) -> ServiceView:
        spec = await self._spec(machine, name)
        async with _answering(machine):
            trial = await link.call(StartService(spec), Trial, MAX_REPORT_BYTES)
        self._statuses.get(machine.id, {})[name] = trial.status
        if trial.problem is not None:
            raise RoostError(f"The service {name} did not start. {plain(trial.problem)}")
        await self._write(machine, lambda session: _note_ports(session, machine, {name: trial.status}))
        return self._view(machine, spec)

    async def _remove(self, machine: Machine, name: str) -> None:
        removal = delete(ServiceRow).filter_by(machine_id=machine.id, name=name)
        await self._write(machine, lambda session: session.execute(removal))
        await self._end(machine, StopService(name, forget=True))

    async def _end(self, machine: Machine, request: StopService) -> None:
        """A machine that is not up is told when it next wakes."""
        if machine.state in (State.AWAKE, State.WAKING):
            async with _answering(machine):
                await (await _link(machine)).call(request)
            self._statuses.get(machine.id, {}).pop(request.name, None)

    async def _set(self, machine: Machine, name: str, stopped: bool) -> None:
        change = update(ServiceRow).filter_by(machine_id=machine.id, name=name).values(stopped=stopped)
        await self._write(machine, lambda session: session.execute(change))

    async def _write(self, machine: Machine, work: Callable[[Session], object]) -> None:
        await self._db.run(work)
        self._feed.changed(machine.user_id, PATH)

    async def _specs(self, machine: Machine) -> list[ServiceSpec]:
        return await self._db.run(lambda session: list(map(_spec_of, _rows(session, machine))))

    async def _spec(self, machine: Machine, name: str) -> ServiceSpec:
        specs = await self._specs(machine)
        if spec := next((each for each in specs if each.name == name), None):
            return spec
        others = f"It has: {', '.join(each.name for each in specs)}." if specs else "It has none."
        raise NotFoundError(f"The machine has no such service. {others}")

    def _view(self, machine: Machine, spec: ServiceSpec) -> ServiceView:
        described = spec.name, command_line(spec.argv), spec.cwd
        status = self._statuses.get(machine.id, {}).get(spec.name)
        if spec.stopped:
            return ServiceView(*described, "stopping" if status and status.phase == "stopping" else "stopped", [])
        if status and machine.link:
            return ServiceView(*described, status.phase, status.ports, status.restarts, status.exit_status)
        return ServiceView(*described, _UNREPORTED.get(machine.state, "starting"), sorted(spec.usual_ports))


_UNREPORTED: dict[State, ServiceState] = {
    State.SLEEPING: "asleep",
    State.ASLEEP: "asleep",
    State.OFF: "off",
    State.FAILED: "off",
}


def checked_argv(new: NewService) -> list[str]:
    if not re.fullmatch(rf"[A-Za-z0-9][\w.-]{{0,{MAX_NAME_CHARACTERS - 1}}}", new.name, re.ASCII):
        raise RoostError(
            f"A service's name has at most {MAX_NAME_CHARACTERS} letters, digits, dots, dashes and underscores, "
            "and starts with a letter or a digit."
        )
    argv = [*SHELL, new.command] if isinstance(new.command, str) else new.command
    if any("\0" in each for each in (*argv, new.cwd)) or not argv[0]:
        raise RoostError("A service's command needs a program, and neither it nor its folder can hold a NUL.")
    if len(msgspec.json.encode(argv)) > MAX_COMMAND_BYTES:
        raise TooLargeError(f"The command is over the limit of {MAX_COMMAND_BYTES >> 10} KiB. Put it in a script.")
    return argv


async def _link(machine: Machine) -> Link:
    """`wake` would also restart the ceiling, which the machine's own programs could then do through `tools`."""
    return machine.link or await machine.wake("a service")


@contextlib.asynccontextmanager
async def _answering(machine: Machine) -> AsyncIterator[None]:
    try:
        with machine.hold("a service"):
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
    except TimeoutError:
        raise UnavailableError(f"The machine did not answer within {ANSWER_SECONDS} s. Try again.") from None
    except NotFoundError:
        raise ConflictError(OLD_GUEST) from None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _rows(session: Session, machine: Machine) -> list[ServiceRow]:
    return list(session.scalars(select(ServiceRow).filter_by(machine_id=machine.id).order_by(ServiceRow.name)))


def _spec_of(row: ServiceRow) -> ServiceSpec:
    argv, ports = msgspec.json.decode(row.argv), msgspec.json.decode(row.usual_ports)
    return ServiceSpec(row.name, argv, row.cwd, row.stopped, ports)


def _note_ports(session: Session, machine: Machine, statuses: dict[str, ServiceStatus]) -> None:
    for row in _rows(session, machine):
        if status := statuses.get(row.name):
            row.usual_ports = _json(list(dict.fromkeys(status.ports + _spec_of(row).usual_ports))[:MAX_SERVICE_PORTS])
