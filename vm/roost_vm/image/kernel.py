"""The kernel, which is Debian's cloud kernel, and the initramfs that gets from it to roost's init."""

import asyncio
import stat
import struct
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image import layout
from roost_vm.image.architecture import X86_64
from roost_vm.image.cache import remove_tree
from roost_vm.image.debian import Debian
from roost_vm.image.disks import name_by_content
from roost_vm.image.modules import Modules
from roost_vm.image.programs import require, run

MODULES = (
    "virtio_mmio",
    "virtio_blk",
    "virtio_console",
    "virtio_balloon",
    "vmw_vsock_virtio_transport",
    "crc32c_generic",
    "ext4",
    "fuse",
    "overlay",
)
"""Loaded at boot unless they are built in."""
START_INIT = f"""
mount -t ext4 -o ro {layout.SYSTEM_DISK} /new
mount -t ext4 -o ro {layout.CODE_DISK} /new{layout.CODE}
mount -o move /dev /new/dev
exec switch_root /new /usr/bin/python3 -I -m roost_vm.guest.init
"""
RECIPE = (2, MODULES, START_INIT)
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


async def build_kernel(debian: Debian, folder: Path, report: Callable[[str], None]) -> None:
    """Leave the kernel and the initramfs in `folder`, beside the `busybox` and `modules` that the latter is made of."""
    tree = folder / "tree"
    await debian.extract(tree, [f"linux-image-cloud-{debian.architecture.debian}", "busybox-static"], report)
    packed = max(tree.glob("boot/vmlinuz-*"))
    if debian.architecture == X86_64:
        await _unpack_vmlinux(packed, folder / "kernel")
    else:
        packed.rename(folder / "kernel")
    max(tree.glob("usr/lib/modules/*/kernel")).rename(folder / "modules")
    (tree / "usr/bin/busybox").rename(folder / "busybox")
    remove_tree(tree)
    (folder / "initramfs").write_bytes(await asyncio.to_thread(make_initramfs, folder, MODULES, START_INIT))
    await name_by_content(folder / "kernel")
    await name_by_content(folder / "initramfs")


async def _unpack_vmlinux(packed: Path, target: Path) -> None:
    """Firecracker boots only the bare ELF file. The x86 boot protocol's header says where it lies, compressed."""
    image = packed.read_bytes()
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    payload = image[start : start + length - 4]  # The last four bytes are the unpacked size.
    if not payload.startswith(ZSTD_MAGIC):
        raise RoostError(f"Debian's kernel {packed.name} is not compressed with zstd, so roost cannot unpack it.")
    packed.write_bytes(payload)
    await run([*require("zstd"), "--quiet", "--decompress", packed, "-o", target], doing="Unpacking the kernel")


def make_initramfs(parts: Path, modules: Iterable[str], script: str) -> bytes:
    """An archive that loads `modules` and runs `script`, in which /new is an empty folder."""
    loaded = Modules(parts / "modules").with_dependencies(modules)
    lines = ["#!/busybox sh", "set -e", "mount -t devtmpfs dev /dev", *(f"insmod /{name}.ko" for name in loaded)]
    entries = {f"{name}.ko": (stat.S_IFREG | 0o644, code) for name, code in loaded.items()}
    entries |= dict.fromkeys(("dev", "new", "bin"), (stat.S_IFDIR | 0o755, b""))
    entries |= {f"bin/{name}": (stat.S_IFLNK | 0o777, b"/busybox") for name in ("mount", "insmod", "switch_root")}
    entries["busybox"] = (stat.S_IFREG | 0o755, (parts / "busybox").read_bytes())
    entries["init"] = (stat.S_IFREG | 0o755, "\n".join([*lines, script]).encode())
    return _cpio(entries)


def _cpio(entries: Mapping[str, tuple[int, bytes]]) -> bytes:
    """The "newc" format, from each name's mode and content. It stays uncompressed, which boots sooner."""
    archive = bytearray()
    for inode, (name, (mode, content)) in enumerate([*entries.items(), ("TRAILER!!!", (0, b""))], start=1):
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0", content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
