"""The bodies of the SSH routes."""

from typing import Annotated

from msgspec import Meta, Struct


class AddKey(Struct):
    public_key: Annotated[str, Meta(max_length=16384)]
    name: Annotated[str, Meta(max_length=100)] = ""  # The key's comment when empty.


class KeyView(Struct):
    id: str
    name: str
    algorithm: str
    fingerprint: str
    created: float
    last_used: float | None


class SshHost(Struct):
    """Each value goes into the client's SSH settings, so it is checked there."""

    user: Annotated[str, Meta(pattern=r"^[\w.-]+$")]
    host_key: Annotated[str, Meta(pattern=r"^[\w-]+ [\w+/=]+$")]  # As in known_hosts.
    machine_id: Annotated[str, Meta(pattern=r"^[\w-]+$")] | None  # None for the primary machine.


class SshStatus(Struct):
    command: str | None  # Such as "ssh -p 7722 ada@example.com". None when the front door is off.
    host_fingerprint: str | None
    keys: list[KeyView]
