"""Making ext4 disks from folders, and naming files by their content."""

import asyncio
import hashlib
import os
from pathlib import Path

from roost_vm.image.programs import require, run

BLOCK_BYTES = 4096


def as_root() -> list[str]:
    """The start of an argv under which the caller's files seem to be root's."""
    return [] if os.geteuid() == 0 else require("fakeroot")


async def make_read_only_disk(tree: Path, target: Path) -> Path:
    """Write `tree` as a file system with little to spare, and return the file, which is named by its content."""
    paths = [tree, *tree.rglob("*")]
    for path in paths:  # whatever the builder's umask
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
    blocks = sum(path.lstat().st_size // BLOCK_BYTES + 2 for path in paths)
    options = ["-q", "-t", "ext4", "-O", "^has_journal,^resize_inode", "-m", "0", "-b", str(BLOCK_BYTES), "-I", "256"]
    size = ["-N", str(len(paths) + 64), "-d", str(tree), str(target), str(blocks + blocks // 16 + 512)]
    await run([*as_root(), *require("mke2fs"), *options, *size], doing=f"Making the {target.name} disk")
    return await name_by_content(target)


async def name_by_content(path: Path) -> Path:
    """Rename `kind` to `kind-DIGEST`, and make it read-only."""
    digest = await asyncio.to_thread(sha256_of, path)
    path.chmod(0o444)
    return path.rename(path.with_name(f"{path.name}-{digest[:16]}"))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
