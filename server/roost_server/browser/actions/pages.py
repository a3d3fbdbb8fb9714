"""The actions of the `browser` namespace that read a page or act on it."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from roost_harness.text import headline
from roost_server.browser.actions.driving import MAX_LINE_CHARS, MAX_URL_CHARS, PageDriver
from roost_server.browser.actions.guidance import Guidance, site_of
from roost_server.browser.actions.options import (
    Allow,
    Click,
    Navigate,
    Press,
    Read,
    Scroll,
    Seen,
    Select,
    Switch,
    Tab,
    Type,
    Wait,
)
from roost_server.browser.engine.chromium import PageError
from roost_server.browser.leases.intents import parse_key
from roost_server.browser.leases.tabs import VIEWPORT, web_address
from roost_server.tools.actions import action
from roost_server.tools.calls.running import DeniedError
from roost_server.tools.context import Context
from roost_vm.errors import RoostError, UnavailableError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle

READ_CHARS = 20_000
WAIT_POLL_SECONDS = 0.4
MAX_SLOW_CHARS = 200
KEY_DELAY_MS = 20

_SCROLL = """(element, [left, top]) => {
    const moved = each => {
        const before = [each.scrollLeft, each.scrollTop];
        each.scrollBy({ left, top, behavior: "instant" });
        return each.scrollLeft !== before[0] || each.scrollTop !== before[1];
    };
    while (element && !moved(element)) element = element.parentElement ?? element.getRootNode().host;
}"""


class PageActions:
    def __init__(self, driver: PageDriver, guidance: Guidance) -> None:
        self._driver = driver
        self._guidance = guidance

    @action()
    async def navigate(self, context: Context, options: Navigate) -> Seen:
        """Open an address, or go back, forward or reload. The first visit to a site also gives its guidance."""
        if bool(options.url) == bool(options.go):
            raise RoostError("Give either --url or --go.")
        lease, where = self._driver.lease(context, options), options.go or web_address(options.url or "")
        site, profile = _site(where), lease.claim.profile
        is_new = site and site not in lease.guided
        advice = await self._guidance.advice(context.user_id, profile, site) if is_new else None
        async with lease.acting():
            if options.new_tab and options.url:
                await lease.tabs.open()
            status = await lease.tabs.go(where)
            seen = await self._driver.seen(lease)
        seen.status, seen.guidance = status, advice
        if site and status:
            lease.guided.add(site)
            await self._guidance.note_visit(context.user_id, profile, site, status)
        return seen

    @action()
    async def read(self, context: Context, options: Read) -> Seen:
        """The page as an accessibility tree. Other actions take the references in brackets."""
        lease = self._driver.lease(context, options)
        async with lease.acting(changing=False):
            tree, hide = await self._driver.tree(lease)
            seen = await self._driver.seen(lease, hide)
        if options.find:
            tree = "\n".join(line.strip() for line in tree.split("\n") if _has(line, options.find))
        return _with_tree(seen, tree, options.offset)

    @action(asks=True)
    async def click(self, context: Context, options: Click) -> Seen:
        """Click an element. The user is asked if it seems to send, buy or delete, or a signed-in page sends anything.

        Use --confirm for any click that does so, to ask in your own words.
        """
        lease = self._driver.lease(context, options)

        async def click(element: "ElementHandle") -> Seen:
            lease.tabs.accepts_dialogs = options.accept_dialog
            try:
                await lease.tabs.perform(element.click(click_count=2 if options.double else 1))
            finally:
                lease.tabs.accepts_dialogs = False
            return await self._driver.settled(lease)

        return await self._driver.operate(
            context, lease, options.ref, click, question=options.confirm, ask=options.accept_dialog
        )

    @action()
    async def type_(self, context: Context, options: Type) -> Seen:
        """Type in a field. For a password or a code, use `vault fill`."""
        if options.slowly and (len(options.text) > MAX_SLOW_CHARS or not options.text.isprintable()):
            raise RoostError(f"--slowly takes one line of at most {MAX_SLOW_CHARS} characters.")
        lease = self._driver.lease(context, options)
        async with lease.acting():
            element = await lease.tabs.element(options.ref)
            if options.slowly:
                await element.fill("")
            text = options.text
            await lease.tabs.perform(element.type(text, delay=KEY_DELAY_MS) if options.slowly else element.fill(text))
            return await self._driver.settled(lease)

    @action()
    async def select(self, context: Context, options: Select) -> Seen:
        """Choose in a drop-down list."""
        lease = self._driver.lease(context, options)
        async with lease.acting():
            element = await lease.tabs.element(options.ref)
            offered = await element.evaluate("list => [...list.options ?? []].flatMap(o => [o.label, o.value])")
            if missing := [each for each in options.option if each not in offered]:
                raise RoostError(f"{options.ref} is not a list with the option {headline(missing[0], 80)!r}.")
            await lease.tabs.perform(element.select_option(options.option))
            return await self._driver.settled(lease)

    @action(asks=True)
    async def press(self, context: Context, options: Press) -> Seen:
        """Press a key, in an element or where the focus is. It asks the user as `click` does."""
        lease, key = self._driver.lease(context, options), parse_key(options.key)

        async def press(element: "ElementHandle") -> Seen:
            # A key goes where the focus is, so an element that cannot take it must not stand in for one that has it.
            takes_focus = "element => (element.focus(), element.getRootNode().activeElement === element)"
            if not await element.evaluate(takes_focus):
                raise RoostError("That element cannot take the focus. Choose a field, a button or a link.")
            await lease.tabs.perform(element.press(key))
            return await self._driver.settled(lease)

        return await self._driver.operate(context, lease, options.ref, press, key=key, question=options.confirm)

    @action(asks=True)
    async def allow(self, context: Context, options: Allow) -> Seen:
        """Ask the user to allow the held requests to a site that a note named."""
        lease, site = self._driver.lease(context, options), site_of(options.site)
        async with lease.acting(changing=False):
            if not await lease.holds.ask_about(site):
                raise DeniedError(f"The user did not allow requests to {site}, so they were not sent.")
            return await self._driver.seen(lease)

    @action()
    async def scroll(self, context: Context, options: Scroll) -> Seen:
        """Scroll the page, or the part of it that holds an element."""
        lease, far = self._driver.lease(context, options), options.pixels
        by = {"down": (0, far), "up": (0, -far), "right": (far, 0), "left": (-far, 0)}[options.direction]
        async with lease.acting(changing=False):
            if options.ref:
                element = await lease.tabs.element(options.ref)
                await element.scroll_into_view_if_needed()
                await element.evaluate(_SCROLL, by)
            else:
                middle = f"document.elementFromPoint({VIEWPORT['width'] // 2}, {VIEWPORT['height'] // 2})"
                await (await lease.tabs.current()).evaluate(f"by => ({_SCROLL})({middle}, by)", by)
            return await self._driver.seen(lease)

    @action()
    async def wait(self, context: Context, options: Wait) -> Seen:
        """Wait for a text to come or go, or for the address to change, and then read the page."""
        lease, deadline = self._driver.lease(context, options), time.monotonic() + options.seconds
        if not (options.text or options.gone or options.url):
            await asyncio.sleep(options.seconds)
        while True:
            # It looks at the masked text, or it would confirm guesses at a secret letter by letter.
            with contextlib.suppress(PageError):  # The page may be in the middle of a navigation.
                async with lease.acting(changing=False):
                    tree, hide = await self._driver.tree(lease)
                    url = hide((await lease.tabs.current()).url)
                    remains = options.gone and _has(tree, options.gone)
                    if _has(tree, options.text) and options.url in url and not remains:
                        return _with_tree(await self._driver.seen(lease, hide), tree, 0)
            if time.monotonic() >= deadline:
                raise UnavailableError(f"That did not happen in {options.seconds:g} seconds. Read the page.")
            await asyncio.sleep(WAIT_POLL_SECONDS)

    @action()
    async def tabs(self, context: Context, options: Switch) -> list[Tab]:
        """List the tabs, after selecting or closing one. A window that a page opens becomes the current tab."""
        lease = self._driver.lease(context, options)
        async with lease.acting(changing=(options.select, options.close) != (None, None)):
            if options.close is not None:
                await lease.tabs.close(options.close)
            if options.select is not None:
                await lease.tabs.select(options.select)
            hide, listed = await self._driver.hider(lease), []
            for number, page in sorted(lease.tabs.pages.items()):
                url, title = headline(hide(page.url), MAX_URL_CHARS), headline(hide(await page.title()), MAX_LINE_CHARS)
                listed.append(Tab(number, url, title, number == lease.tabs.number))
            return listed


def _with_tree(seen: Seen, tree: str, offset: int) -> Seen:
    end = offset + READ_CHARS
    seen.tree, seen.next_offset = tree[offset:end], end if end < len(tree) else None
    return seen


def _site(where: str) -> str:
    try:
        return site_of(where)
    except RoostError:
        return ""


def _has(text: str, wanted: str) -> bool:
    return " ".join(wanted.split()).casefold() in text.casefold()
