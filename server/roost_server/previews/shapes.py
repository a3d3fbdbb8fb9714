"""The bodies of the preview routes."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_vm.link.messages.ports import ListeningPort, Port

MAX_SHARE_SECONDS = 90 * 86400
DEFAULT_SHARE_SECONDS = 7 * 86400


class PortList(Struct):
    ports: list[ListeningPort]
    public_links: bool  # Whether the server lets one be shared with anyone.


class OpenPreview(Struct):
    port: Port
    path: Annotated[str, Meta(max_length=2048)] = "/"


class PreviewLink(Struct):
    url: str  # Good once. It sets the preview's cookie and goes on to `path`.
    origin: str


class NewPreviewShare(Struct, forbid_unknown_fields=True):
    port: Port
    public: bool = False
    expires_in_seconds: Annotated[float, Meta(gt=0, le=MAX_SHARE_SECONDS)] = DEFAULT_SHARE_SECONDS


class PreviewShareView(Struct):
    id: str
    machine: str
    machine_name: str
    port: int
    public: bool
    expires_at: float
    url: str  # If it is public, a path may be added to it.
    warning: str | None  # Who cannot reach the address.


class VisitPreview(Struct):
    token: str


class PreviewVisit(Struct):
    url: str  # Good once.
    owner: str
    port: int
    expires_at: float
    shares_cookies: bool  # Whether its scripts can read those of the visitor's own previews.
