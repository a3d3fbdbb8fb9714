"""What the gateway asks of a fleet's runner. The guest's own link travels inside one stream of this one.

A run is `Prepare`, `Boot`, any number of `OpenGuest`, `Halt`, `Save`, `Leave`. A request may be repeated after a
lost connection, and gets the answer of the first.
"""

from typing import Annotated, Literal

import msgspec

from roost_vm.link.services import Request

MAX_PIECE_BYTES = 4 * 1024 * 1024
MAX_MANIFEST_BYTES = 128 * 1024 * 1024
"""Enough for more than a terabyte of data."""


class Piece(msgspec.Struct, frozen=True, array_like=True):
    offset: Annotated[int, msgspec.Meta(ge=0)]
    size: Annotated[int, msgspec.Meta(gt=0, le=MAX_PIECE_BYTES)]
    digest: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    """SHA-256, and the name of the chunk that holds these bytes."""


class Manifest(msgspec.Struct, frozen=True):
    """One copy of a disk: an image file, in which what no piece covers is zeros, or a folder as a tar."""

    kind: Literal["image", "tar"]
    size: int
    pieces: list[Piece]
    version: Literal[1] = 1

    @property
    def digests(self) -> set[str]:
        return {piece.digest for piece in self.pieces}


class ChunkAccess(msgspec.Struct, frozen=True):
    """Lets a runner read and add one machine's chunks for a while. It cannot delete any."""

    endpoint: str | None
    region: str
    bucket: str
    root: str
    access_key: str
    secret_key: str
    session_token: str


class Identify(Request, tag="fleet.identify"):
    """The reply is `Identity`."""


class Identity(msgspec.Struct):
    fence: int
    node_id: str
    node_name: str


class Prepare(Request, tag="fleet.prepare"):
    """Get the disk ready. The gateway then sends the `Manifest`, or null for a new disk.

    The reply is true if the node held the newest disk, and false if it started from the manifest.
    """

    machine_id: str
    driver: str
    vcpus: int
    memory_mib: int
    disk_gib: int
    profile: str
    last_run: str | None
    """The run that used the disk last. Only the node on which it ran has the newest one."""
    run: str
    access: ChunkAccess | None
    """None while S3 is failing."""


class Boot(Request, tag="fleet.boot"):
    """Start the guest. The reply is null or, if `resume` could not be honoured, the reason."""

    resume: bool
    seconds: float


class OpenGuest(Request, tag="fleet.guest"):
    """The stream is a fresh pipe to the guest."""


class Watch(Request, tag="fleet.watch"):
    """The reply comes when the guest's process has ended, and says why."""


class WatchNode(Request, tag="fleet.watch_node"):
    """The reply comes when Nomad wants the runner gone, as it does at the end of a drain."""


class Halt(Request, tag="fleet.halt"):
    """End the guest's process, after a snapshot if asked for and if the node's driver can make one."""

    snapshot: bool
    grace_seconds: float = 0


class Save(Request, tag="fleet.save"):
    """Upload the halted disk's new chunks. The reply is its `Manifest`, which only the gateway can make current."""

    access: ChunkAccess


class Leave(Request, tag="fleet.leave"):
    """The runner ends once it has replied and the gateway has hung up."""

    saved: bool
