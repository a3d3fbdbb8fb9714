"""What the server may ask of a driver. Everything else travels over the link."""

from pathlib import Path
from typing import Protocol, runtime_checkable

import msgspec

from roost_vm.errors import RoostError
from roost_vm.link.pipe import Pipe


class MachineSpec(msgspec.Struct, frozen=True):
    id: str
    folder: Path
    """Holds everything the driver keeps for this machine: its disk, snapshot, logs and process record."""
    vcpus: int
    memory_mib: int
    disk_gib: int
    profile: str = "default"


class Abilities(msgspec.Struct, frozen=True):
    """What a driver's machines can do. The app shows these."""

    sleeps: bool
    """`suspend` and `resume` work."""
    snapshots: bool
    """Asleep, the machine has no process, holds no memory, and outlives the server."""
    checkpoints: bool
    isolated: bool
    """The machine has its own kernel."""
    sudo: bool
    agent: bool = True
    files: bool = True
    """It serves files, previews and commands, as well as terminals."""
    local: bool = True
    """The machine uses this host's memory."""
    outlives_server: bool = False
    """A server that stops leaves the machine running, for the next one to adopt."""


class SnapshotError(RoostError):
    """The snapshot cannot be used, for the reason given. It has been dropped, and a cold boot will work."""


class DiskLostError(RoostError):
    """The user's files are gone, as the message tells them. Starting again gives the machine a fresh disk."""


class Instance(Protocol):
    """One running machine."""

    async def connect(self) -> Pipe:
        """Return a fresh pipe to the guest, trying until it listens. The caller sets the time limit."""

    async def suspend(self) -> None:
        """Put the machine to sleep; the caller has synced the guest and closed the link. This instance is then spent.

        On failure nothing half-saved is left usable, and the caller calls `stop`.
        """

    async def stop(self, grace_seconds: float = 0) -> None:
        """Wait that long for a guest that was asked to shut down, then end it, leaving no process, socket or mount."""

    async def wait(self) -> str:
        """Return, once the machine's process has ended, a sentence that says why."""


class Driver(Protocol):
    name: str
    abilities: Abilities

    async def prepare(self) -> None:
        """Make sure that machines can start, building or downloading what is missing, or raise the fix."""

    async def start(self, spec: MachineSpec) -> Instance:
        """Boot cold, creating or growing the disk as needed, and dropping any snapshot."""

    async def resume(self, spec: MachineSpec) -> Instance:
        """Wake a suspended machine, or raise `SnapshotError`.

        After any other error, a machine that `is_suspended` still is left so, and the next wake tries again.
        """

    async def find(self, spec: MachineSpec) -> Instance | None:
        """Adopt a machine left running by an earlier server, or clear away what is left of one.

        A suspended machine is left as it is, and gives None.
        """

    def is_suspended(self, spec: MachineSpec) -> bool: ...

    def resident_mib(self, spec: MachineSpec) -> int:
        """The host memory that a suspended machine still holds: none, where it is a snapshot."""

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        """Turn a suspended machine into one that is off."""

    def is_outdated(self, spec: MachineSpec) -> bool:
        """Whether the machine runs, or sleeps on, an older roost than a cold boot would give it."""

    def disk_path(self, spec: MachineSpec) -> Path:
        """The file or folder that holds the user's files. While the machine is off it may be copied or replaced."""


@runtime_checkable
class Remote(Protocol):
    """A driver that keeps the user's files somewhere other than `disk_path`."""

    async def erase(self, spec: MachineSpec) -> None:
        """Delete the files of a machine that is off."""


@runtime_checkable
class Alerting(Protocol):
    """An instance to which its host may do something that the user must hear of."""

    async def next_alert(self) -> str: ...


@runtime_checkable
class Watched(Protocol):
    """An instance whose disk, and perhaps whose memory, nothing limits unless the server watches it."""

    @property
    def paused(self) -> bool: ...

    async def disk_bytes(self) -> int: ...

    async def memory_bytes(self) -> int | None:
        """None where the kernel holds the machine to its memory."""

    async def pause(self) -> None:
        """Stop the programs that run now, but not what the user needs to clean up. A sleep leaves them stopped."""

    def carry_on(self) -> None: ...
