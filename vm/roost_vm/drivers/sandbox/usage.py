"""Measures what a sandbox takes of the host's memory and disk. Every function here blocks."""

import contextlib
import os
import stat
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from roost_vm.errors import UnavailableError
from roost_vm.programs import read_fields

BLOCK_BYTES = 512
Nameless = Callable[[Path, int], int]


def _held(processes: Iterable[Path]) -> tuple[int, int]:
    """The private and the shared memory of these folders of /proc. A page is divided among those who map it."""
    private = shared = 0
    for process in processes:
        # A process that may not be traced shows only its status, which counts shared pages in full.
        fields = read_fields(process / "smaps_rollup") or read_fields(process / "status")
        private += sum(int(fields[name][0]) for name in ("Pss_Anon", "SwapPss", "RssAnon", "VmSwap") if name in fields)
        shared += sum(int(fields[name][0]) for name in ("Pss_Shmem", "RssShmem") if name in fields)
    return private << 10, shared << 10


def processes(root: Path) -> list[Path]:
    """From the sandbox's own /proc, which costs nothing for the host's other processes."""
    return [root / "proc" / name for name in os.listdir(root / "proc") if name.isdigit()]


def _filled_bytes(mount: Path) -> int:
    found = os.statvfs(mount)
    return (found.f_blocks - found.f_bfree) * found.f_frsize


def nameless_bytes(root: Path, device: int) -> int:
    """Files on `device` that are open but have no name, so that no walk finds them."""
    sizes = {}
    for process in processes(root):
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    found = descriptor.stat()
                    if stat.S_ISREG(found.st_mode) and not found.st_nlink and found.st_dev == device:
                        sizes[found.st_ino] = found.st_blocks * BLOCK_BYTES
    return sum(sizes.values())


def memory_bytes(root: Path, scratch: Sequence[str] = ("tmp", "run"), nameless: Nameless = nameless_bytes) -> int:
    """What the programs hold, and the files in /dev/shm and `scratch`. `root` is the sandbox's, seen through /proc."""
    private, mapped = _held(processes(root))
    with open(os.memfd_create("roost"), "rb") as sample:
        shared_files = _filled_bytes(root / "dev/shm") + nameless(root, os.fstat(sample.fileno()).st_dev)
    # Shared files are there to be mapped, and must not count twice.
    return private + max(mapped, shared_files) + sum(_filled_bytes(root / name) for name in scratch)


def disk_bytes(root: Path, places: Sequence[Path]) -> int:
    """What `places` take on the host's disk, with the files that the sandbox deleted there and still has open."""
    # As root of a user namespace, an ordinary user can enter those of their own folders that a guest has closed.
    rights = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    return allocated_bytes(places, rights) + nameless_bytes(root, places[0].stat().st_dev)


def allocated_bytes(places: Sequence[Path], rights: Sequence[str]) -> int:
    """`rights` is the start of an argv that may enter all of them."""
    command = [*rights, "du", "--summarize", "--total", "--block-size=1", "--", *map(str, places)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    if not done.stdout:  # Its status says only that some file went away meanwhile.
        raise UnavailableError(f"`{' '.join(command)}` failed with status {done.returncode}.")
    return int(done.stdout.splitlines()[-1].split()[0])
