"""What the API says about machines, and what it accepts."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from roost_server.machines.states import State
from roost_vm.drivers.contract import Abilities

Name = Annotated[str, Meta(min_length=1, max_length=64)]
Vcpus = Annotated[int, Meta(ge=1, le=32)]
MemoryMib = Annotated[int, Meta(ge=128, le=1 << 20)]
DiskGib = Annotated[int, Meta(ge=1, le=1 << 14)]
MachineCount = Annotated[int, Meta(ge=1, le=256)]
Seconds = Annotated[float, Meta(gt=0, le=365 * 86400)]


class Resources(msgspec.Struct, frozen=True):
    vcpus: int
    memory_mib: int
    disk_gib: int
    profile: str


class MachineView(msgspec.Struct):
    id: str
    name: str
    own: bool
    """Whether it is the user's primary machine."""
    hosted: bool
    """Whether roost runs it, as against a computer that dials in."""
    driver: str
    state: State
    reason: str | None
    """Why it failed, what a wake is waiting for, or why it is off."""
    notice: str | None
    """Why programs that were running are gone. It stays until dismissed, or until the next sleep."""
    abilities: Abilities
    keep_awake: bool
    outdated: bool
    """A restart would give it a newer roost, or changed resources."""
    resources: Resources
    idle_seconds: float
    upgradable: bool = False
    """Its user may move it to a container, for sudo and apt."""
    upgrading: bool = False
    forked_from: str | None = None
    """The id of its source, which may be gone."""
    conversation_id: str | None = None
    """The conversation for which this fork was made."""


class MachineOffer(msgspec.Struct):
    """What a user may make."""

    max_machines: int
    drivers: list[str]
    """The first is the default."""
    profiles: list[str]


class UserMachine(msgspec.Struct):
    """A line of the administrator's list."""

    id: str
    user_id: str
    user_name: str
    name: str
    own: bool
    hosted: bool
    driver: str
    state: State
    resources: Resources
    idle_seconds: float
    max_machines: int | None
    """The user's quota, on the line of their primary machine."""


class HostView(msgspec.Struct):
    driver: str
    """What new machines get."""
    memory_budget_mib: int
    memory_used_mib: int
    machines: list[UserMachine]
    drivers: list[str]
    """Those that a machine can be moved to."""


class MachineChange(msgspec.Struct, forbid_unknown_fields=True):
    keep_awake: bool | UnsetType = UNSET
    name: Name | UnsetType = UNSET
    notice: UnsetType | None = UNSET
    """Null dismisses the notice."""


class ResourceChange(msgspec.Struct, forbid_unknown_fields=True):
    """Null goes back to the server's setting. All but the idle time apply at the next cold boot."""

    vcpus: Vcpus | UnsetType | None = UNSET
    memory_mib: MemoryMib | UnsetType | None = UNSET
    disk_gib: DiskGib | UnsetType | None = UNSET
    idle_seconds: Seconds | UnsetType | None = UNSET
    profile: Name | UnsetType | None = UNSET
    max_machines: MachineCount | UnsetType | None = UNSET


class SleepRequest(msgspec.Struct, forbid_unknown_fields=True):
    cold: bool = False


class MoveRequest(msgspec.Struct, forbid_unknown_fields=True):
    driver: Name


class NewCheckpoint(msgspec.Struct, forbid_unknown_fields=True):
    name: Name


class Checkpoint(msgspec.Struct):
    name: str
    created_at: float
    driver: str
    size_bytes: int
    shared_bytes: int = 0
    """The part of its size that took no new space."""
    automatic: bool = False
    """Taken before a rollback, a reset or a move. Only the latest few of these are kept."""


class NewHostedMachine(msgspec.Struct, forbid_unknown_fields=True):
    """What is left out is as on the primary machine."""

    name: Name
    driver: Name | None = None
    profile: Name | None = None


class ForkedMachine(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    checkpoint: Name | None = None


class NewMachine(msgspec.Struct, forbid_unknown_fields=True):
    name: Name
    kind: Literal["dial-out", "ws-term"] = "dial-out"


class Invitation(msgspec.Struct):
    """Shown once: the server keeps only a hash of the token."""

    machine: MachineView
    token: str
    command: str
    """What to run on the other computer."""
    expires_at: float | None
