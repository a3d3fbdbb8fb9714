"""The bodies of the push routes, and what a push carries."""

from typing import Annotated

from msgspec import Meta, Struct


class Keys(Struct):
    p256dh: Annotated[str, Meta(max_length=200)]
    auth: Annotated[str, Meta(max_length=50)]


class Subscribe(Struct):
    """What the browser's `PushSubscription.toJSON()` gives."""

    endpoint: Annotated[str, Meta(max_length=2048)]
    keys: Keys


class PushStatus(Struct):
    """Push as it stands for the device that asks."""

    public_key: str  # The `applicationServerKey`, in base64url.
    subscribed: bool
    last_delivered: float | None
    problem: str | None  # Why the last push failed.


class PushOutcome(Struct):
    delivered: bool
    problem: str | None = None


class Payload(Struct):
    """What the service worker reads with `event.data.json()`."""

    title: str
    body: str
    place: str
    tag: str | None = None  # A notification replaces an earlier one with the same tag.
    version: int = 1
