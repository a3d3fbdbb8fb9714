"""The driver for real VMs, whichever VMM runs them."""

import asyncio
import functools
from pathlib import Path

import msgspec

from roost_vm.drivers.contract import Abilities, MachineSpec, SnapshotError
from roost_vm.drivers.microvm.console import Console
from roost_vm.drivers.microvm.folder import BootFileCopies, MachineFolder, discard
from roost_vm.drivers.microvm.instance import Launch, VmInstance
from roost_vm.drivers.microvm.snapshot import Snapshot
from roost_vm.drivers.microvm.vmm import Shape, Vmm
from roost_vm.drivers.process import Process
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.image.builder import Images
from roost_vm.image.profile import DEFAULT

RECOVER_SECONDS = 120
"""An adopted VMM may be in the middle of writing a snapshot, and answers only afterwards."""


class VmDriver:
    abilities = Abilities(sleeps=True, snapshots=True, checkpoints=True, isolated=True, sudo=True)

    def __init__(self, vmm: Vmm, images: Images, copies: Path) -> None:
        """`copies` is a folder on the machines' file system, used only if the cache is on another."""
        self.name = vmm.name
        self.vmm = vmm
        self._images = images
        self._copies = BootFileCopies(copies)
        self._version: str | None = None

    async def prepare(self) -> None:
        self._version = await self.vmm.prepare()
        await self._images.get()
        await asyncio.to_thread(self._images.cache.collect)
        self._collect_copies()

    async def start(self, spec: MachineSpec) -> VmInstance:
        folder = MachineFolder(spec.folder)
        image = await self._images.get(spec.profile, own_root=not folder.disk.exists())
        launch = Launch(await self._vmm_version(), Shape(spec.vcpus, spec.memory_mib))
        try:
            async with folder.locked() as lock:
                Snapshot(folder).drop()
                await folder.provide_disk(image.root, spec.disk_gib)
                await folder.pin(image.boot_files.values(), self._copies)
                self._collect_copies()
                return await self._launch(folder, launch, lock, restoring=False)
        except OSError as error:
            raise UnavailableError(f"The machine could not be started: {error}") from None

    async def resume(self, spec: MachineSpec) -> VmInstance:
        folder = MachineFolder(spec.folder)
        snapshot, version = Snapshot(folder), await self._vmm_version()
        async with folder.locked() as lock:
            try:
                manifest = await asyncio.to_thread(snapshot.consume, version)
                return await self._launch(folder, Launch(version, manifest.shape), lock, restoring=True)
            except (RoostError, OSError) as error:
                self._turned_off(folder)
                if isinstance(error, SnapshotError):
                    raise
                raise SnapshotError(f"The machine's snapshot could not be loaded. {error}") from None
            finally:
                self._forget_snapshot(folder)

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
        own = self._images.built(spec.profile)
        image, pinned = own or self._images.built(DEFAULT), MachineFolder(spec.folder).pinned()
        if image is None:
            return False
        comparable = {role: file for role, file in image.boot_files.items() if own or role != "skills"}
        return any(role in pinned and pinned[role].name != file.name for role, file in comparable.items())

    def disk_path(self, spec: MachineSpec) -> Path:
        return MachineFolder(spec.folder).disk

    async def _vmm_version(self) -> str:
        self._version = self._version or await self.vmm.prepare()
        return self._version

    async def _launch(self, folder: MachineFolder, launch: Launch, lock: int, *, restoring: bool) -> VmInstance:
        saved = {name: folder.snapshot / name for name in self.vmm.snapshot_files if restoring}
        folder.make_workplace(self.vmm.workplace(folder), {"disk": folder.disk, **folder.pinned(), **saved})
        (folder.run / "launch.json").write_bytes(msgspec.json.encode(launch))
        argv = self.vmm.command(folder, launch.shape, lock, restoring=restoring)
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
            await instance.watching(self.vmm.restore(folder) if restoring else self.vmm.boot(folder, launch.shape))
        except BaseException:
            await instance.stop()
            raise
        return instance

    async def _adopt(self, folder: MachineFolder, process: Process) -> VmInstance | None:
        try:
            launch = msgspec.json.decode((folder.run / "launch.json").read_bytes(), type=Launch)
        except (OSError, msgspec.DecodeError):
            return None
        instance = self._instance(folder, launch, process, Console(folder))
        try:
            running = await asyncio.wait_for(instance.watching(self.vmm.recover(folder)), RECOVER_SECONDS)
        except (RoostError, TimeoutError):
            running = False
        if not running:
            await instance.stop()
            return None
        self._forget_snapshot(folder)
        return instance

    def _forget_snapshot(self, folder: MachineFolder) -> None:
        """A VMM keeps open what it still needs. The next snapshot must not be written into those same files."""
        for name in self.vmm.snapshot_files:
            discard(folder.workplace / name)
        Snapshot(folder).drop()

    def _instance(self, folder: MachineFolder, launch: Launch, process: Process, console: Console) -> VmInstance:
        return VmInstance(self.vmm, folder, launch, process, console, functools.partial(self._turned_off, folder))

    def _turned_off(self, folder: MachineFolder) -> None:
        folder.unpin()
        self._collect_copies()

    def _collect_copies(self) -> None:
        if image := self._images.built(DEFAULT):
            self._copies.collect([file.name for file in image.boot_files.values()])
