"""The `dial-out` driver: the machine starts itself and calls the gateway, which only has to pick up."""

import asyncio
import contextlib
from pathlib import Path

from roost_vm.drivers.contract import Abilities, MachineSpec, SnapshotError
from roost_vm.errors import UnavailableError
from roost_vm.link.message_pipe import MessagePipe

REDIAL_GRACE_SECONDS = 3
"""How long a machine has to call, or call again, before it counts as away."""
AWAY = "The machine is not connected: start `roost connect` on it."


class Line:
    """Where one machine's calls arrive. A newer call replaces the one before."""

    def __init__(self) -> None:
        self._call: MessagePipe | None = None
        self._taken = False
        self._rang = asyncio.Event()
        self._closed = False

    @property
    def connected(self) -> bool:
        return self._call is not None and not self._call.is_closed

    def ring(self, pipe: MessagePipe) -> None:
        self.hang_up()
        self._call, self._taken = pipe, False
        self._announce()

    def hang_up(self) -> None:
        if self._call:
            self._call.close()

    def close(self) -> None:
        """Hang up, and expect no more calls."""
        self.hang_up()
        self._closed = True
        self._announce()

    def _announce(self) -> None:
        rang, self._rang = self._rang, asyncio.Event()
        rang.set()

    async def pick_up(self) -> MessagePipe:
        """Return a call that nobody has used, waiting for one if need be."""
        if self._taken:
            self.hang_up()  # so that it calls again
        while not (self._call and self.connected):
            await self._rang.wait()
        self._taken = True
        return self._call

    async def rings_within(self, seconds: float) -> bool:
        if not (self.connected or self._closed):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._rang.wait()
        return self.connected

    async def silent_for(self, seconds: float) -> None:
        """Return once there has been no call for that long."""
        while await self.rings_within(seconds):
            assert self._call
            await self._call.closed()


class Switchboard:
    """The lines of all machines that dial in, whichever driver started them."""

    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}

    def line(self, machine_id: str) -> Line:
        return self._lines.setdefault(machine_id, Line())

    def disconnect(self, machine_id: str) -> None:
        if line := self._lines.pop(machine_id, None):
            line.close()

    async def close(self) -> None:
        for line in self._lines.values():
            line.close()


class Caller:
    def __init__(self, line: Line) -> None:
        self._line = line

    async def connect(self) -> MessagePipe:
        return await self._line.pick_up()

    async def suspend(self) -> None:
        raise UnavailableError("A machine that dials in cannot be put to sleep.")

    async def stop(self, grace_seconds: float = 0) -> None:
        self._line.hang_up()

    async def wait(self) -> str:
        await self._line.silent_for(REDIAL_GRACE_SECONDS)
        return "The machine is not connected. It comes back when it dials in again."


class DialOutDriver:
    name = "dial-out"
    abilities = Abilities(
        sleeps=False, snapshots=False, checkpoints=False, isolated=False, sudo=False, agent=False, local=False
    )

    def __init__(self, switchboard: Switchboard) -> None:
        self._switchboard = switchboard

    async def prepare(self) -> None:
        """The machine brings all that it needs."""

    async def start(self, spec: MachineSpec) -> Caller:
        line = self._switchboard.line(spec.id)
        if not await line.rings_within(REDIAL_GRACE_SECONDS):
            raise UnavailableError(AWAY)
        return Caller(line)

    async def resume(self, spec: MachineSpec) -> Caller:
        raise SnapshotError("A machine that dials in has no snapshot.")

    async def find(self, spec: MachineSpec) -> None:
        """It finds the server, by dialling again."""

    def is_suspended(self, spec: MachineSpec) -> bool:
        return False

    def resident_mib(self, spec: MachineSpec) -> int:
        return 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        """It has none."""

    def is_outdated(self, spec: MachineSpec) -> bool:
        return False

    def disk_path(self, spec: MachineSpec) -> Path:
        """Nothing is ever there: the files stay on the machine."""
        return spec.folder / "elsewhere"
