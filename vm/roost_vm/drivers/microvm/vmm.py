"""What differs between one VMM and another."""

import enum
from pathlib import Path
from typing import Protocol

import msgspec

from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.link import Pipe

KERNEL_ARGUMENTS = (
    "quiet",
    "panic=-1",
    "audit=0",
    "cryptomgr.notests",
    "transparent_hugepage=madvise",  # Half-empty huge pages would swell a snapshot.
    "raid=noautodetect",
)
DISKS = ("disk", "system", "code", "skills")
"""In the order that makes them vda to vdd. Only the first is writable."""


class Shape(msgspec.Struct, frozen=True):
    vcpus: int
    memory_mib: int


class Origin(enum.Enum):
    """What a VMM starts from."""

    KERNEL = enum.auto()
    SNAPSHOT = enum.auto()
    TEMPLATE = enum.auto()
    """A snapshot whose files other machines use too, and that must stay as it is."""


class Vmm(Protocol):
    """A VMM runs in its machine's workplace. There it finds `kernel`, `initramfs` and `DISKS` under those names.

    Methods raise `RoostError` or `OSError`. The caller sets their time limit, and watches the process meanwhile.
    """

    name: str
    snapshot_files: tuple[str, ...]
    """What `save` leaves in the workplace, and `restore` finds there. The first is the state."""
    updated_files: tuple[str, ...]
    """Those of them that `save` only brings up to date, if `restore` found them there and they have stayed."""
    own_files: tuple[str, ...]
    """Those of them that it may write to while the guest runs. They stay, and from a template it gets copies."""
    settings: object
    """Whatever else a saved guest keeps from its boot. Equal ones have equal `repr`s."""

    async def prepare(self) -> str:
        """Find the program, or raise the fix. Return its version: a snapshot is good only for an equal one."""

    def workplace(self, folder: MachineFolder) -> Path:
        """Where it should be, relative to the folder's `run`."""

    def command(self, folder: MachineFolder, shape: Shape, lock: int, origin: Origin) -> list[str]:
        """The argv of a process that keeps the descriptor `lock` open. The workplace is ready."""

    async def boot(self, folder: MachineFolder, shape: Shape) -> None: ...

    async def restore(self, folder: MachineFolder, origin: Origin) -> None: ...

    async def announce_disk(self, folder: MachineFolder) -> None:
        """Tell a restored guest the size of its disk, which was another when it was saved."""

    async def save(self, folder: MachineFolder) -> None:
        """Pause the guest and write its snapshot. The caller then ends the process."""

    async def recover(self, folder: MachineFolder) -> bool:
        """Get the guest running, wherever a killed server left it. False if it was never started."""

    async def connect(self, folder: MachineFolder) -> Pipe: ...

    def clear(self, folder: MachineFolder) -> None:
        """Remove what an ended process has left outside the folder."""
