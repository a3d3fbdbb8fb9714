"""The settings about VMs and their images."""

from pathlib import Path

import msgspec


class VmSettings(msgspec.Struct, frozen=True, kw_only=True):
    firecracker: Path | None = None
    """The Firecracker program. Unset, it is the one on PATH, or else the official release is downloaded."""
    firecracker_releases_url: str | None = None
    """A mirror of Firecracker's GitHub releases, to download from instead."""
    jailer: bool = True
    """Whether a server that runs as root starts Firecracker under its jailer."""
    debian_mirror: str | None = None
    """Where images get Debian's packages. Unset, it is the mirror that the host's apt uses, or else Debian's own."""
