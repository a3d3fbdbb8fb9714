"""What `sandbox` and `container` have in common: machines that are processes of the host's, and sleep frozen."""

import asyncio
import contextlib
import fcntl
import secrets
from collections.abc import AsyncIterator, Sequence

from roost_vm.drivers.contract import MachineSpec, SnapshotError
from roost_vm.drivers.process import Process, Record
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.instance import Boot, Sandbox, clear_away, record_path
from roost_vm.errors import ConflictError

LOCK_SECONDS = 2
LOCK_POLL_SECONDS = 0.01


class SharedKernelDriver:
    """A subclass adds `prepare`, which sets `_code`, and `start` and `disk_path`."""

    _instance = Sandbox

    def __init__(self, cgroups: Cgroups | None = None) -> None:
        """Machines' cgroups go beneath `cgroups`, by default the server's own."""
        self._cgroups = Cgroups.own() if cgroups is None else cgroups
        self._code = ""

    async def limits(self) -> list[str]:
        """Which of cpu, memory and pids this host lets roost limit."""
        trial = self._cgroups.child(f"roost-trial-{secrets.token_hex(4)}")
        trial.create(vcpus=1, memory_mib=64)
        try:
            return trial.limits
        finally:
            await trial.remove()

    @contextlib.asynccontextmanager
    async def _claimed(self, spec: MachineSpec) -> AsyncIterator[int]:
        """Clear the machine's folder for a boot. Gives the disk's lock, for the new process to inherit and hold."""
        await self.drop_snapshot(spec)
        spec.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (spec.folder / "sandbox.lock").touch(0o600)
        with (spec.folder / "sandbox.lock").open("rb") as lock:
            await _take(lock.fileno())
            await clear_away(spec.folder)
            yield lock.fileno()

    def _begin_boot(self, spec: MachineSpec, layers: Sequence[str] = ()) -> Boot:
        boot = Boot(self._code, self._cgroups.child(f"roost-{spec.id}-{secrets.token_hex(4)}"), layers=list(layers))
        boot.save(spec.folder)
        boot.cgroups.create(spec.vcpus, spec.memory_mib)
        return boot

    async def _adopt(self, spec: MachineSpec) -> Sandbox | None:
        process = Process.adopt(record_path(spec.folder))
        if process is None:
            await clear_away(spec.folder)
            return None
        return self._instance(spec.folder, process, Boot.load(spec.folder) or Boot("", Cgroups()))

    async def resume(self, spec: MachineSpec) -> Sandbox:
        sandbox = await self._adopt(spec)
        if sandbox is None:
            raise SnapshotError(f"The frozen {self._instance.noun} was ended from outside, or the host restarted.")
        sandbox.limit(spec)
        sandbox.thaw()
        return sandbox

    async def find(self, spec: MachineSpec) -> Sandbox | None:
        sandbox = None if self.is_suspended(spec) else await self._adopt(spec)
        if sandbox:
            sandbox.limit(spec)
        return sandbox

    def is_suspended(self, spec: MachineSpec) -> bool:
        boot, record = Boot.load(spec.folder), Record.load(record_path(spec.folder))
        return bool(boot and boot.frozen and record and record.running)

    def resident_mib(self, spec: MachineSpec) -> int:
        boot = Boot.load(spec.folder)
        return min(boot.resident_mib, spec.memory_mib) if boot and boot.frozen else 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        boot = Boot.load(spec.folder)
        if boot and boot.frozen and (sandbox := await self._adopt(spec)):
            await sandbox.stop()

    def is_outdated(self, spec: MachineSpec) -> bool:
        boot = Boot.load(spec.folder)
        return bool(boot and self._code and boot.code != self._code)


async def _take(lock: int) -> None:
    """Take a machine's lock, allowing a machine that was just killed the time to end."""
    for _ in range(int(LOCK_SECONDS / LOCK_POLL_SECONDS)):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await asyncio.sleep(LOCK_POLL_SECONDS)
    raise ConflictError("This machine's disk is in use by another process: stop the other roost server first.")
