"""An image, which is everything that a VM boots from, and the builder that makes its missing parts."""

import functools
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from roost_vm.errors import RoostError
from roost_vm.image import code, docker, kernel, modules, newer, root, system
from roost_vm.image.architecture import Architecture, architecture_named
from roost_vm.image.cache import Cache, default_cache_folder
from roost_vm.image.debian import SUITE, Debian
from roost_vm.image.profile import DEFAULT, Profile, Profiles
from roost_vm.image.programs import together

log = logging.getLogger(__name__)
Report = Callable[[str], None]

QUIET_SECONDS = 10


@dataclass(frozen=True)
class Image:
    """Each is a read-only file, named by its content."""

    kernel: Path
    initramfs: Path
    system: Path
    code: Path
    skills: Path
    root: Path

    @property
    def boot_files(self) -> dict[str, Path]:
        """What a running or sleeping VM depends on. The root template is only copied, once."""
        return {role: getattr(self, role) for role in ("kernel", "initramfs", "system", "code", "skills")}


class Progress(Protocol):
    """Told only about parts that have to be built."""

    def update(self, part: str, detail: str) -> None: ...

    def finished(self, part: str) -> None: ...


class LoggedProgress:
    def __init__(self) -> None:
        self._started: dict[str, float] = {}
        self._last_line = 0.0

    def update(self, part: str, detail: str) -> None:
        now = time.monotonic()
        if part not in self._started or now - self._last_line > QUIET_SECONDS:
            self._started.setdefault(part, now)
            self._last_line = now
            log.info("Building the VM image's %s: %s", part, detail)

    def finished(self, part: str) -> None:
        if started := self._started.pop(part, None):
            log.info("Built the VM image's %s in %.0f s", part, time.monotonic() - started)


class Images:
    """Hands out images of the guest code as it was when first asked, and keeps them in the cache while it lives."""

    def __init__(
        self,
        cache_folder: Path | None = None,
        *,
        profiles: Profiles | None = None,
        architecture: Architecture | None = None,
        mirror: str | None = None,
        conda_channel: str | None = newer.CHANNEL,
        progress: Progress | None = None,
    ) -> None:
        """With no `conda_channel`, machines get no Node, gh or uv."""
        self.cache_folder = cache_folder or default_cache_folder()
        self.cache = Cache(self.cache_folder / "images")
        self.profiles = profiles or Profiles()
        self.architecture = architecture or architecture_named()
        self._debian = Debian(self.architecture, mirror)
        self._conda_channel = conda_channel
        self._progress = progress or LoggedProgress()
        self._built: dict[str, Image] = {}

    def built(self, profile: str) -> Image | None:
        """The image that `get` last returned for this profile."""
        return self._built.get(profile)

    async def get(self, profile: str = DEFAULT, *, own_root: bool = True) -> Image:
        """Build whatever the cache lacks, independent parts side by side.

        A machine that has its disk already needs no `own_root`, and so never waits for a changed profile's.
        """
        chosen = self.profiles.load(profile)
        rooted = chosen if own_root else self.profiles.load(DEFAULT)
        try:
            (boot, system_disk, code_disk), skills, template = await together(
                self._kernel_system_and_code(), self._skills(chosen), self._root(rooted)
            )
        except OSError as error:
            raise RoostError(f"Cannot build the VM image in {self.cache.folder}: {error}") from None
        kernel_file, initramfs = _file(boot, "kernel"), _file(boot, "initramfs")
        self._built[profile] = Image(kernel_file, initramfs, system_disk, code_disk, skills, template)
        return self._built[profile]

    async def root_archive(self, profile: str = DEFAULT) -> Path:
        """What the root template is made from: a tar with numeric owners, compressed with zstd."""
        return await self._archive(self.profiles.load(profile))

    async def guest_disks(self, profile: str = DEFAULT) -> tuple[Path, Path, Path]:
        """The system, code and skills disks."""
        _, system_disk, code_disk = await self._kernel_system_and_code()
        return system_disk, code_disk, await self._skills(self.profiles.load(profile))

    def refresh(self) -> None:
        """Have later builds start again from Debian's current packages."""
        self.cache.folder.mkdir(parents=True, exist_ok=True)
        (self.cache.folder / "generation").write_text(str(time.time_ns()))

    async def runtime(self) -> Path:
        """The guest's Python, as a tree that also runs on this host."""
        build = functools.partial(system.build_runtime, self._debian)
        return await self._part("runtime", (self._release(), system.RUNTIME_RECIPE), build)

    async def code_disk(self, files: code.Files) -> Path:
        runtime = await self.runtime()
        entry = await self._part(
            "code",
            (runtime.name, code.fingerprint(files)),
            lambda folder, _: code.build_code(self.architecture, runtime, files, folder),
        )
        return _file(entry, "code")

    @functools.cached_property
    def _guest_code(self) -> code.Files:
        return code.guest_code()

    @functools.cached_property
    def _wheels(self) -> list[str]:
        return system.installed_versions(system.DISTRIBUTIONS)

    def _release(self) -> tuple[str, str, str]:
        generation = self.cache.folder / "generation"
        return SUITE, self.architecture.debian, generation.read_text() if generation.exists() else ""

    async def _kernel(self) -> Path:
        build = functools.partial(kernel.build_kernel, self._debian)
        return await self._part("kernel", (self._release(), kernel.RECIPE), build)

    async def _kernel_system_and_code(self) -> tuple[Path, Path, Path]:
        boot, runtime = await together(self._kernel(), self.runtime())
        build = functools.partial(system.build_system, self._debian, runtime, boot)
        recipe = (runtime.name, boot.name, self._wheels, system.MOUNT_POINTS, modules.RECIPE, docker.RECIPE)
        entry = await self._part("system", recipe, build)
        return boot, _file(entry, "system"), await self.code_disk(self._guest_code)

    async def _skills(self, profile: Profile) -> Path:
        files = code.skills_of(profile)
        entry = await self._part("skills", code.fingerprint(files), lambda folder, _: code.build_skills(files, folder))
        return _file(entry, "skills")

    async def _root(self, profile: Profile) -> Path:
        async def build(folder: Path, report: Report) -> None:
            await root.build_root(await self._archive(profile), folder, report)

        return _file(await self._part("root", (await self._archive_recipe(profile), root.PACK), build), "root")

    async def _archive(self, profile: Profile) -> Path:
        build = functools.partial(root.build_archive, self._debian, profile, await self.programs())
        return _file(await self._part("debian", await self._archive_recipe(profile), build), "debian")

    async def _archive_recipe(self, profile: Profile) -> object:
        programs = await self.programs()
        return self._release(), root.recipe(profile), programs and programs.name

    async def programs(self) -> Path | None:
        if not self._conda_channel:
            return None
        build = functools.partial(newer.build_programs, self.architecture, await self.runtime(), self._conda_channel)
        return await self._part("programs", (self._release(), newer.RECIPE), build)

    async def _part(self, part: str, recipe: object, build: Callable[[Path, Report], Awaitable[None]]) -> Path:
        entry = self.cache.entry(part, recipe)
        missing = not entry.exists()
        report = functools.partial(self._progress.update, part)
        if missing:
            report("starting")
        await self.cache.fill(
            entry, lambda draft: build(draft, report), lambda: report("waiting for another build of it")
        )
        if missing:
            self._progress.finished(part)
        return entry


def _file(entry: Path, kind: str) -> Path:
    for path in entry.glob(f"{kind}-*"):
        return path
    raise RoostError(f"The cached image part {entry} is incomplete. Remove that folder, and it will be built again.")
