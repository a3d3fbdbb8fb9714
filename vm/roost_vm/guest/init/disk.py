"""The user's disk: mounting it, growing its file system to fit, and leaving it clean."""

import asyncio
import contextlib
import fcntl
import logging
import os
import struct

from roost_vm import linux
from roost_vm.image import layout

log = logging.getLogger(__name__)

MOUNT_POINT = "/run/user-root"
# Zeroing the unused inode tables would fill the host's sparse file, and discarding empties it again.
OPTIONS = "errors=remount-ro,noinit_itable,discard"
RESIZE = 0x40086610
HAS_ERRORS = 2
CLOSE_TRIES = 50
CLOSE_PAUSE_SECONDS = 0.1


def is_placeholder() -> bool:
    with open(layout.USER_DISK, "rb", buffering=0) as disk:
        return disk.seek(0, os.SEEK_END) == layout.PLACEHOLDER_BYTES


def mount() -> None:
    """Raises `OSError` if the disk holds no usable file system."""
    os.mkdir(MOUNT_POINT)
    with open(layout.USER_DISK, "rb", buffering=0) as disk:
        superblock = os.pread(disk.fileno(), 64, 1024)
        size = disk.seek(0, os.SEEK_END)
    if struct.unpack_from("<H", superblock, 58)[0] & HAS_ERRORS:
        _repair()
    try:
        linux.mount(layout.USER_DISK, MOUNT_POINT, "ext4", linux.NO_ACCESS_TIMES, OPTIONS)
    except OSError:
        _repair()
        linux.mount(layout.USER_DISK, MOUNT_POINT, "ext4", linux.NO_ACCESS_TIMES, OPTIONS)
    _grow(size)


def _repair() -> None:
    """Only the repairs that e2fsck deems safe without a person's answer."""
    os.waitpid(os.posix_spawn("/usr/sbin/e2fsck", ["e2fsck", "-p", layout.USER_DISK], {}), 0)


def _grow(size: int) -> None:
    root = os.open(MOUNT_POINT, os.O_RDONLY)
    try:
        fcntl.ioctl(root, RESIZE, struct.pack("Q", size // os.fstatvfs(root).f_bsize))
    except OSError as error:
        log.warning("The file system did not grow to the size of the disk: %s", error)
    finally:
        os.close(root)


async def close() -> None:
    """Going read-only empties the journal. It fails until the kernel has closed the last killed process's files."""
    for _ in range(CLOSE_TRIES):
        with contextlib.suppress(OSError):
            linux.mount(layout.USER_DISK, MOUNT_POINT, None, linux.REMOUNT | linux.READ_ONLY)
            return
        await asyncio.sleep(CLOSE_PAUSE_SECONDS)
    log.warning("The disk is still in use; its journal will be replayed at the next boot")
