"""The parts of images that containers mount, unpacked.

They are kept in the state folder and not in the cache: a container's disk holds only its changes to one root, which
can never be built again, and is worth nothing without it.
"""

import asyncio
import functools
import os
import subprocess
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from roost_vm.drivers.container import ids
from roost_vm.drivers.sandbox.instance import Boot
from roost_vm.errors import RoostError
from roost_vm.image.programs import require, run
from roost_vm.tied import tied

FOLDER_NAME = "layers"
DISK_NAME = "container"
BASE_NAME = "base"
"""In a disk: the file that names its root."""


class Layers:
    """Each is a folder with the name of the file that it came from, which is that of its content."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unpacking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def of_archive(self, archive: Path) -> Path:
        tar = ["tar", "--extract", "--zstd", "--numeric-owner", "--same-permissions", "--exclude=./dev/*", "--file=-"]
        return await self._unpack(archive, tar)

    async def of_disk(self, disk: Path, part: str = "/") -> Path:
        return await self._unpack(disk, [*require("debugfs"), "-R", f"rdump {part} .", "/dev/stdin"])

    async def _unpack(self, source: Path, program: list[str]) -> Path:
        layer, draft = self.folder / source.name, self.folder / f"{source.name}.new"
        async with self._unpacking[source.name]:
            if not layer.exists():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                try:
                    await remove(draft)
                    await make_folders(draft)
                    await _run_in(draft, program, source)
                    await run(["sync", "--file-system", draft], doing="Unpacking the image")
                    draft.rename(layer)
                finally:
                    await remove(draft)
        return layer

    async def collect(self, machines: Path, current: Collection[str]) -> None:
        """Remove those that no machine in that folder needs. Nothing may be unpacked or started meanwhile."""
        needed = {*current}
        for folder in machines.glob("*/"):
            boot = Boot.load(folder)
            needed.update(bases_in(folder), boot.layers if boot else ())
        for layer in list(self.folder.glob("*")):
            if layer.name not in needed:
                await remove(layer if layer.suffix else layer.rename(layer.with_suffix(".old")))


def base_of(disk: Path) -> str | None:
    """The name of the root beneath a disk, if it is a container's."""
    return (disk / BASE_NAME).read_text() if (disk / BASE_NAME).exists() else None


def bases_in(machine: Path) -> set[str]:
    """The roots beneath a machine's disk and its checkpoints."""
    return set(filter(None, map(base_of, [machine / DISK_NAME, *machine.glob("checkpoints/*/disk")])))


async def make_folders(*folders: Path) -> None:
    """That belong to a container's root."""
    owner = [f"--owner={ids.FILES}", f"--group={ids.FILES}"]
    await run([*ids.as_keeper(), "install", "--directory", *owner, "--", *folders], doing="Making a container's files")


async def remove(folder: Path) -> None:
    if folder.exists():
        await run(tied(*ids.as_keeper(), "rm", "-rf", "--one-file-system", "--", folder), doing=f"Removing {folder}")


async def _run_in(folder: Path, program: list[str], source: Path) -> None:
    """As a container's root, who can reach neither path, and so is handed both."""
    with source.open("rb") as content:
        start = functools.partial(asyncio.create_subprocess_exec, stdin=content, stderr=subprocess.PIPE, cwd=folder)
        process = await start(*tied(*ids.as_root(), *program), env={"PATH": os.defpath})
    try:
        _, output = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    # debugfs prints its version, and ends well whatever went wrong.
    complaints = [line for line in output.decode(errors="replace").splitlines() if not line.startswith("debugfs 1.")]
    if process.returncode or complaints:
        cause = complaints[0] if complaints else f"status {process.returncode}"
        raise RoostError(f"The image could not be unpacked in {folder.parent}: {cause}")
