"""What the terminal routes take and give."""

from typing import Annotated

from msgspec import Meta, Struct

from roost_vm.link.messages.terminals import MAX_TYPED_CHARS, Cols, Rows

DEFAULT_SHARE_SECONDS = 3600
MAX_SHARE_SECONDS = 30 * 24 * 3600


class NewTerminal(Struct, forbid_unknown_fields=True):
    name: str | None = None
    cols: Cols = 80
    rows: Rows = 24


class NewName(Struct, forbid_unknown_fields=True):
    name: str


class Typing(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)] = ""
    enter: bool = False


class NewShare(Struct, forbid_unknown_fields=True):
    writable: bool = False
    expires_in_seconds: Annotated[float, Meta(gt=0, le=MAX_SHARE_SECONDS)] = DEFAULT_SHARE_SECONDS


class ShareView(Struct):
    id: str
    machine: str
    terminal: str
    writable: bool
    expires_at: float


class ShareLink(ShareView):
    url: str
