"""Running a guest under QEMU: its command line, and its snapshots.

The guest's memory is a private mapping of the file `memory`, so a wake reads only what the guest touches, and a sleep
writes only what it changed. That file is never a template's own: QEMU opens it for writing, and punches a hole in it
wherever the guest reports free pages.
"""

import asyncio
import os
import re
from pathlib import Path

from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.sockets import attempts, connect_to
from roost_vm.drivers.microvm.vmm import DISKS, KERNEL_ARGUMENTS, Origin, Shape
from roost_vm.drivers.process import Record
from roost_vm.drivers.qemu.memory import write_back
from roost_vm.drivers.qemu.monitor import open_monitor
from roost_vm.errors import RoostError
from roost_vm.image.architecture import X86_64, Architecture
from roost_vm.image.programs import output_of, require
from roost_vm.link import Pipe, SocketPipe

OLDEST_VERSION = (6, 2)
PARALLEL_VERSION = (8, 1)
"""Before it, one vCPU may run stale code while another patches the kernel, which then panics."""
RUN_WITH_VERSION = (9, 1)
CODE_CACHE_MIB = 256
EMULATION_ARGUMENTS = (
    "mitigations=off",  # They guard against flaws of real processors.
    "norandmaps",  # QEMU translates code anew for each address that it is loaded at.
    "nokaslr",
    "init_on_alloc=0",
)


class Qemu:
    name = "qemu"
    snapshot_files: tuple[str, ...] = ("state", "memory")
    updated_files: tuple[str, ...] = ("memory",)
    own_files: tuple[str, ...] = ("memory",)

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._program = f"qemu-system-{architecture.machine}"
        self._version = OLDEST_VERSION
        self._clock_arguments = _clock_arguments()
        self.settings: object = self._clock_arguments

    async def prepare(self) -> str:
        [self._program] = require(self._program)
        found = re.search(r"version ((\d+)\.(\d+)\S*)", await output_of(self._program, "--version"))
        if not found or (int(found[2]), int(found[3])) < OLDEST_VERSION:
            raise RoostError(f"{self._program} is too old: roost needs QEMU 6.2 or later.")
        self._version = (int(found[2]), int(found[3]))
        return f"QEMU {found[1]}"

    def workplace(self, folder: MachineFolder) -> Path:
        return Path("qemu")

    def command(self, folder: MachineFolder, shape: Shape, lock: int, origin: Origin) -> list[str]:
        argv = self.board(shape)
        (folder.workplace / "memory").touch(0o600)  # QEMU gives an empty one its size.
        argv += ["-object", f"memory-backend-file,id=ram,mem-path=memory,size={shape.memory_mib}M,share=off"]
        argv += ["-M", "memory-backend=ram,suppress-vmdesc=on", "-global", "migration.send-configuration=off"]
        for name in DISKS:
            access = "discard=unmap,werror=report" if name == "disk" else "readonly=on"
            argv += self.drive(name, access)
        argv += ["-qmp", "unix:monitor.sock,server=on,wait=off"]
        argv += ["-chardev", "socket,id=link,path=link.sock,server=on,wait=off"]
        argv += ["-device", f"virtio-serial-{self._bus},max_ports=2", "-device", "virtserialport,chardev=link,nr=1"]
        argv += ["-device", f"virtio-balloon-{self._bus},free-page-reporting=on"]
        argv += ["-sandbox", "on,obsolete=deny,spawn=deny,resourcecontrol=deny"]
        if os.geteuid() == 0:
            os.chown(folder.disk, folder.uid, folder.uid)  # QEMU opens it again around a snapshot.
            owner = f"{folder.uid}:{folder.uid}"
            argv += ["-run-with", f"user={owner}"] if self._version >= RUN_WITH_VERSION else ["-runas", owner]
        return argv if origin is Origin.KERNEL else [*argv, "-incoming", "defer"]

    def board(self, shape: Shape) -> list[str]:
        """The start of the command: a computer that boots the kernel, with its console on standard output."""
        if self._architecture == X86_64:
            # Given these features, the guest copies memory by single bytes and walks a fifth level of page tables.
            board = ["-M", "microvm,acpi=on,rtc=on", "-cpu", "max,erms=off,fsrm=off,la57=off"]
            arguments = ["console=ttyS0", "reboot=t", *self._clock_arguments]
        else:
            board = ["-M", "virt", "-cpu", "max,pauth-impdef=on"]
            arguments = ["console=ttyAMA0"]
        arguments += [*KERNEL_ARGUMENTS, *EMULATION_ARGUMENTS, "roost_link=serial"]
        argv = [self._program, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", *board]
        threads = "" if self._version >= PARALLEL_VERSION else ",thread=single"
        argv += ["-accel", f"tcg,tb-size={CODE_CACHE_MIB}{threads}"]
        argv += ["-smp", str(shape.vcpus), "-m", str(shape.memory_mib)]
        argv += ["-global", "virtio-mmio.force-legacy=false", "-serial", "stdio"]
        return [*argv, "-kernel", "kernel", "-initrd", "initramfs", "-append", " ".join(arguments)]

    def drive(self, name: str, access: str) -> list[str]:
        drive = f"id={name},file={name},format=raw,if=none,{access}"
        return ["-drive", drive, "-device", f"virtio-blk-{self._bus},drive={name}"]

    @property
    def _bus(self) -> str:
        return "device" if self._architecture == X86_64 else "pci,romfile="

    async def boot(self, folder: MachineFolder, shape: Shape) -> None:
        async with open_monitor(folder.workplace / "monitor.sock"):
            pass  # It answers once the machine is put together and running.

    async def restore(self, folder: MachineFolder, origin: Origin) -> None:
        async with open_monitor(folder.workplace / "monitor.sock") as monitor:
            with (folder.workplace / "state").open("rb") as state:
                await monitor.migrate("migrate-incoming", state.fileno())
            await monitor.execute("cont")

    async def announce_disk(self, folder: MachineFolder) -> None:
        async with open_monitor(folder.workplace / "monitor.sock") as monitor:
            await monitor.execute("block_resize", {"device": "disk", "size": folder.disk.stat().st_size})

    async def save(self, folder: MachineFolder) -> None:
        record = Record.load(folder.record)
        if record is None:
            raise OSError("its process is not on record")
        async with open_monitor(folder.workplace / "monitor.sock") as monitor:
            await monitor.execute("stop")
            with (folder.workplace / "state").open("xb") as state:
                try:
                    await asyncio.to_thread(write_back, record.pid, folder.workplace / "memory")
                except PermissionError:  # The host restricts ptrace. This state has every page, and loads as any other.
                    await monitor.migrate("migrate", state.fileno())
                else:
                    await monitor.save_devices(state.fileno())

    async def recover(self, folder: MachineFolder) -> bool:
        async with open_monitor(folder.workplace / "monitor.sock") as monitor:
            if (await monitor.execute("query-status")).status == "inmigrate":
                return False
            await monitor.execute("migrate_cancel")
            async for _ in attempts():
                if (await monitor.execute("query-migrate")).status in ("", "none", "completed", "failed", "cancelled"):
                    break
            await monitor.execute("cont")
        return True

    async def connect(self, folder: MachineFolder) -> Pipe:
        """QEMU holds back what is written until the guest has opened its port."""
        connection = await connect_to(folder.workplace / "link.sock")
        return SocketPipe(*await asyncio.open_unix_connection(sock=connection))

    def clear(self, folder: MachineFolder) -> None:
        """QEMU leaves nothing."""


def _clock_arguments() -> list[str]:
    """An emulated x86 sees the host's time stamp counter, and runs too unevenly to measure its rate by itself."""
    found = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return [f"tsc_early_khz={float(found[1]) * 500:.0f}", "tsc=reliable", "no_timer_check"] if found else []
