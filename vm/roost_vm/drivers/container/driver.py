"""Starts containers. A machine's disk is a folder:

base     names the layer that is its root
upper/   what differs from that, as overlayfs keeps it
work/    overlayfs's own
"""

import asyncio
import contextlib
import os
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from roost_vm.drivers.container import ids, launch, layers
from roost_vm.drivers.container.instance import Container
from roost_vm.drivers.container.launch import Plan
from roost_vm.drivers.container.layers import BASE_NAME, DISK_NAME, Layers
from roost_vm.drivers.contract import Abilities, MachineSpec
from roost_vm.drivers.process import Process
from roost_vm.drivers.sandbox.bubblewrap import MEMORY_EVENTS
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.instance import SOCKET_NAME, log_path, record_path
from roost_vm.drivers.sandbox.shared_kernel import SharedKernelDriver
from roost_vm.durable import flush
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.image import layout
from roost_vm.image.builder import Images
from roost_vm.image.profile import DEFAULT
from roost_vm.image.programs import run, together
from roost_vm.image.root import require_builder
from roost_vm.programs import EVENTS_VARIABLE

ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
PROCESSORS = "/sys/devices/system/cpu"
"""All of /sys that a container sees. Numerical libraries do not start without it."""
NEEDS = (
    "They need Linux 5.19 or later with user namespaces, and the state folder on a local file system such as ext4, "
    "XFS or Btrfs. On Ubuntu, run `scripts/allow-sandboxes`. In a container, roost needs --privileged."
)


class ContainerDriver(SharedKernelDriver):
    name = "container"
    abilities = Abilities(sleeps=True, snapshots=False, checkpoints=True, isolated=False, sudo=True)
    _instance = Container

    def __init__(self, images: Images, layers_folder: Path, machines: Path, cgroups: Cgroups | None = None) -> None:
        """`machines` has the folder of every machine that uses the layers."""
        super().__init__(cgroups)
        self._images = images
        self._layers = Layers(layers_folder)
        self._machines = machines

    async def prepare(self) -> None:
        if self._code:
            return
        await self.try_out()
        root, binds = await together(self._root(DEFAULT), self._guests_files(DEFAULT))
        await self._layers.collect(self._machines, [each.name for each in (root, *binds.values())])
        await asyncio.to_thread(self._images.cache.collect)
        self._code = f"{binds[layout.SYSTEM].name} {binds[layout.CODE].name}"

    async def try_out(self) -> None:
        """Start an empty container, which takes no image, or raise the fix."""
        ids.of_files()
        require_builder()
        self._cgroups.enable_controllers()
        nearest = next(folder for folder in self._layers.folder.parents if folder.exists())
        trial = Path(tempfile.mkdtemp(prefix=".roost-trial-", dir=nearest))
        try:
            trial.chmod(0o755)
            await layers.make_folders(trial / "base", trial / "upper", trial / "work")
            await run(_launcher(Plan(str(trial / "base"), str(trial))), doing="A trial container")
        except RoostError as error:
            raise RoostError(f"Containers do not run on this host. {str(error).rstrip('.')}. {NEEDS}") from None
        finally:
            await layers.remove(trial) if any(trial.iterdir()) else trial.rmdir()

    async def _root(self, profile: str) -> Path:
        return await self._layers.of_archive(await self._images.root_archive(profile))

    async def _guests_files(self, profile: str) -> dict[str, Path]:
        """By where they appear, the outer first."""
        system, code, skills = await self._images.guest_disks(profile)
        return {
            layout.CODE: await self._layers.of_disk(code),
            layout.SYSTEM: await self._layers.of_disk(system, "/usr"),  # Python. Docker would not run here.
            layout.SKILLS: await self._layers.of_disk(skills),
        }

    async def start(self, spec: MachineSpec) -> Container:
        await self.prepare()
        binds = await self._guests_files(spec.profile)
        async with self._claimed(spec) as lock:
            base = await self._provide_disk(spec)
            boot = self._begin_boot(spec, [each.name for each in (base, *binds.values())])
            binds[PROCESSORS] = Path(PROCESSORS)
            if events := boot.cgroups.memory_events:
                binds[MEMORY_EVENTS] = events
            with log_path(spec.folder).open("wb") as log, _listening(spec.folder / "link") as listener:
                python = self._images.architecture.python(layout.SYSTEM)
                plan = Plan(
                    str(base),
                    str(self.disk_path(spec).absolute()),
                    {target: str(source) for target, source in binds.items()},
                    spec.memory_mib << 19,
                    [*python, "-m", "roost_vm.guest.container", str(listener), str(lock)],
                )
                process = Process.spawn(
                    _launcher(plan),
                    record_path(spec.folder),
                    output=log.fileno(),
                    env=ENVIRONMENT | {EVENTS_VARIABLE: MEMORY_EVENTS},
                    pass_fds=[listener, lock],
                    cgroups=boot.cgroups.paths,
                    max_file_bytes=spec.disk_gib << 30,
                )
        return Container(spec.folder, process, boot)

    async def _provide_disk(self, spec: MachineSpec) -> Path:
        """Make the disk unless there is one, and return the root beneath it."""
        disk = self.disk_path(spec)
        if not disk.exists():
            root, draft = await self._root(spec.profile), disk.with_suffix(".new")
            await layers.remove(draft)
            draft.mkdir()
            draft.chmod(0o755)
            (draft / BASE_NAME).write_text(root.name)
            await layers.make_folders(draft / "upper", draft / "work")
            await asyncio.to_thread(flush, draft / BASE_NAME, draft)
            await asyncio.to_thread(flush, draft.rename(disk).parent)
        base = self._layers.folder / (disk / BASE_NAME).read_text()
        if not base.is_dir():
            raise UnavailableError(
                f"The Debian beneath the machine's files is missing from the server, at {base}. "
                "Ask the admin to restore it from a backup. A reset would mend this too, and erase the files."
            )
        return base

    def disk_path(self, spec: MachineSpec) -> Path:
        return spec.folder / DISK_NAME


def _launcher(plan: Plan) -> list[str]:
    return [*ids.python(launch.__name__), msgspec.json.encode(plan).decode()]


@contextlib.contextmanager
def _listening(folder: Path) -> Iterator[int]:
    """The link's socket, which the guest inherits, and so needs no folder of the host's to write in."""
    folder.mkdir(exist_ok=True)
    short = os.open(folder, os.O_PATH)  # Its name fits in a socket address however long the real path is.
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"/proc/self/fd/{short}/{SOCKET_NAME}")
            listener.listen()
            yield listener.fileno()
    finally:
        os.close(short)
