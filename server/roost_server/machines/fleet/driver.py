"""The `nomad` driver: each awake machine is one batch job, whose runner dials the gateway."""

import time
from collections.abc import Callable
from pathlib import Path

from roost_server.machines.dial_in.tokens import issue_token
from roost_server.machines.fleet.contact import NodeLostError
from roost_server.machines.fleet.run import Fleet, Run
from roost_server.machines.fleet.tables import FleetDiskRow
from roost_server.machines.machine import Machine
from roost_vm.drivers.contract import Abilities, MachineSpec, SnapshotError
from roost_vm.drivers.nomad.job import MachineJob, Preference, queue_reason
from roost_vm.errors import RoostError, UnavailableError

POLL_SECONDS = 1
PLACEMENTS = 3
"""Nomad takes a while to notice a dead node, and may place a job there meanwhile."""


class NomadDriver:
    name = "nomad"

    def __init__(self, fleet: Fleet, gateway_url: Callable[[], str]) -> None:
        vms = fleet.settings.fleet_driver != "sandbox"
        self.abilities = Abilities(
            sleeps=True, snapshots=vms, checkpoints=False, isolated=vms, sudo=vms, local=False, outlives_server=True
        )
        self.fleet = fleet
        self._gateway_url = gateway_url

    async def prepare(self) -> None:
        await self.fleet.nomad.check()
        await self.fleet.bucket.check()

    async def start(self, spec: MachineSpec) -> Run:
        await self.drop_snapshot(spec)
        return await self._launch(spec, resume=False)

    async def resume(self, spec: MachineSpec) -> Run:
        if not self.is_suspended(spec):
            raise SnapshotError("The machine's snapshot is missing, or has been resumed already.")
        return await self._launch(spec, resume=True)

    async def _launch(self, spec: MachineSpec, resume: bool) -> Run:
        for _ in range(PLACEMENTS - 1):
            try:
                return await self._launch_once(spec, resume)
            except NodeLostError:
                resume = self.is_suspended(spec)
        return await self._launch_once(spec, resume)

    async def _launch_once(self, spec: MachineSpec, resume: bool) -> Run:
        fleet, settings, machine = self.fleet, self.fleet.settings, self.fleet.machines.loaded[spec.id]
        seconds = settings.fleet_queue_seconds + fleet.machines.host.settings.boot_seconds
        ticket = await issue_token(machine, seconds)
        fleet.machines.switchboard.line(spec.id).hang_up()
        row = await fleet.fleet_disks.raise_fence(spec.id)
        run = Run(fleet, spec, row)
        try:
            url, preference = settings.fleet_gateway_url or self._gateway_url(), await self._preference(row)
            job = MachineJob(
                spec.id, row.fence, url, ticket, spec.vcpus * settings.fleet_cpu_mhz, spec.memory_mib, preference
            )
            await fleet.nomad.submit(job)
            await self._await_runner(machine, run, preference)
            if row.manifest and run.contact.runner and run.contact.runner.node_id != row.node_id:
                machine.explain("Bringing the machine's disk to another node.")
            await run.begin(resume)
        except BaseException as error:
            await (run.stop() if run.contact.runner and isinstance(error, RoostError) else run.release())
            raise
        return run

    async def _preference(self, row: FleetDiskRow) -> Preference | None:
        if row.node_id is None:
            return None
        return Preference(row.node_id, required=row.unsaved and await self.fleet.nomad.takes_jobs(row.node_id))

    async def _await_runner(self, machine: Machine, run: Run, preference: Preference | None) -> None:
        """Wait for the runner's call, and say meanwhile what holds it up."""
        nomad, queue_seconds = self.fleet.nomad, self.fleet.settings.fleet_queue_seconds
        boot_seconds = self.fleet.machines.host.settings.boot_seconds
        submitted = unplaced = time.monotonic()
        reason = None
        while not await run.contact.answers_within(POLL_SECONDS):
            if (allocation := await nomad.allocation(run.job_id)) is None:
                unplaced = time.monotonic()
                if preference and preference.required and not await nomad.takes_jobs(preference.node_id):
                    raise NodeLostError("The machine's node was taken out of service.")
                if (exhausted := await nomad.obstacles(run.job_id)) is not None:
                    machine.explain(reason := queue_reason(exhausted, preference))
                if unplaced - submitted > queue_seconds:
                    waited = f"The machine got no node within {queue_seconds:g} s (ROOST_FLEET_QUEUE_SECONDS)."
                    raise UnavailableError(f"{waited} {reason or ''}".strip())
                continue
            runner = f"The runner on the node {allocation.node_name}"
            look = f"See `nomad alloc logs -stderr {allocation.id[:8]}`."
            if allocation.was_taken_away:
                raise NodeLostError(f"{runner} was taken away before it started.")
            if allocation.has_ended:
                raise UnavailableError(f"{runner} ended before it called ({allocation.cause}). {look}")
            if time.monotonic() - unplaced > boot_seconds:
                raise UnavailableError(f"{runner} did not call within {boot_seconds:g} s. {look}")
            if reason:
                machine.explain(reason := None)
        machine.explain(None)

    async def find(self, spec: MachineSpec) -> Run | None:
        row = await self.fleet.fleet_disks.read(spec.id)
        if row is None or not row.has_job:
            return None
        run = Run(self.fleet, spec, row)
        if row.asleep or not row.unsaved:  # Its guest never started, or has been saved.
            await run.release()
            return None
        run.attend()
        return run

    def is_suspended(self, spec: MachineSpec) -> bool:
        return self.fleet.fleet_disks.is_asleep(spec.id)

    def resident_mib(self, spec: MachineSpec) -> int:
        return 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        """The node deletes its files at the next boot there, or when it is pruned."""
        await self.fleet.fleet_disks.set_asleep(spec.id, False)

    def is_outdated(self, spec: MachineSpec) -> bool:
        return False

    def disk_path(self, spec: MachineSpec) -> Path:
        """Nothing is ever there: the files are on a node and in S3."""
        return spec.folder / "in-the-fleet"

    async def erase(self, spec: MachineSpec) -> None:
        await self.fleet.fleet_disks.forget_disk(spec.id)
        await self.fleet.bucket.clear(spec.id)
