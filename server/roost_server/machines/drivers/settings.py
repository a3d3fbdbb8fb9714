"""The settings about VMs and their images."""

from pathlib import Path
from typing import Annotated

import msgspec


class VmSettings(msgspec.Struct, frozen=True, kw_only=True):
    firecracker: Path | None = None
    """The Firecracker program. Unset, it is the one on PATH, or else the official release is downloaded."""
    firecracker_releases_url: str | None = None
    """A mirror of Firecracker's GitHub releases, to download from instead."""
    jailer: bool = True
    """Whether a server that runs as root starts Firecracker under its jailer."""
    firecracker_disk_mib_per_second: Annotated[int, msgspec.Meta(gt=0)] = 512
    """How fast a Firecracker machine may use its disk, from its next cold boot. Each MiB allows 64 operations."""
    templates: bool = True
    """Whether a VM starts as a copy of one that was booted beforehand, and a new one on a disk that was made ready."""
    debian_mirror: str | None = None
    """Where images get Debian's packages. Unset, it is the mirror that the host's apt uses, or else Debian's own."""
    conda_mirror: str | None = None
    """The address of a mirror of conda-forge, where images get Node and gh. Unset, it is that channel itself."""
