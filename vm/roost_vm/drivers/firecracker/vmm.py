"""Running a guest under Firecracker: configuring it, its snapshots, and its vsock."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from roost_vm.drivers.firecracker import jail
from roost_vm.drivers.firecracker.api import open_api
from roost_vm.drivers.firecracker.release import Programs, Release
from roost_vm.drivers.kvm import require_kvm
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.sockets import attempts, connect_to
from roost_vm.drivers.microvm.vmm import DISKS, KERNEL_ARGUMENTS, Origin, Shape
from roost_vm.image import layout
from roost_vm.link import Pipe, SocketPipe

API_SOCKET = "api.sock"
VSOCK_SOCKET = "vsock.sock"
GUEST_CID = 3
DISK_MIB_PER_SECOND = 512
DISK_OPERATIONS_PER_MIB = 64
OWN_ARGUMENTS = ("console=ttyS0", "reboot=k", "i8042.noaux", "i8042.nomux", "i8042.dumbkbd", "swiotlb=noforce")


class Firecracker:
    name = "firecracker"
    snapshot_files: tuple[str, ...] = ("state", "memory")
    updated_files: tuple[str, ...] = ("memory",)
    own_files: tuple[str, ...] = ()

    def __init__(
        self,
        release: Release,
        *,
        use_jailer: bool = True,
        disk_mib_per_second: int = DISK_MIB_PER_SECOND,
        check_host: Callable[[], None] = require_kvm,
    ) -> None:
        self.release = release
        self.jailed = use_jailer and os.geteuid() == 0
        self._disk_limit = {
            "bandwidth": {"size": disk_mib_per_second << 20, "refill_time": 1000},
            "ops": {"size": disk_mib_per_second * DISK_OPERATIONS_PER_MIB, "refill_time": 1000},
        }
        self.settings: object = self._disk_limit
        self._check_host = check_host
        self._programs: Programs | None = None

    async def prepare(self) -> str:
        self._check_host()
        programs = await self.release.programs()
        if self.jailed:
            programs.require_jailer()
        self._programs = programs
        return f"Firecracker {programs.version}"

    def workplace(self, folder: MachineFolder) -> Path:
        """Where the jailer makes its root. Names in a snapshot are relative to it, with or without the jailer."""
        assert self._programs is not None
        return Path(self._programs.firecracker.name, jail.jail_id(folder), "root")

    def command(self, folder: MachineFolder, shape: Shape, lock: int, origin: Origin) -> list[str]:
        assert self._programs is not None
        firecracker, jailer = self._programs.firecracker, self._programs.jailer
        arguments = ["--api-sock", API_SOCKET, "--level", "Error"]
        if self.jailed and jailer:
            writable = ["disk", *(self.snapshot_files if origin is Origin.SNAPSHOT else ())]
            return [*jail.jailed(jailer, firecracker, folder, shape, lock, writable), *arguments]
        return [str(firecracker), *arguments]

    async def boot(self, folder: MachineFolder, shape: Shape) -> None:
        assert self._programs is not None
        arguments = " ".join((*OWN_ARGUMENTS, *KERNEL_ARGUMENTS))
        async with open_api(folder.workplace / API_SOCKET) as api:
            await api.call("PUT", "/machine-config", vcpu_count=shape.vcpus, mem_size_mib=shape.memory_mib)
            await api.call(
                "PUT", "/boot-source", kernel_image_path="kernel", initrd_path="initramfs", boot_args=arguments
            )
            for name in DISKS:
                await api.call(
                    "PUT",
                    f"/drives/{name}",
                    drive_id=name,
                    path_on_host=name,
                    is_root_device=False,
                    is_read_only=name != "disk",
                    cache_type="Writeback",  # The default ignores the guest's fsync.
                    rate_limiter=self._disk_limit,
                    **({"discard": True} if name == "disk" and self._programs.discards else {}),
                )
            await api.call("PUT", "/vsock", guest_cid=GUEST_CID, uds_path=VSOCK_SOCKET)
            await api.call("PUT", "/balloon", amount_mib=0, deflate_on_oom=False, free_page_reporting=True)
            await api.call("PUT", "/actions", action_type="InstanceStart")

    async def restore(self, folder: MachineFolder, origin: Origin) -> None:
        """The memory file is mapped privately, so the copies of a template share each page until they write to it."""
        memory = {"backend_type": "File", "backend_path": "memory"}
        async with open_api(folder.workplace / API_SOCKET) as api:
            await api.call(
                "PUT",
                "/snapshot/load",
                snapshot_path="state",
                mem_backend=memory,
                track_dirty_pages=origin is Origin.SNAPSHOT,
                resume_vm=True,
            )

    async def announce_disk(self, folder: MachineFolder) -> None:
        async with open_api(folder.workplace / API_SOCKET) as api:
            await api.call("PATCH", "/drives/disk", drive_id="disk", path_on_host="disk")

    async def save(self, folder: MachineFolder) -> None:
        """A diff goes into the file that backs the guest. It has only pages of which the guest has its own copy."""
        kind = "Diff" if (folder.workplace / "memory").exists() else "Full"
        async with open_api(folder.workplace / API_SOCKET) as api:
            await api.call("PATCH", "/vm", state="Paused")
            await api.call("PUT", "/snapshot/create", snapshot_type=kind, snapshot_path="state", mem_file_path="memory")

    async def recover(self, folder: MachineFolder) -> bool:
        async with open_api(folder.workplace / API_SOCKET) as api:
            state = (await api.call("GET", "/")).state
            if state == "Paused":
                await api.call("PATCH", "/vm", state="Resumed")
        return state in ("Running", "Paused")

    async def connect(self, folder: MachineFolder) -> Pipe:
        """Until init listens, Firecracker answers CONNECT by closing."""
        async for _ in attempts():
            reader, writer = await asyncio.open_unix_connection(sock=await connect_to(folder.workplace / VSOCK_SOCKET))
            with contextlib.ExitStack() as failed, contextlib.suppress(ConnectionError, ValueError):
                pipe = failed.enter_context(contextlib.closing(SocketPipe(reader, writer)))
                pipe.write(b"CONNECT %d\n" % layout.VSOCK_PORT)
                if (await reader.readline()).startswith(b"OK "):
                    failed.pop_all()
                    return pipe
        raise AssertionError

    def clear(self, folder: MachineFolder) -> None:
        if self.jailed:
            jail.remove_cgroups(folder)
