"""Puts secrets into pages, and keeps them out of what is read from pages.

No secret is sent to a page in order to look for it there: the page's text comes here instead.
"""

import asyncio
import bisect
import contextlib
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.leases.lease import Lease
from roost_server.browser.vault.entries import MAX_VALUE_CHARS
from roost_server.browser.vault.hiding import Hider
from roost_server.browser.vault.sites import origin_of
from roost_vm.errors import ForbiddenError, RoostError, UnavailableError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Page

SECRET_FIELDS = "input[type=password], [data-roost-secret]"
"""A field keeps the attribute when a "show password" button changes its type."""
COOKIE_TOKEN_CHARS = 16
MAX_FIELDS_PER_FRAME = 40
MAX_PICTURE_HEIGHT_PX = 7000
PICTURE_ATTEMPTS = 3

_COVERED = f"{SECRET_FIELDS}, [data-roost-hidden]"
_NO_INK = f"""{_COVERED} {{
    -webkit-text-fill-color: transparent !important; text-shadow: none !important; transition: none !important;
}}"""
"""Text can reach beyond its element, and so beyond the box over it."""
_FILL = """(field, [origin, value, kind]) => {
    if (location.origin !== origin || !field.isConnected) return false;
    if (kind === "password" && field.type !== "password") return false;
    const boxes = [...(field.form ?? field.getRootNode()).querySelectorAll("input[maxlength='1']")];
    const fields = boxes.includes(field) ? boxes.slice(boxes.indexOf(field)).slice(0, value.length) : [field];
    if (boxes.includes(field) && fields.length < value.length) return false;
    // As password managers do. Key presses would go to whichever frame has the focus by then.
    const { set } = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value");
    fields.forEach((each, index) => {
        const data = fields.length > 1 ? value[index] : value;
        if (kind !== "username") each.dataset.roostSecret = kind;
        each.focus();
        set.call(each, data);
        each.dispatchEvent(new InputEvent("input", { bubbles: true, composed: true, inputType: "insertText", data }));
        each.dispatchEvent(new Event("change", { bubbles: true }));
    });
    return true;
}"""
_VALUES = """(fields, most) => fields.filter(field => field.value).slice(0, most).map(field => {
    field.dataset.roostSecret ??= "password";
    return field.value;
})"""
_PIECES = """() => {
    const pieces = [];
    const visit = node => {
        if (node.nodeType === Node.TEXT_NODE) pieces.push([node.parentElement ?? node.parentNode.host, node.data]);
        if (node.nodeType !== Node.ELEMENT_NODE || node.matches("script, style")) return;
        node.removeAttribute("data-roost-hidden");
        const own = [node.matches("input, textarea") && node.value, node.placeholder, node.alt].filter(Boolean);
        if (own.length) pieces.push([node, `\\0${own.join("\\0")}\\0`]);
        for (const child of [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])]) visit(child);
    };
    if (document.documentElement) visit(document.documentElement);
    return pieces;
}"""
_MARK = """(pieces, found) => found.forEach(index => {
    let element = pieces[index][0];
    while (element.parentElement && getComputedStyle(element).display === "contents") element = element.parentElement;
    (element.closest("select") ?? element).setAttribute("data-roost-hidden", "");
})"""


@dataclass(frozen=True)
class Target:
    """A field to fill."""

    element: "ElementHandle"
    urls: list[str]
    """Of its frame, and then of each frame around it, as the browser and not the page tells them."""
    kind: str

    def require(self, *, password: bool) -> None:
        if password and self.kind != "password":
            raise ForbiddenError("A password goes only in a password field, since another field could show it.")
        if self.kind not in ("text", "password", "email", "tel", "number"):
            raise RoostError("That element is not a field that a secret can be typed in. Choose the input itself.")

    async def fill(self, value: str, kind: str) -> None:
        """`kind` is the vault's name for the value. Every kind but `username` marks the field as secret."""
        if await self.element.evaluate(_FILL, [origin_of(self.urls[0]), value, kind]) is not True:
            raise RoostError("The field has changed or is too short, so nothing was typed. Read the page again.")


async def target(element: "ElementHandle") -> Target:
    urls, frame = [], await element.owner_frame()
    while frame:
        urls.append(frame.url)
        frame = frame.parent_frame
    kind = await element.evaluate("field => field.matches('input:read-write') ? field.type : ''")
    return Target(element, urls or ["about:blank"], str(kind))


async def remember_fields(lease: Lease) -> set[str]:
    """What the secret fields of the current tab hold. The lease goes on hiding it after the page has gone."""
    values: set[str] = set()
    for frame in filter(lambda frame: frame.url, (await lease.tabs.current()).frames):
        with contextlib.suppress(PageError), explained():  # A frame may go away meanwhile.
            found = await frame.locator(SECRET_FIELDS).evaluate_all(_VALUES, MAX_FIELDS_PER_FRAME)
            values.update(value[:MAX_VALUE_CHARS] for value in _texts(found))
    lease.seen_secrets.extend(values.difference(lease.seen_secrets))
    return values


async def hider(lease: Lease, of_vault: Hider) -> Hider:
    """Hides the vault's secrets, what was seen in secret fields, and the cookies that are long enough to be tokens."""
    cookies = [cookie.get("value", "") for cookie in await lease.tabs.context.cookies()]
    tokens = (value for value in cookies if len(value) >= COOKIE_TOKEN_CHARS and not value.startswith(("http", "/")))
    return of_vault.plus(lease.seen_secrets, tokens)


async def picture(page: "Page", hide: Hider, *, whole: bool) -> bytes:
    """A PNG with a box over each secret field, and over each element whose text holds a secret."""
    width = page.viewport_size["width"] if page.viewport_size else 0
    for _ in range(PICTURE_ATTEMPTS):
        frames = page.frames
        before = [await _cover(frame, hide) for frame in frames]
        image = await page.screenshot(
            full_page=whole,
            clip={"x": 0, "y": 0, "width": width, "height": MAX_PICTURE_HEIGHT_PX} if whole else None,
            mask=[frame.locator(_COVERED) for frame in frames],
            style=_NO_INK,
            mask_color="#555",
            animations="disabled",
        )
        after = [await _cover(frame, hide) for frame in page.frames]
        if [found for found in before if found] == [found for found in after if found]:
            return image
    raise UnavailableError("A secret kept moving on the page, so no screenshot was taken. Try again.")


async def _cover(frame: "Frame", hide: Hider) -> list[int]:
    """Mark the elements that show a secret, also one that is spread over several, and return their numbers."""
    if not frame.url:  # A lazy frame that has not loaded would never answer.
        return []
    pieces = await frame.evaluate_handle(_PIECES)
    texts = _texts(await pieces.evaluate("pieces => pieces.map(piece => piece[1])"))
    found = await asyncio.to_thread(_with_secrets, texts, hide)
    await pieces.evaluate(_MARK, found)
    await pieces.dispose()
    return found


def _with_secrets(texts: list[str], hide: Hider) -> list[int]:
    ends = list(itertools.accumulate(map(len, texts)))
    found: set[int] = set()
    for start, end in hide.spans("".join(texts)):
        found.update(range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1))
    # Joined to its neighbours, a short secret no longer stands alone, so each piece is also looked at by itself.
    apart = [start + index for index, start in enumerate([0, *ends])]
    found.update(bisect.bisect_right(apart, start) - 1 for start, _ in hide.spans("\0".join(texts)))
    return sorted(found)


def _texts(value: object) -> list[str]:
    try:
        return msgspec.convert(value, list[str])
    except msgspec.ValidationError:
        raise UnavailableError("This page interferes with the hiding of secrets, so it cannot be shown.") from None
