"""The pool: XFS in a sparse file of the state folder, which gives machines reflinks on a host that has only ext4.

    pool.img    the file system
    pool/       where it is mounted
    machines    a link to pool/machines. It alone says that the disks are in the pool
    pool.new    the image's name while the disks move in or out

Everything here blocks, and whatever changes something needs the state folder's lock.
"""

import contextlib
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from roost_server.store import ballast
from roost_vm import durable
from roost_vm.errors import RoostError
from roost_vm.image.programs import which

log = logging.getLogger(__name__)

FOLDER, IMAGE, DRAFT, SWAPPED = NAMES = ("pool", "pool.img", "pool.new", "pool.swapped")
LINK_TARGET = Path(FOLDER, "machines")
MAX_BYTES = 15 << 40
"""A file on ext4 must stay under 16 TiB."""
FORMAT = ("mkfs.xfs", "-q", "-m", "reflink=1,rmapbt=0", "-s", "size=4096", "-l", "size=64m")


class Pool:
    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self.folder, self.image, self.draft = state_dir / FOLDER, state_dir / IMAGE, state_dir / DRAFT
        self.machines = state_dir / "machines"

    @property
    def holds_disks(self) -> bool:
        return os.path.islink(self.machines) and self.machines.readlink() == LINK_TARGET

    @property
    def home(self) -> Path:
        """The folder for whatever is linked, renamed or cloned into a machine's own, or out of it."""
        return self.folder if self.holds_disks else self.state_dir

    def host_file_system(self) -> str:
        existing = next(folder for folder in (self.state_dir, *self.state_dir.parents) if os.path.exists(folder))
        device = existing.stat().st_dev
        for mount in map(str.split, Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()):
            if mount[2] == f"{os.major(device)}:{os.minor(device)}":
                return mount[mount.index("-") + 1]
        return "another file system"  # Btrfs gives each subvolume a device that no mount has.

    def check_whole(self) -> None:
        """Without this, a server could give every user a new and empty disk."""
        if self.holds_disks and not (self.image.exists() or self.draft.exists()):
            raise RoostError(
                f"The machines' disks are in {self.image}, which is missing. "
                "Put it back, or restore a backup into an empty state folder."
            )
        if not self.holds_disks and os.path.exists(self.image):
            raise RoostError(
                f"{self.image} holds machines' disks, but {self.machines} does not lead there. Move away whatever "
                f"has that name, and run `ln -s {LINK_TARGET} {self.machines}`."
            )

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """The machines' disks, if they are in a pool, are at hand in the block."""
        self.check_whole()
        if self.holds_disks and not self.image.exists():
            self.rename_image(self.draft, self.image)
        with self.mounted(self.image) if self.holds_disks else contextlib.nullcontext():
            yield

    def rename_image(self, old: Path, new: Path) -> None:
        old.rename(new)
        durable.flush(self.state_dir)

    def format_draft(self) -> None:
        self.draft.touch(0o600, exist_ok=False)
        os.truncate(self.draft, self._full_size())
        _run(*FORMAT, self.draft)

    @contextlib.contextmanager
    def mounted(self, image: Path) -> Iterator[None]:
        """It stays mounted afterwards only if machines still run, or are frozen."""
        self._mount(image)
        try:
            with ballast.kept(self.folder, image):
                yield
        finally:
            with contextlib.suppress(RoostError):
                self.unmount()

    def unmount(self) -> None:
        if self.folder.is_mount():
            _run("umount", self.folder)

    def _mount(self, image: Path) -> None:
        try:
            if not self.folder.is_mount():
                self.folder.mkdir(mode=0o700, exist_ok=True)
                _run("mount", "--types=xfs", "--options=loop,discard", image, self.folder)
        except RoostError as error:
            raise RoostError(
                f"The pool {image} cannot be mounted, which takes root and a loop device. {error}"
            ) from None
        try:
            device = _run("findmnt", "--noheadings", "--output=SOURCE", "--mountpoint", self.folder).split()[-1]
            if image.stat().st_size < self._full_size():
                os.truncate(image, self._full_size())
            _run("losetup", "--set-capacity", device)
            _run("losetup", "--direct-io=on", device)  # Or the host caches each block twice.
            _run("xfs_growfs", "-d", self.folder)
        except (RoostError, OSError) as error:
            log.warning("The pool works, but may be slower or smaller than the host's disk allows: %s", error)

    def _full_size(self) -> int:
        return min(shutil.disk_usage(self.state_dir).total, MAX_BYTES)


def _run(program: str, *arguments: str | Path) -> str:
    if not (path := which(program)):
        package = "xfsprogs" if "xfs" in program else "mount util-linux"
        raise RoostError(f"{program} is missing: run `sudo apt-get install {package}`.")
    done = subprocess.run([path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise RoostError(done.stderr.strip().partition("\n")[0] or f"{program} failed.")
    return done.stdout
