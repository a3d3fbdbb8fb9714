"""The app's chat and settings, driven as a user drives them."""

import json
import struct
import zlib

from playwright.async_api import expect

from tests.support.app.browser import pair
from tests.support.clients.chat import Chat


def button(within, name):
    return within.get_by_role("button", name=name, exact=isinstance(name, str))


def composer(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def thread(page):
    return page.get_by_role("log", name="Conversation")


def sheet(page):
    """The topmost open sheet."""
    return page.get_by_role("dialog").last


async def send(page, text):
    await composer(page).fill(text)
    await button(page, "Send").click()


def shown_chat(page, user):
    return Chat(user, page.url.rpartition("/chat/")[2])


async def go(page, place):
    await page.evaluate("place => { location.hash = place }", place)


async def fill_sheet(page, submit, fields=None, choices=None):
    """Fill the open sheet's form by its labels, and submit it."""
    for label, option in (choices or {}).items():
        await sheet(page).get_by_label(label, exact=True).select_option(label=option)
    for label, value in (fields or {}).items():
        await sheet(page).get_by_label(label, exact=True).fill(value)
    await button(sheet(page), submit).click()


async def edit(page, row, submit, fields=None, choices=None):
    """Tap a row, fill the form that it opens, and wait until that is accepted."""
    await page.get_by_role("main").get_by_role("button", name=row).first.click()
    await fill_sheet(page, submit, fields, choices)
    await expect(page.locator("dialog form")).to_have_count(0)


async def confirm(page, name, action):
    await button(page, name).click()
    await button(sheet(page), action).click()


async def open_interceptable(new_page, user, place):
    """A page with no service worker, whose requests `page.route` can hold back or lose."""
    page = await new_page()
    await page.add_init_script("delete Navigator.prototype.serviceWorker")
    await pair(page, user, place)
    return page


async def allow_push(page, subscription):
    """Have the browser hand out this subscription. Chromium would otherwise ask its maker's push service for one."""
    await page.context.grant_permissions(["notifications"])
    await page.add_init_script(
        f"""{{
            const given = {json.dumps(subscription.json)};
            const held = () => JSON.parse(sessionStorage.subscription ?? "null");
            const unsubscribe = async () => sessionStorage.removeItem("subscription");
            const key = () => atob(sessionStorage.serverKey.replaceAll("-", "+").replaceAll("_", "/"));
            const options = () => ({{ applicationServerKey: Uint8Array.from(key(), c => c.charCodeAt(0)).buffer }});
            const current = () => held() && {{ ...held(), options: options(), toJSON: held, unsubscribe }};
            PushManager.prototype.getSubscription = async () => current();
            PushManager.prototype.subscribe = async options => {{
                sessionStorage.serverKey = options.applicationServerKey;
                sessionStorage.subscription = JSON.stringify(given);
                return current();
            }};
        }}"""
    )


def png(width=96, height=64):
    """A real image: a gradient."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes([230, 80 + 120 * y // height, 60]) * width for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
