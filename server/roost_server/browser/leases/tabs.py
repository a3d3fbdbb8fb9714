"""The tabs of one lease, and what their pages do unasked: open windows, raise dialogs and start downloads."""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Literal, TypeVar
from urllib.parse import urlsplit

from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.engine.holds import HeldRequests
from roost_server.browser.engine.proxy import BrowserProxy
from roost_server.tools.calls.running import DeniedError
from roost_vm.errors import ForbiddenError, LimitError, NotFoundError, RoostError, UnavailableError
from roost_vm.tasks import within

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Dialog, Download, ElementHandle, Page, ViewportSize

T = TypeVar("T")

MAX_TABS = 10
MAX_NOTES = 8
MAX_NOTE_CHARS = 10_000
ELEMENT_MS = 20_000
NAVIGATION_MS = 60_000
REQUEST_SECONDS = 0.3
"""How long after a click its script's request is still taken for part of it."""
VIEWPORT: "ViewportSize" = {"width": 1280, "height": 800}
_CUT_OFF = re.compile("ERR_(SOCKS|SOCKET|CONNECTION|EMPTY)")
"""What Chromium says when the proxy closes, by how far the request had come."""

Move = Literal["back", "forward", "reload"]


def web_address(text: str) -> str:
    """An HTTP or HTTPS address, from one that may lack its scheme."""
    text = text.strip()
    url = text if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?![0-9])", text) else f"https://{text}"
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise ForbiddenError("The browser opens only http and https addresses.")
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise RoostError("That is not a web address. Write it like https://example.com/page.") from None
    return url


class Tabs:
    def __init__(self, context: "BrowserContext", proxy: BrowserProxy, holds: HeldRequests) -> None:
        self.context = context
        self.pages: dict[int, Page] = {}
        """By number, with the current one last."""
        self.accepts_dialogs = False
        self.wanted_download: asyncio.Future[Download] | None = None
        """The next download goes here. With nobody waiting, it is cancelled."""
        self._size = VIEWPORT
        self._proxy = proxy
        self._holds = holds
        self._opened = 0
        self._notes: deque[str] = deque(maxlen=MAX_NOTES)
        context.set_default_timeout(ELEMENT_MS)
        context.set_default_navigation_timeout(NAVIGATION_MS)
        context.on("page", self._adopt)
        context.on("dialog", self._answer)

    @property
    def number(self) -> int:
        return next(reversed(self.pages), 0)

    async def current(self) -> "Page":
        return self.pages[self.number] if self.pages else await self.open()

    async def open(self) -> "Page":
        if len(self.pages) >= MAX_TABS:
            raise LimitError(f"The limit of {MAX_TABS} tabs is reached. Close one.")
        return await self.context.new_page()

    async def select(self, number: int) -> None:
        page = self._page(number)
        self.pages[number] = self.pages.pop(number)
        await page.bring_to_front()

    async def close(self, number: int) -> None:
        await self._page(number).close()

    async def lay_out(self, size: "ViewportSize") -> None:
        """For every tab, also those that open later."""
        self._size = size
        for page in list(self.pages.values()):
            await self._fit(page)

    async def perform(self, deed: Awaitable[object]) -> None:
        """Do something in the page, and wait for the user's answer if that makes the page send something."""
        await self._outwait(deed)
        if self._holds.signed_in:
            await asyncio.sleep(REQUEST_SECONDS)
        await self._holds.decided.wait()
        if sites := ", ".join(sorted(self._holds.denied)):
            raise DeniedError(f"The user did not allow the page's request to {sites}, so it was not sent.")

    async def _outwait(self, deed: Awaitable[T]) -> T | None:
        """Playwright waits for a navigation, but not for as long as the user may take to allow it."""
        from playwright.async_api import TimeoutError as PageTimeoutError

        page, moved = await self.current(), asyncio.Event()

        def note(_: object) -> None:
            moved.set()

        page.on("framenavigated", note)
        try:
            return await deed
        except PageTimeoutError:
            if not self._holds.held_navigation:
                raise
            await self._holds.decided.wait()
            with contextlib.suppress(TimeoutError):  # The answer may be a download.
                await within(moved.wait(), 0 if self._holds.denied else ELEMENT_MS / 1000)
            return None
        finally:
            page.remove_listener("framenavigated", note)

    async def element(self, ref: str) -> "ElementHandle":
        """The element that the last reading gave this reference. It stays bound to its document."""
        locator = (await self.current()).locator(f"aria-ref={ref}")
        with contextlib.suppress(PageError), explained():
            if await locator.count() == 1:
                return await locator.element_handle()
        raise NotFoundError(f"The page has no element {ref} now. Read it again for fresh references.")

    async def go(self, where: str | Move) -> int | None:
        """Open an address that `web_address` gave, or move in the history. Returns the HTTP status."""
        page = await self.current()
        moves = {"back": page.go_back, "forward": page.go_forward, "reload": page.reload}
        self._proxy.take_refusals()
        try:
            with explained():
                if where in moves:
                    response = await self._outwait(moves[where](wait_until="domcontentloaded"))
                else:
                    response = await self._outwait(page.goto(where, wait_until="domcontentloaded"))
        except PageError as error:
            if _CUT_OFF.search(str(error)) and (refusals := self._proxy.take_refusals()):
                raise UnavailableError(refusals[-1]) from None
            raise
        return response.status if response else None

    def take_notes(self) -> list[str]:
        """What has happened since the last call. It quotes pages, and is not masked."""
        notes = [*self._notes, *self._proxy.take_refusals(), *self._holds.take_notes()]
        self._notes.clear()
        return notes

    def _page(self, number: int) -> "Page":
        if number not in self.pages:
            raise NotFoundError(f"There is no tab {number}.")
        return self.pages[number]

    async def _adopt(self, page: "Page") -> None:
        async def crashed(_: "Page") -> None:
            self._notes.append(f"Tab {number} crashed or ran out of memory, and was closed.")
            await _close(page)

        def closed(_: "Page") -> None:
            self.pages.pop(number, None)

        if len(self.pages) >= MAX_TABS:
            self._notes.append(f"A new window was closed: the limit of {MAX_TABS} tabs is reached.")
            await _close(page)
            return
        number = self._opened = self._opened + 1
        self.pages[number] = page
        page.on("close", closed)
        page.on("crash", crashed)
        page.on("download", self._receive)
        await self._fit(page)

    async def _fit(self, page: "Page") -> None:
        if page.viewport_size != self._size:
            with contextlib.suppress(PageError), explained():  # It may close meanwhile.
                await page.set_viewport_size(self._size)

    async def _answer(self, dialog: "Dialog") -> None:
        accepted = self.accepts_dialogs or dialog.type in ("alert", "beforeunload")
        if dialog.type != "beforeunload":
            verdict = "accepted" if accepted else "declined"
            self._notes.append(f"A dialog was {verdict}: {dialog.message[:MAX_NOTE_CHARS]}")
        with contextlib.suppress(PageError), explained():
            await (dialog.accept() if accepted else dialog.dismiss())

    async def _receive(self, download: "Download") -> None:
        if self.wanted_download and not self.wanted_download.done():
            self.wanted_download.set_result(download)
            return
        self._notes.append("A download was cancelled. Only `tools browser download` keeps one.")
        with contextlib.suppress(PageError), explained():
            await download.cancel()
            await download.delete()


async def _close(page: "Page") -> None:
    with contextlib.suppress(PageError), explained():
        await page.close()
