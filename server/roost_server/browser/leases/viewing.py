"""A user's socket on a lease: pictures of the current tab go out, and after taking over, their input comes in."""

import asyncio
import base64
import contextlib
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from aiohttp import WSMsgType, web

from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.leases import secrecy
from roost_server.browser.leases.intents import parse_key
from roost_server.browser.leases.lease import Lease
from roost_server.browser.leases.leases import DEFAULT_SECONDS, Leases
from roost_server.browser.leases.tabs import VIEWPORT, Move, web_address
from roost_server.http.routing import decode_json, send_json
from roost_vm.errors import RoostError
from roost_vm.tasks import first_of, within

if TYPE_CHECKING:
    from playwright.async_api import Page

VERSION = 1
STATE_SECONDS = 0.2
FRAME_SECONDS = 0.1
JPEG_QUALITY = 70
DRAG_STEPS = 20
MAX_URL_CHARS = 500
MAX_WAITING_INPUTS = 256
DETACH_SECONDS = 5

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Distance = Annotated[float, msgspec.Meta(ge=-10, le=10)]
Side = Annotated[int, msgspec.Meta(ge=240, le=2000)]


class LeasePing(msgspec.Struct, tag="ping"):
    pass


class Take(msgspec.Struct, tag="take"):
    """Take over, with pages laid out for a screen of this size."""

    width: Side = VIEWPORT["width"]
    height: Side = VIEWPORT["height"]


class HandBack(msgspec.Struct, tag="hand_back"):
    pass


class Click(msgspec.Struct, tag="click"):
    """Places and distances are fractions of the picture."""

    x: Fraction
    y: Fraction


class Drag(Click, tag="drag"):
    dx: Distance
    dy: Distance


class Scroll(Drag, tag="scroll"):
    pass


class Text(msgspec.Struct, tag="text"):
    text: Annotated[str, msgspec.Meta(max_length=10_000)]


class Key(msgspec.Struct, tag="key"):
    key: str


class Open(msgspec.Struct, tag="open"):
    url: Annotated[str, msgspec.Meta(max_length=8000)]


class Go(msgspec.Struct, tag="go"):
    move: Move


class SelectTab(msgspec.Struct, tag="tab"):
    tab: int


class AcceptDialogs(msgspec.Struct, tag="accept_dialogs"):
    accept: bool


Input = Click | Drag | Scroll | Text | Key | Open | Go | SelectTab | AcceptDialogs


class ShownTab(msgspec.Struct):
    tab: int
    url: str


class LeaseState(msgspec.Struct, tag="state"):
    version: int
    profile: str
    taken: bool
    plea: str
    accepts_dialogs: bool
    tab: int
    tabs: list[ShownTab]


class LeaseNote(msgspec.Struct, tag="note"):
    text: str


class LeasePong(msgspec.Struct, tag="pong"):
    pass


ToViewer = LeaseState | LeaseNote | LeasePong
FromViewer = Input | Take | HandBack | LeasePing


class LiveView:
    """The pictures are not masked: they go to the user's own device."""

    def __init__(self, leases: Leases, lease: Lease, socket: web.WebSocketResponse) -> None:
        self._leases = leases
        self._lease = lease
        self._socket = socket
        self._latest: asyncio.Queue[bytes] = asyncio.Queue(1)

    async def run(self) -> None:
        inputs: asyncio.Queue[Input | Take | HandBack] = asyncio.Queue(MAX_WAITING_INPUTS)
        await first_of(self._listen(inputs), self._obey(inputs), self._tell(), self._film(), self._show())

    async def _listen(self, inputs: asyncio.Queue[Input | Take | HandBack]) -> None:
        async for frame in self._socket:
            if frame.type is WSMsgType.TEXT:
                message = decode_json(frame.data, FromViewer)
                await (send_json(self._socket, LeasePong()) if isinstance(message, LeasePing) else inputs.put(message))

    async def _obey(self, inputs: asyncio.Queue[Input | Take | HandBack]) -> None:
        lease = self._lease
        while True:
            message = await inputs.get()
            try:
                if isinstance(message, Take):
                    lease.holds.take_over()
                    self._leases.announce(lease.claim.user_id)
                async with lease.acting(by_user=True):
                    lease.extend(DEFAULT_SECONDS)
                    await self._apply(message, await lease.tabs.current())
            except RoostError as error:
                await send_json(self._socket, LeaseNote(str(error)))

    async def _apply(self, message: Input | Take | HandBack, page: "Page") -> None:
        lease, size = self._lease, page.viewport_size or VIEWPORT
        if type(message) in (Click, HandBack, SelectTab) or message == Key("Enter"):
            await secrecy.remember_fields(lease)  # What the user typed, before the page shows it or goes away.
        match message:
            case Take(width, height):
                await lease.tabs.lay_out({"width": width, "height": height})
            case HandBack():
                await lease.tabs.lay_out(VIEWPORT)
                lease.holds.by_user, lease.plea, lease.tabs.accepts_dialogs = False, "", False
                self._leases.announce(lease.claim.user_id)
            case Click():
                await _point(page, message, size["width"], size["height"])
            case Text(text):
                await page.keyboard.type(text)
            case Key(key):
                await page.keyboard.press(parse_key(key))
            case Open(url):
                await lease.tabs.go(web_address(url))
            case Go(move):
                await lease.tabs.go(move)
            case SelectTab(number):
                await lease.tabs.select(number)
            case AcceptDialogs(accept):
                lease.tabs.accepts_dialogs = accept

    async def _tell(self) -> None:
        lease, tabs, told = self._lease, self._lease.tabs, None
        while True:
            lease.require_open()
            shown = [ShownTab(number, page.url[:MAX_URL_CHARS]) for number, page in sorted(tabs.pages.items())]
            state = LeaseState(
                VERSION, lease.claim.profile, lease.taken, lease.plea, tabs.accepts_dialogs, tabs.number, shown
            )
            if state != told:
                await send_json(self._socket, told := state)
            for note in tabs.take_notes() if lease.taken else []:
                await send_json(self._socket, LeaseNote(note[:MAX_URL_CHARS]))
            await asyncio.sleep(STATE_SECONDS)

    async def _film(self) -> None:
        tabs = self._lease.tabs
        while True:
            if page := tabs.pages.get(tabs.number):
                with contextlib.suppress(PageError), explained():
                    await self._film_while_current(page)
            await asyncio.sleep(STATE_SECONDS)

    async def _film_while_current(self, page: "Page") -> None:
        tabs, size = self._lease.tabs, page.viewport_size
        unanswered: list[int] = []

        def keep(frame: dict[str, Any]) -> None:
            unanswered.append(frame["sessionId"])
            if self._latest.full():
                self._latest.get_nowait()
            self._latest.put_nowait(base64.b64decode(frame["data"]))

        session = await tabs.context.new_cdp_session(page)
        try:
            session.on("Page.screencastFrame", keep)
            await session.send("Page.startScreencast", {"format": "jpeg", "quality": JPEG_QUALITY})
            while tabs.pages.get(tabs.number) is page and page.viewport_size == size:
                await asyncio.sleep(FRAME_SECONDS)
                while unanswered:
                    await session.send("Page.screencastFrameAck", {"sessionId": unanswered.pop()})
        finally:
            with contextlib.suppress(PageError), explained():
                await within(session.detach(), DETACH_SECONDS)

    async def _show(self) -> None:
        """A slow viewer gets the newest picture, and never a backlog."""
        while True:
            await self._socket.send_bytes(await self._latest.get())


async def _point(page: "Page", message: Click, width: int, height: int) -> None:
    x, y = message.x * width, message.y * height
    await page.mouse.move(x, y)
    if isinstance(message, Scroll):
        await page.mouse.wheel(message.dx * width, message.dy * height)
        return
    await page.mouse.down()
    if isinstance(message, Drag):
        await page.mouse.move(x + message.dx * width, y + message.dy * height, steps=DRAG_STEPS)
    await page.mouse.up()
