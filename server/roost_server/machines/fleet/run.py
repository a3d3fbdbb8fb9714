"""One run of a fleet machine as the gateway sees it, from its runner's first call to its saved disk."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass

import msgspec

from roost_server.machines.fleet.bucket import Bucket
from roost_server.machines.fleet.contact import NodeLostError, RunnerLink
from roost_server.machines.fleet.disks import FencedError, FleetDisks, manifest_of
from roost_server.machines.fleet.settings import FleetSettings
from roost_server.machines.fleet.tables import FleetDiskRow
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.states import State
from roost_server.store.base import new_id
from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.nomad.api import Nomad
from roost_vm.drivers.nomad.job import job_id
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError, Pipe, Stream
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.link.messages import fleet as messages
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

MOVED = "The machine was moved to another node. Its files are kept, and its programs ended."
PATIENCE = 0.9
"""Of the time that a guest has to answer, so that the user hears of the lost node and not of a silent guest."""


@dataclass(frozen=True)
class Fleet:
    """What all runs share."""

    settings: FleetSettings
    machines: Machines
    fleet_disks: FleetDisks
    bucket: Bucket
    nomad: Nomad
    tasks: Tasks


class Run:
    """The driver's `Instance`. However it ends, its disk is saved if its runner can still be reached."""

    def __init__(self, fleet: Fleet, spec: MachineSpec, row: FleetDiskRow) -> None:
        self.job_id = job_id(spec.id, row.fence)
        self.released = False
        self._fleet = fleet
        self._spec = spec
        self._row = row
        self._line = fleet.machines.switchboard.line(spec.id)
        self.contact = RunnerLink(self._line, row.fence, fleet.machines.host.settings.wake_seconds * PATIENCE)
        self._tasks = [fleet.tasks.spawn(self.contact.keep())]

    @property
    def _machine(self) -> Machine | None:
        return self._fleet.machines.loaded.get(self._spec.id)

    def _tell(self, notice: str) -> None:
        if self._machine:
            self._machine.tell(notice)

    async def begin(self, resume: bool) -> None:
        """Give the runner, which has called, its disk, and start the guest."""
        fleet, spec, row, run = self._fleet, self._spec, self._row, new_id()
        sizes = spec.vcpus, spec.memory_mib, spec.disk_gib, spec.profile
        try:
            access = await fleet.bucket.lend(spec.id)
        except UnavailableError as error:  # The node that has the disk can do without.
            log.warning("Machine %s: %s", spec.id, error)
            access = None
        request = messages.Prepare(spec.id, fleet.settings.fleet_driver, *sizes, row.last_run, run, access)

        async def prepare(link: Link) -> bool:
            with link.open(request) as stream:
                await stream.send(manifest_of(row))
                if (newest := await stream.receive(bool)) is None:
                    raise LinkLostError("The runner did not answer.")
                return newest

        newest = await self.contact.ask(prepare)
        assert self.contact.runner
        await fleet.fleet_disks.claim(spec.id, self.contact.runner, run)
        if row.unsaved and not newest:
            self._tell(_older_copy(row))
        boot = messages.Boot(resume and newest, fleet.machines.host.settings.boot_seconds)
        objection = await self.contact.ask(lambda link: link.call(boot, str | None))
        if resume and (objection if newest else not row.unsaved):
            why = objection or "The machine woke on another node."
            self._tell(f"{why} Its files are kept, and its programs ended.")
        self.attend()

    def attend(self) -> None:
        self._tasks.append(self._fleet.tasks.spawn(self._move_when_drained()))

    async def _move_when_drained(self) -> None:
        with contextlib.suppress(RoostError):
            await self.contact.ask(lambda link: link.call(messages.WatchNode()))
            if self._machine:
                self._fleet.tasks.spawn(self._move(self._machine))  # Turning the machine off ends this task.

    async def _move(self, machine: Machine) -> None:
        async def tell() -> None:
            machine.tell(machine.notice or MOVED)

        if machine.state in (State.AWAKE, State.WAKING):
            with contextlib.suppress(RoostError):
                await machine.restart(tell)

    async def connect(self) -> Pipe:
        pipe, link = MessagePipe(), await self.contact.link()
        self._fleet.tasks.spawn(_carry(pipe, link.open(messages.OpenGuest())))
        return pipe

    async def wait(self) -> str:
        try:
            return await self.contact.ask(lambda link: link.call(messages.Watch(), str))
        except RoostError as error:
            return str(error)

    async def suspend(self) -> None:
        await self.contact.ask(lambda link: link.call(messages.Halt(snapshot=True)))
        await self._save_and_release()
        await self._fleet.fleet_disks.set_asleep(self._spec.id, True)

    async def stop(self, grace_seconds: float = 0) -> None:
        if self.released:
            return
        try:
            await self.contact.ask(lambda link: link.call(messages.Halt(False, grace_seconds)))
        except RoostError as error:
            log.warning("Machine %s was given up unsaved: %s", self._spec.id, error)
            await self.release()
        else:
            await self._save_and_release()

    async def _save_and_release(self) -> None:
        saved = False
        try:
            saved = await self._save()
        except RoostError as error:
            log.error("The disk of machine %s was not saved: %s", self._spec.id, error)
            self._tell(f"The machine's disk could not be copied off its node, so its last work is only there. {error}")
        with contextlib.suppress(NodeLostError):
            await self.contact.ask(lambda link: link.call(messages.Leave(saved)))
        await self.release()

    async def _save(self) -> bool:
        fleet, spec, fence = self._fleet, self._spec, self._row.fence
        row = await fleet.fleet_disks.read(spec.id)
        if row is None or not row.unsaved:  # The guest never started, or an earlier server got this far.
            return True
        if self.contact.runner is None or self.contact.runner.node_id != row.node_id:
            return False  # This run never got as far as its claim, and the unsaved work is on another node.
        request = messages.Save(await fleet.bucket.lend(spec.id))
        manifest = await self.contact.ask(
            lambda link: link.call(request, messages.Manifest, messages.MAX_MANIFEST_BYTES)
        )
        await fleet.fleet_disks.commit(spec.id, fence, manifest)
        try:
            retired = msgspec.json.decode(row.retired, type=dict[str, float])
            await fleet.fleet_disks.retire(
                spec.id, fence, await fleet.bucket.sweep(spec.id, manifest, retired, spec.disk_gib)
            )
        except RoostError as error:
            log.warning("Old chunks of machine %s were not deleted: %s", spec.id, error)
        return True

    async def release(self) -> None:
        """Shut the runner out and stop its job. One that still runs is refused at its next call, and ends its guest."""
        if self.released:
            return
        self.released = True
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        with contextlib.suppress(FencedError):
            await self._fleet.fleet_disks.release(self._spec.id, self._row.fence)
            if self._machine:
                await self._machine.record.save(token_hash=None, token_expires_at=None)
            self._line.hang_up()
        try:
            await self._fleet.nomad.withdraw(self.job_id)
        except RoostError as error:
            log.warning("The job %s was not stopped: %s", self.job_id, error)


async def _carry(pipe: MessagePipe, stream: Stream) -> None:
    with stream, contextlib.suppress(RoostError):
        await pipe.carry(stream, stream.write)


def _older_copy(row: FleetDiskRow) -> str:
    lost = f"The node {row.node_name} had this machine's newest files, and could not be used"
    if row.saved_at is None:
        return f"{lost}. They had never been saved, so the machine has a new disk."
    moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(row.saved_at))
    return f"{lost}. The disk is the copy saved at {moment}, which is older than your last work."
