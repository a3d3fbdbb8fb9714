"""The driver for real VMs, whichever VMM runs them."""

import asyncio
import functools
import logging
from pathlib import Path

import msgspec

from roost_vm.drivers.contract import Abilities, MachineSpec, SnapshotError
from roost_vm.drivers.microvm.console import Console
from roost_vm.drivers.microvm.folder import BootFileCopies, MachineFolder, discard
from roost_vm.drivers.microvm.instance import Launch, VmInstance
from roost_vm.drivers.microvm.snapshot import Snapshot
from roost_vm.drivers.microvm.spare import SpareDisk
from roost_vm.drivers.microvm.template_guest import hand_over
from roost_vm.drivers.microvm.templates import Template, Templates
from roost_vm.drivers.microvm.vmm import Origin, Shape, Vmm
from roost_vm.drivers.process import Process
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.image.builder import Image, Images
from roost_vm.image.profile import DEFAULT
from roost_vm.tasks import within

log = logging.getLogger(__name__)

WORKSHOP = "template-workshop"
CLONE_SECONDS = 60
RECOVER_SECONDS = 120
"""An adopted VMM may be in the middle of writing a snapshot, and answers only afterwards."""


class VmDriver:
    abilities = Abilities(sleeps=True, snapshots=True, checkpoints=True, isolated=True, sudo=True)

    def __init__(self, vmm: Vmm, images: Images, copies: Path, *, use_templates: bool = True) -> None:
        """`copies` is a folder on the machines' file system, used only if the cache is on another."""
        self.name = vmm.name
        self.vmm = vmm
        self.images = images
        self._copies = BootFileCopies(copies)
        self._version: str | None = None
        self.spare = SpareDisk(beside=copies)
        workshop = MachineFolder(copies.with_name(WORKSHOP) / vmm.name)
        self.templates = Templates(vmm, images, workshop, self._boot, self._vmm_version) if use_templates else None

    async def prepare(self) -> None:
        self._version = await self.vmm.prepare()
        await self.images.get()
        await asyncio.to_thread(self.images.cache.collect)
        self._collect_copies()

    async def start(self, spec: MachineSpec) -> VmInstance:
        folder = MachineFolder(spec.folder)
        image = await self.images.get(spec.profile, own_root=not folder.disk.exists())
        launch = Launch(await self._vmm_version(), Shape(spec.vcpus, spec.memory_mib))
        try:
            async with folder.locked() as lock:
                Snapshot(folder).drop()
                await self.spare.give(image, spec.disk_gib, folder)
                await folder.provide_disk(image.root, spec.disk_gib)
                cloned = await self._try_template(folder, image, launch, lock)
                return cloned or await self._boot(folder, image, launch, lock)
        except OSError as error:
            raise UnavailableError(f"The machine could not be started: {error}") from None

    async def resume(self, spec: MachineSpec) -> VmInstance:
        folder = MachineFolder(spec.folder)
        snapshot, version = Snapshot(folder), await self._vmm_version()
        async with folder.locked() as lock:
            try:
                manifest = await asyncio.to_thread(snapshot.consume, version, self.vmm.snapshot_files)
                return await self._launch(folder, Launch(version, manifest.shape), lock, Origin.SNAPSHOT)
            except (RoostError, OSError) as error:
                self._turned_off(folder)
                if isinstance(error, SnapshotError):
                    raise
                raise SnapshotError(f"The machine's snapshot could not be loaded. {error}") from None
            finally:
                self._forget_snapshot(folder, but_for=self.vmm.updated_files)

    async def find(self, spec: MachineSpec) -> VmInstance | None:
        folder = MachineFolder(spec.folder)
        if process := Process.adopt(folder.record):
            if instance := await self._adopt(folder, process):
                return instance
            await process.stop()
        if folder.run.exists() or (folder.boot.exists() and not self.is_suspended(spec)):
            async with folder.locked():
                self.vmm.clear(folder)
                folder.clear_workplace()
                if not self.is_suspended(spec):
                    Snapshot(folder).drop()
                    self._turned_off(folder)
        return None

    def is_suspended(self, spec: MachineSpec) -> bool:
        return Snapshot(MachineFolder(spec.folder)).exists

    def resident_mib(self, spec: MachineSpec) -> int:
        return 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        folder = MachineFolder(spec.folder)
        if folder.snapshot.exists():
            async with folder.locked():
                Snapshot(folder).drop()
                self._turned_off(folder)

    def is_outdated(self, spec: MachineSpec) -> bool:
        own = self.images.built(spec.profile)
        image, pinned = own or self.images.built(DEFAULT), MachineFolder(spec.folder).pinned()
        if image is None:
            return False
        comparable = {role: file for role, file in image.boot_files.items() if own or role != "skills"}
        return any(role in pinned and pinned[role].name != file.name for role, file in comparable.items())

    def disk_path(self, spec: MachineSpec) -> Path:
        return MachineFolder(spec.folder).disk

    async def _vmm_version(self) -> str:
        self._version = self._version or await self.vmm.prepare()
        return self._version

    async def _try_template(self, folder: MachineFolder, image: Image, launch: Launch, lock: int) -> VmInstance | None:
        """The guest has not touched its disk by the time that this can fail, so an ordinary boot may follow."""
        if not (self.templates and (template := await self.templates.find(image, launch))):
            return None
        await self._pin(folder, image)
        try:
            await Snapshot(folder).copy_in({name: template.files[name] for name in self.vmm.own_files})
        except (RoostError, OSError) as error:  # The host's disk may be full, which is no fault of the template.
            log.warning("The template %s could not be copied, so the machine boots: %s", template.folder, error)
            Snapshot(folder).drop()
            return None
        try:
            async with asyncio.timeout(CLONE_SECONDS):
                instance = await self._launch(folder, launch, lock, Origin.TEMPLATE, template)
        except (RoostError, OSError) as error:  # which a timeout is
            log.warning("The template %s did not start, so the machine boots: %r", template.folder, error)
            await self.templates.discard(template)
            return None
        self.templates.worked(template)
        return instance

    async def _boot(self, folder: MachineFolder, image: Image, launch: Launch, lock: int) -> VmInstance:
        await self._pin(folder, image)
        return await self._launch(folder, launch, lock, Origin.KERNEL)

    async def _pin(self, folder: MachineFolder, image: Image) -> None:
        await folder.pin(image.boot_files.values(), self._copies)
        self._collect_copies()

    async def _launch(
        self, folder: MachineFolder, launch: Launch, lock: int, origin: Origin, template: Template | None = None
    ) -> VmInstance:
        names = {Origin.SNAPSHOT: self.vmm.snapshot_files, Origin.TEMPLATE: self.vmm.own_files}.get(origin, ())
        saved = {name: folder.snapshot / name for name in names}
        folder.make_workplace(self.vmm.workplace(folder), {"disk": folder.disk, **folder.pinned(), **saved})
        for name, file in template.files.items() if template else ():
            if name not in saved:
                await self._copies.link(file, folder.workplace / name)
        if not template:
            self._allow_adoption(folder, launch)
        argv = self.vmm.command(folder, launch.shape, lock, origin)
        console = Console(folder)
        try:
            process = Process.spawn(
                argv, folder.record, output=console.descriptor, cwd=folder.workplace, pass_fds=[lock]
            )
        except BaseException:
            console.close()
            raise
        instance = self._instance(folder, launch, process, console)
        try:
            if origin is Origin.KERNEL:
                await instance.watching(self.vmm.boot(folder, launch.shape))
            else:
                await instance.watching(self.vmm.restore(folder, origin))
            if template:
                await instance.watching(self.vmm.announce_disk(folder))
                await hand_over(instance)
                self._forget_snapshot(folder)
                self._allow_adoption(folder, launch)
        except BaseException:
            await instance.stop()
            raise
        return instance

    def _allow_adoption(self, folder: MachineFolder, launch: Launch) -> None:
        (folder.run / "launch.json").write_bytes(msgspec.json.encode(launch))

    async def _adopt(self, folder: MachineFolder, process: Process) -> VmInstance | None:
        try:
            launch = msgspec.json.decode((folder.run / "launch.json").read_bytes(), type=Launch)
        except (OSError, msgspec.DecodeError):
            return None
        instance = self._instance(folder, launch, process, Console(folder))
        try:
            running = await within(instance.watching(self._recover(folder)), RECOVER_SECONDS)
        except (RoostError, TimeoutError):
            running = False
        if not running:
            await instance.stop()
            return None
        self._forget_snapshot(folder)
        return instance

    async def _recover(self, folder: MachineFolder) -> bool:
        """Also finish a wake that was cut short. Its guest has not run yet, so that is no second resume."""
        if await self.vmm.recover(folder):
            return True
        if not (folder.workplace / self.vmm.snapshot_files[0]).exists():
            return False
        await self.vmm.restore(folder, Origin.SNAPSHOT)
        return True

    def _forget_snapshot(self, folder: MachineFolder, but_for: tuple[str, ...] = ()) -> None:
        """A VMM keeps open what it still needs. A whole snapshot must not be written into those same files."""
        for name in set(self.vmm.snapshot_files) - {*but_for, *self.vmm.own_files}:
            discard(folder.workplace / name)
        Snapshot(folder).drop()

    def _instance(self, folder: MachineFolder, launch: Launch, process: Process, console: Console) -> VmInstance:
        return VmInstance(self.vmm, folder, launch, process, console, functools.partial(self._turned_off, folder))

    def _turned_off(self, folder: MachineFolder) -> None:
        folder.unpin()
        self._collect_copies()

    def _collect_copies(self) -> None:
        if image := self.images.built(DEFAULT):
            current = (*image.boot_files.values(), *(self.templates.files() if self.templates else ()))
            self._copies.collect([file.name for file in current])
