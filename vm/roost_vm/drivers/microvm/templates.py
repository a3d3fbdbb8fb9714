"""Templates: guests that were booted, warmed and saved before they knew any user, one for each image and size.

Each is an entry in the cache, named after all that it depends on, so a change leaves it unused and never stale. Each of
its files is named after its checksum, since a VMM would run damaged memory against a user's disk.
"""

import asyncio
import collections
import contextlib
import errno
import functools
import logging
import os
import re
import shutil
import time
import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.instance import Launch, VmInstance
from roost_vm.drivers.microvm.snapshot import Stamp
from roost_vm.drivers.microvm.template_guest import warm
from roost_vm.drivers.microvm.vmm import Shape, Vmm
from roost_vm.drivers.process import Process
from roost_vm.errors import RoostError
from roost_vm.image import code, layout
from roost_vm.image.builder import Image, Images
from roost_vm.image.cache import Cache, remove_tree
from roost_vm.image.programs import require, run
from roost_vm.tied import tied

log = logging.getLogger(__name__)

BUILD_SECONDS = 900
UNUSED_SECONDS = 3600
"""A template that no server holds stays this long, so that it outlasts a restart."""
MAX_FAILURES = 2
"""In a row, of one template. Machines then boot in the ordinary way for `RETRY_SECONDS`."""
RETRY_SECONDS = 3600
READ_BYTES = 4 * 1024 * 1024

Boot = Callable[[MachineFolder, Image, Launch, int], Awaitable[VmInstance]]


class Need(NamedTuple):
    profile: str
    shape: Shape


@dataclass(frozen=True)
class Template:
    folder: Path
    files: dict[str, Path]
    """By the names under which the VMM looks for them."""
    stamps: list[Stamp | None]

    @property
    def is_unchanged(self) -> bool:
        return self.stamps == [Stamp.of(file) for file in self.files.values()]


class Templates:
    def __init__(
        self, vmm: Vmm, images: Images, workshop: MachineFolder, boot: Boot, version: Callable[[], Awaitable[str]]
    ) -> None:
        """`boot` starts a guest in `workshop`, which is this object's alone, and is handed its lock."""
        self._vmm = vmm
        self._images = images
        self._workshop = workshop
        self._boot = boot
        self._version = version
        self._cache = Cache(images.cache_folder / "templates")
        self._checked: dict[Path, Template] = {}
        self._failures: collections.defaultdict[Path, list[float]] = collections.defaultdict(list)
        self._keeping = asyncio.Lock()

    async def find(self, image: Image, launch: Launch) -> Template | None:
        """The template, if it is built and whole. This never waits for a build."""
        return await self._check(self._entry(image, launch))

    def files(self) -> list[Path]:
        return [file for template in self._checked.values() for file in template.files.values()]

    def worked(self, template: Template) -> None:
        self._failures.pop(template.folder, None)

    async def discard(self, template: Template) -> None:
        """For one that did not start. Machines that run from it keep what they have open."""
        if self._checked.get(template.folder) is template:
            self._failures[template.folder].append(time.monotonic())
            await self._remove(template.folder)

    async def keep(self, needs: Iterable[Need]) -> None:
        """Build those that are missing, one at a time, and let go of all others. Failures are only logged."""
        async with self._keeping:
            cache, kept = Cache(self._cache.folder), set()
            with _logged("An unfinished template could not be cleared away"):
                await self._clear_workshop()
            for need in needs:
                with _logged(f"There is no template for the profile {need.profile}, so its machines boot slowly"):
                    kept.add(await self._keep_one(cache, need))
            self._cache = cache  # The earlier one's hold on its entries ends with it.
            self._checked = {entry: template for entry, template in self._checked.items() if entry in kept}
            with _logged("Old templates could not be removed"):
                await asyncio.to_thread(cache.collect, UNUSED_SECONDS)

    async def _keep_one(self, cache: Cache, need: Need) -> Path:
        image = await self._images.get(need.profile, own_root=False)
        launch = Launch(await self._version(), need.shape)
        entry = self._entry(image, launch)
        await self._check(entry)
        if sum(time.monotonic() - at < RETRY_SECONDS for at in self._failures[entry]) < MAX_FAILURES:
            try:
                await cache.fill(entry, functools.partial(self._build, image, launch))
            except (RoostError, OSError):
                self._failures[entry].append(time.monotonic())
                raise
            await self._check(entry)
        return entry

    def _entry(self, image: Image, launch: Launch) -> Path:
        boot_files = [file.name for file in image.boot_files.values()]
        return self._cache.entry(self._vmm.name, (boot_files, launch, self._vmm.settings, _host()))

    async def _check(self, entry: Path) -> Template | None:
        """Reads a template once, and again only if its files have changed."""
        if (known := self._checked.get(entry)) and known.is_unchanged:
            return known
        if not entry.exists():
            return None
        files = {file.name.partition("-")[0]: file for file in entry.glob("*")}
        template = Template(entry, files, [Stamp.of(file) for file in files.values()])
        with contextlib.suppress(OSError):
            if files.keys() == set(self._vmm.snapshot_files) and await asyncio.to_thread(_is_whole, template):
                self._checked[entry] = template
                return template
        log.warning("The template %s is damaged, and will be built again", entry)
        await self._remove(entry)
        return None

    async def _remove(self, entry: Path) -> None:
        self._checked.pop(entry, None)
        with contextlib.suppress(OSError):  # Another server may have been quicker.
            await asyncio.to_thread(remove_tree, entry.rename(entry.with_suffix(f".{time.time_ns()}")))

    async def _build(self, image: Image, launch: Launch, draft: Path) -> None:
        folder, started = self._workshop, time.monotonic()
        try:
            async with asyncio.timeout(BUILD_SECONDS):
                async with folder.locked() as lock:
                    folder.disk.write_bytes(bytes(layout.PLACEHOLDER_BYTES))
                    instance = await self._boot(folder, image, launch, lock)
                try:
                    await warm(instance)
                    await instance.suspend()
                finally:
                    await instance.stop()
            for name in self._vmm.snapshot_files:
                # A copy has the server as its owner again, and nothing that the VMM left open leads to it.
                copy = tied(*require("cp"), "--sparse=always", folder.snapshot / name, draft / name)
                await run(copy, doing="Storing the template")
                (draft / name).chmod(0o444)
                (draft / name).rename(draft / f"{name}-{await asyncio.to_thread(_checksum, draft / name)}")
        finally:
            await self._clear_workshop()
        seconds = time.monotonic() - started
        log.info(
            "Built a template of %d vCPUs and %d MiB in %.0f s", launch.shape.vcpus, launch.shape.memory_mib, seconds
        )

    async def _clear_workshop(self) -> None:
        """Also of a guest that a killed server left running."""
        if self._workshop.path.exists():
            if process := Process.adopt(self._workshop.record):
                await process.stop()
            self._vmm.clear(self._workshop)
            await asyncio.to_thread(shutil.rmtree, self._workshop.path)


@contextlib.contextmanager
def _logged(consequence: str) -> Iterator[None]:
    try:
        yield
    except (RoostError, OSError) as error:
        log.warning("%s: %s", consequence, str(error) or "it took too long")


@functools.cache
def _host() -> object:
    """A saved guest expects the processor that it booted on, and the devices that the drivers' code gave it."""
    fields = r"^(?:model name|flags|Features|CPU part)\s*:.*"
    processor = sorted(set(re.findall(fields, Path("/proc/cpuinfo").read_text(), re.MULTILINE)))
    return processor, os.uname().release, code.fingerprint(code.read_folder(Path(__file__).parents[1]))


def _is_whole(template: Template) -> bool:
    return all(file.name == f"{name}-{_checksum(file)}" for name, file in template.files.items())


def _checksum(path: Path) -> str:
    """Of the size, and of each part that is not all zeros with its place. Holes are not read."""
    with path.open("rb", buffering=0) as file:
        size, total = os.fstat(file.fileno()).st_size, 0
        for offset in range(0, size, READ_BYTES):
            if _has_data(file.fileno(), offset):
                part = os.pread(file.fileno(), READ_BYTES, offset)
                if part != bytes(len(part)):
                    total = zlib.crc32(part, zlib.crc32(offset.to_bytes(8), total))
    return f"{size:x}{total:08x}"


def _has_data(descriptor: int, offset: int) -> bool:
    try:
        return os.lseek(descriptor, offset, os.SEEK_DATA) < offset + READ_BYTES
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return False
