"""The options and results of the `browser` actions."""

from typing import Annotated, Literal

from msgspec import Struct

from roost_server.browser.actions.guidance import Advice
from roost_server.browser.leases.lease import Mode
from roost_server.browser.leases.leases import DEFAULT_SECONDS
from roost_server.browser.leases.tabs import Move
from roost_server.tools.actions import Options, about

Ref = Annotated[str, about("An element, such as e12, as `browser read` shows it.", pattern=r"^(f\d{1,9})?e\d{1,9}$")]
Url = Annotated[str, about("An http or https address.", max_length=8000)]
Term = Annotated[int, about("How long it lasts from now.", ge=1, le=3600)]
ProfileName = Annotated[str, about("The profile's name. A new name makes an empty one.", max_length=64)]
Confirm = Annotated[str, about("Ask the user first, in these words, such as 'Order a kettle for $30'.", max_length=300)]


class Acquire(Options):
    profile: ProfileName = "default"
    mode: Annotated[Mode, about("A read lease starts from the profile's cookies, and saves none.")] = "write"
    seconds: Term = DEFAULT_SECONDS


class OneProfile(Options):
    profile: Annotated[str, about("The profile's name.", max_length=64)]


class OnLease(Options, kw_only=True):
    lease: Annotated[str, about("The lease's id. It may be left out while the user has only one.")] | None = None


class Extend(OnLease):
    seconds: Term = DEFAULT_SECONDS


class Release(OnLease):
    save: Annotated[bool, about("--no-save leaves the profile as it was.")] = True


class Handover(OnLease):
    reason: Annotated[str, about("What the user should do. Without it, this only waits.", max_length=300)] = ""
    seconds: Annotated[float, about("How long to wait.", ge=0, le=1700)] = 100


class Navigate(OnLease):
    url: Url | None = None
    go: Annotated[Move, about("Move in the tab's history instead.")] | None = None
    new_tab: Annotated[bool, about("Open the address in a new tab.")] = False


class Read(OnLease):
    find: Annotated[str, about("Only the lines that contain this text.", max_length=500)] = ""
    offset: Annotated[int, about("Where to start: an earlier result's next_offset.", ge=0)] = 0


class OnElement(OnLease):
    ref: Ref


class Click(OnElement):
    double: Annotated[bool, about("Click twice.")] = False
    accept_dialog: Annotated[bool, about("Say yes if the page asks whether you are sure. Needs an approval.")] = False
    confirm: Confirm = ""


class Type(OnElement):
    text: Annotated[str, about("It replaces what the field holds. Never a secret.", max_length=20_000)]
    slowly: Annotated[bool, about("Key by key, for a field that makes suggestions.")] = False


class Select(OnElement):
    option: Annotated[list[str], about("An option's label or value.", min_length=1, max_length=100)]


class Press(OnLease):
    key: Annotated[str, about("Such as Enter, Tab, Escape, ArrowDown or one character.", max_length=30)]
    ref: Ref | None = None
    confirm: Confirm = ""


class Allow(OnLease):
    site: Annotated[str, about("Its host, such as pay.example.", max_length=300)]


class Scroll(OnLease):
    direction: Annotated[Literal["down", "up", "left", "right"], about("Which way.")] = "down"
    pixels: Annotated[int, about("How far. With --ref, 0 only brings it into view.", ge=0, le=100_000)] = 600
    ref: Ref | None = None


class Wait(OnLease):
    text: Annotated[str, about("Until the page shows this text.", max_length=500)] = ""
    gone: Annotated[str, about("Until the page no longer shows this text.", max_length=500)] = ""
    url: Annotated[str, about("Until the address contains this text.", max_length=500)] = ""
    seconds: Annotated[float, about("At most this long; with no condition, this long.", ge=0, le=120)] = 15


class Switch(OnLease):
    select: Annotated[int, about("Make this tab the current one.")] | None = None
    close: Annotated[int, about("Close this tab.")] | None = None


class Screenshot(OnLease):
    path: Annotated[str, about("Where in the machine to save the PNG.", max_length=4096)] = "screenshot.png"
    full_page: Annotated[bool, about("Also what is scrolled out of view.")] = False


class Upload(OnElement):
    path: Annotated[list[str], about("A file in the machine.", min_length=1, max_length=10)]


class Fetch(OnLease):
    ref: Ref | None = None
    url: Url | None = None
    path: Annotated[str, about("Where to save it. By default under its own name, here.", max_length=4096)] = ""


class Seen(Struct, omit_defaults=True):
    tab: int
    url: str
    title: str
    notes: list[str] = []
    status: int | None = None
    guidance: Advice | None = None
    tree: str | None = None
    next_offset: int | None = None


class Tab(Struct):
    tab: int
    url: str
    title: str
    current: bool


class Saved(Struct):
    path: str
    size: int


class Released(Struct, omit_defaults=True):
    profile: str
    saved: bool
    unsent: list[str] = []
    """Sites whose requests still waited for the user."""


class Returned(Struct):
    handed_back: bool
