"""All machines of this server: looking them up, adopting them at the start, and putting them away at the end."""

import asyncio
import contextlib
import logging
import time
import unicodedata
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from roost_server.accounts.tables import User
from roost_server.machines import storage
from roost_server.machines.host import Host
from roost_server.machines.lifecycle.steps import attempt
from roost_server.machines.machine import Machine
from roost_server.machines.record import MachineRecord
from roost_server.machines.states import Goal, State
from roost_server.machines.tables import MachineRow
from roost_server.store.base import new_id
from roost_server.store.database import Database
from roost_vm.drivers.dial_out import Switchboard
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError, UnavailableError

log = logging.getLogger(__name__)

PRIMARY_NAME = "main"
MAX_ADDED_MACHINES = 16
MAX_SWEEP_SECONDS = 3600
WAS_WORKING = "was-working"
"""A file in the folder of a machine whose work a stop of the server broke off."""
NO_SUCH_MACHINE = "You have no such machine, or it was removed. `roost machine list` shows yours."
STOPPING = "The server is stopping. Try again when it is back."


class Machines:
    """A machine is loaded when it is first asked for, so users who are away cost nothing."""

    def __init__(self, db: Database, host: Host[Machine], folder: Path) -> None:
        self.host = host
        self.drivers = host.drivers
        self.loaded: dict[str, Machine] = {}
        self.switchboard = Switchboard()
        """Where the calls of machines that dial in arrive."""
        self.keep_sandboxes = host.settings.keep_sandboxes
        self._db = db
        self._folder = folder
        self._primary: dict[str, Machine] = {}
        self._stopping = False
        self._readers: dict[asyncio.Event, Machine] = {}
        self._leaving: set[Machine] = set()

    async def of(self, user_id: str, machine_id: str | None = None) -> Machine:
        """The user's primary machine, or the one of theirs with this id or name."""
        if not machine_id:
            return self._primary.get(user_id) or self._load(await self._db.run(lambda s: self._primary_row(s, user_id)))
        if (machine := self.loaded.get(machine_id)) and machine.user_id == user_id:
            return machine
        for machine in await self.all_of(user_id):
            if (
                machine.record.row.name in (machine_id, unicodedata.normalize("NFC", machine_id))
                or machine.id == machine_id
            ):
                return machine
        raise NotFoundError(NO_SUCH_MACHINE)

    async def all_of(self, user_id: str) -> list[Machine]:
        """The user's primary machine, then the others, oldest first."""
        primary = await self.of(user_id)
        return [primary, *await self.where((MachineRow.user_id == user_id) & MachineRow.primary.is_(None))]

    async def where(self, condition: ColumnElement[bool]) -> list[Machine]:
        return [self._load(row) for row in await self._rows(condition & ~MachineRow.partial)]

    async def _rows(self, condition: ColumnElement[bool]) -> list[MachineRow]:
        query = select(MachineRow).where(condition).order_by(MachineRow.created_at)
        return await self._db.run(lambda session: list(session.scalars(query)))

    def _primary_row(self, session: Session, user_id: str) -> MachineRow:
        row = session.scalar(select(MachineRow).where(MachineRow.user_id == user_id, MachineRow.primary.is_(True)))
        if row is None:
            if session.get(User, user_id) is None:
                raise NotFoundError("There is no such user.")
            row = new_row(user_id, PRIMARY_NAME, self.drivers.default)
            row.primary = True
            session.add(row)
        return row

    def record(self, row: MachineRow) -> MachineRecord:
        return MachineRecord(row, self._db, self.host.settings, self._folder / row.id)

    def _load(self, row: MachineRow) -> Machine:
        if row.id in self.loaded:
            return self.loaded[row.id]
        if self._stopping:
            raise UnavailableError(STOPPING)
        return self._keep(Machine(self.record(row), self.host))

    def _keep(self, machine: Machine) -> Machine:
        self.loaded[machine.id] = machine
        if machine.record.row.primary:
            self._primary[machine.user_id] = machine
        return machine

    async def add(self, user_id: str, name: str, driver: str) -> Machine:
        """Add a machine that runs elsewhere."""
        return await self.enrol(new_row(user_id, name, driver))

    async def enrol(self, row: MachineRow) -> Machine:
        await self._insert(row)
        return self._load(row)

    @contextlib.asynccontextmanager
    async def enrolling(self, row: MachineRow) -> AsyncIterator[MachineRecord]:
        """The block makes the machine's disk. If it fails or the server dies, nothing is left of the machine."""
        row.partial = True
        await self._insert(row)
        record = self.record(row)
        try:
            record.folder.mkdir(mode=0o700, parents=True)
            yield record
            await record.save(partial=False)
        except BaseException:
            await self._delete(record)
            raise

    async def _insert(self, row: MachineRow) -> None:
        quota = (await self.of(row.user_id)).record.max_machines

        def insert(session: Session) -> None:
            others = session.scalars(select(MachineRow).filter_by(user_id=row.user_id)).all()
            row.name = _free_name(row.name, others)
            alike = sum(other.hosted == row.hosted for other in others)
            if row.hosted and alike >= quota:
                raise LimitError(
                    f"The limit of {quota} hosted machines is reached. Remove one, or ask an admin for more."
                )
            if not row.hosted and alike >= MAX_ADDED_MACHINES:
                raise LimitError(f"A user can add {MAX_ADDED_MACHINES} machines: remove one first.")
            session.add(row)

        await self._db.run(insert)

    async def check_name(self, user_id: str, name: str) -> str:
        return _free_name(name, await self._rows(MachineRow.user_id == user_id))

    @contextlib.contextmanager
    def reading(self, machine: Machine) -> Iterator[bool]:
        """Make a removal wait while the machine's folder is read. Gives False if it is too late for that."""
        self._readers[done := asyncio.Event()] = machine
        try:
            yield machine.id in self.loaded and machine not in self._leaving
        finally:
            del self._readers[done]
            done.set()

    async def remove(self, machine: Machine) -> None:
        """Stop a machine for good, and delete everything of it."""
        if machine in self._leaving:
            raise ConflictError(f"{machine.record.row.name} is already being removed.")
        self._leaving.add(machine)
        try:
            for done in [done for done, read in self._readers.items() if read is machine]:
                await done.wait()
            await machine.record.save(token_hash=None)
            await machine.close("This machine was removed.", Goal.OFF, for_good=True)
            self.switchboard.disconnect(machine.id)
            await storage.erase(machine.driver, machine.record.spec())
            await self._delete(machine.record)
        finally:
            self._leaving.remove(machine)
        self.loaded.pop(machine.id, None)
        if machine.record.row.primary:
            self._primary.pop(machine.user_id, None)
        self.host.flows().machine_was_removed(machine)

    async def _delete(self, record: MachineRecord) -> None:
        await storage.remove(record.folder)
        await self._db.run(lambda session: session.execute(delete(MachineRow).filter_by(id=record.row.id)))

    async def remove_user(self, user_id: str) -> None:
        while found := await self.where(MachineRow.user_id == user_id):  # A fork may be finished meanwhile.
            await self.remove(found[-1])

    async def suspend_user(self, user_id: str) -> None:
        async with contextlib.AsyncExitStack() as steps:  # One that fails skips no other.
            for machine in await self.where(MachineRow.user_id == user_id):
                steps.push_async_callback(machine.put_away)
                steps.push_async_callback(machine.keep_awake, False)

    async def start(self) -> None:
        """Prepare the default driver, and adopt or clear away what an earlier server left running."""
        await self.drivers.ready_to_host(self.drivers.default)
        for row in await self._rows(MachineRow.partial.is_(True)):
            await attempt(row.id, self._delete(self.record(row)))
        for row in await self._rows(MachineRow.live.is_(True) | MachineRow.keep_awake.is_(True)):
            try:
                await self._carry_on(await self._recover(self.record(row)))
            except (RoostError, OSError) as error:
                log.error("Machine %s could not be recovered: %s", row.id, error)

    async def _recover(self, record: MachineRecord) -> Machine:
        row, spec = record.row, record.spec()
        driver = self.drivers.get(row.driver)
        instance = await driver.find(spec)
        if row.moving_to:
            target = self.drivers.get(row.moving_to)
            for unfinished in filter(None, (instance, await target.find(spec))):
                await unfinished.stop()
            await storage.erase(target, spec)
            await record.save(moving_to=None)
            instance = None
        machine = self._keep(Machine(record, self.host, instance))
        if machine.state is State.ASLEEP:
            await record.save(live=not driver.abilities.snapshots, asleep_since=row.asleep_since or time.time())
        elif instance is None:
            await record.save(live=False, asleep_since=None)
        return machine

    async def _carry_on(self, machine: Machine) -> None:
        was_working = (mark := machine.record.folder / WAS_WORKING).exists() and machine.state is State.ASLEEP
        mark.unlink(missing_ok=True)
        if await machine.record.is_locked_out():
            await machine.put_away()
        elif was_working or machine.record.row.keep_awake:
            machine.wake_soon()

    async def turn_all_off(self) -> int:
        """Turn off each machine that has a process, also where this server has not started. Return how many."""
        rows = [row for row in await self._rows(MachineRow.live.is_(True)) if row.hosted]
        found = [self.loaded.get(row.id) or await self._recover(self.record(row)) for row in rows]
        running = [machine for machine in found if _has_process(machine)]
        await asyncio.gather(*map(_turn_off, running))
        return len(running)

    async def turn_off_long_sleepers(self) -> None:
        """For ever: drop the snapshots of machines that have slept for too long."""
        limit = self.host.settings.max_asleep_seconds
        while True:
            await asyncio.sleep(min(limit / 4, MAX_SWEEP_SECONDS))
            try:
                for row in await self._rows(MachineRow.asleep_since < time.time() - limit):
                    await self._turn_off_if_asleep_since(self._load(row), time.time() - limit)
            except RoostError as error:
                log.warning("Old snapshots could not be dropped: %s", error)

    async def _turn_off_if_asleep_since(self, machine: Machine, moment: float) -> None:
        since = machine.record.row.asleep_since
        if since and since < moment and machine.state is State.ASLEEP:
            await machine.sleep(cold=True)
            machine.tell("The machine slept for so long that it was turned off. Its files are kept.")
        elif machine.state is State.OFF:
            await machine.record.save(asleep_since=None)

    async def close(self) -> None:
        """Put every machine to sleep, except those that outlive the server."""
        self._stopping = True
        await asyncio.gather(*map(self._close, self.loaded.values()))
        if any(map(_is_frozen, self.loaded.values())):
            log.info("Sandboxes stay frozen, with their programs, for the next server. `roost off` ends them.")

    async def _close(self, machine: Machine) -> None:
        if machine.abilities.outlives_server:
            await machine.let_go(STOPPING)
            return
        hosted = machine.record.row.hosted
        had_programs = hosted and machine.state not in (State.OFF, State.FAILED)
        was_working = hosted and await machine.is_working()
        await machine.close(STOPPING, Goal.ASLEEP if machine.abilities.snapshots or self.keep_sandboxes else Goal.OFF)
        with contextlib.suppress(RoostError, OSError):
            # The next server looks at the live machines: it wakes this one, or finds no process and tells the user.
            if was_working or (had_programs and machine.state is not State.ASLEEP):
                await machine.record.save(live=True)
            if was_working:
                (machine.record.folder / WAS_WORKING).touch()


def _is_frozen(machine: Machine) -> bool:
    return machine.state is State.ASLEEP and not machine.abilities.snapshots


def _has_process(machine: Machine) -> bool:
    return _is_frozen(machine) or machine.state not in (State.OFF, State.FAILED, State.ASLEEP)


async def _turn_off(machine: Machine) -> None:
    await machine.keep_awake(False)
    await machine.sleep(cold=True)
    machine.tell("The server's operator turned the machine off. Its files are kept, and its programs ended.")
    await machine.record.save(live=True)  # So that a later server tells the user too.


def _free_name(name: str, taken: Sequence[MachineRow]) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not name or not name.isprintable():
        raise RoostError("A machine's name is printable text on one line.")
    if any(name in (row.name, row.id) for row in taken):
        raise RoostError(f"You already have a machine named {name!r}: choose another name.")
    return name


def new_row(user_id: str, name: str, driver: str) -> MachineRow:
    return MachineRow(id=new_id(), user_id=user_id, name=name, driver=driver, created_at=time.time())
