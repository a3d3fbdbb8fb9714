"""The services by which a VM's guest says where its disk was written, and holds it still to be copied."""

from typing import Annotated, NamedTuple

import msgspec

from roost_vm.link.services import Request

MAX_REGIONS = 4096
MAX_WRITES_BYTES = 64 * MAX_REGIONS

Mib = Annotated[int, msgspec.Meta(ge=0, le=1 << 24)]


class Region(NamedTuple):
    """Regions may overlap."""

    start_mib: Mib
    end_mib: Mib
    writes: int


class Writes(msgspec.Struct, frozen=True):
    """Every write, discard and zeroing that has completed since the guest began to count."""

    tally: Annotated[str, msgspec.Meta(max_length=32)]
    """Names one unbroken count. Between two of the same tally, only regions whose numbers differ were written."""
    regions: Annotated[frozenset[Region], msgspec.Meta(max_length=MAX_REGIONS)]
    settled: bool
    """No write was under way."""


class CountWrites(Request, tag="disk.count_writes"):
    """The reply is `Writes`. The first call begins a tally, and so does one that finds the last in doubt."""


class Freeze(Request, tag="disk.freeze"):
    """Write out the user's file system, and make whoever would change it wait, until the stream ends.

    The guest sends `Writes` once it is frozen. The host sends None when it has its copy. The guest thaws, and answers
    whether the freeze had lasted until then.
    """
