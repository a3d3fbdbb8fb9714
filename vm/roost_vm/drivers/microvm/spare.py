"""The spare disk: a first disk that is made before any machine needs it, and that one machine then takes.

It is named after what it was made from, so a change leaves it unused and never stale. It gets that name only when it
is whole and its VM has ended, and loses it for good before a user's VM can write to it.
"""

import asyncio
import hashlib
import os
import shutil
from pathlib import Path

from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.durable import flush
from roost_vm.image.builder import Image

FOLDER_NAME = "spare-disks"
ROOM_TO_MAKE, ROOM_TO_KEEP = 8, 4
"""How much must be free, in roots."""


class SpareDisk:
    def __init__(self, beside: Path) -> None:
        """`beside` is on the machines' file system."""
        self.folder = beside.with_name(FOLDER_NAME)
        self.workshop = MachineFolder(self.folder / "workshop")

    def path(self, image: Image, size_gib: int, contents: str) -> Path:
        """`contents` names what was written to it that a machine's first boot would bring up to date anyway."""
        return self.folder / f"{_kind(image, size_gib)}-{contents}.img"

    def disks(self) -> list[Path]:
        return list(self.folder.glob("*.img"))

    def has_room(self, image: Image) -> bool:
        roots = ROOM_TO_KEEP if self.disks() else ROOM_TO_MAKE
        return shutil.disk_usage(self.folder.parent).free >= roots * image.root.stat().st_blocks * 512

    async def put(self, path: Path) -> None:
        """Make the workshop's disk the spare."""
        os.chown(self.workshop.disk, os.geteuid(), os.getegid())  # A later VMM may get the workshop's uid.
        await asyncio.to_thread(flush, self.workshop.disk)
        self.workshop.disk.rename(path)

    async def give(self, image: Image, size_gib: int, machine: MachineFolder) -> None:
        """Do nothing if the machine has a disk, or no spare suits it."""
        if machine.disk.exists():
            return
        for spare in self.folder.glob(f"{_kind(image, size_gib)}-*.img"):
            try:
                spare.rename(machine.disk)
            except OSError:  # as across file systems
                return
            await asyncio.to_thread(flush, self.folder, machine.path)
            return


def _kind(image: Image, size_gib: int) -> str:
    return hashlib.sha256(repr((image.root.name, image.code.name, size_gib)).encode()).hexdigest()[:16]
