"""Judges what a click or a key would do, and so whether the user must allow it first."""

import re
from typing import TYPE_CHECKING

import msgspec

from roost_server.browser.leases.secrecy import SECRET_FIELDS
from roost_vm.errors import ForbiddenError, RoostError, UnavailableError

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Page

MAX_FRAME_DEPTH = 8
ACTIVATING_KEYS = ("Enter", "Space", "Delete")
KEYS_IN_SECRET_FIELDS = ("Enter", "Tab", "Shift+Tab", "Escape")
NAMED_KEYS = (
    *("Enter", "Space", "Tab", "Escape", "Backspace", "Delete", "Home", "End", "PageUp", "PageDown"),
    *("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"),
)
_KEYS = (*NAMED_KEYS, "Shift+Tab", "Shift+Enter", "Control+Enter", "Control+a")
_CONSEQUENCES = re.compile(
    r"\b(buy|order|pay|purchase|book|reserve|subscribe|unsubscribe|donate|bid|transfer|withdraw|send|post|publish"
    r"|reply|share|submit|confirm|delete|remove|erase|trash|close (my |your )?account"
    r"|cancel (my |your )?(subscription|booking|plan|membership|reservation)"
    r"|kaufen|bestellen|bezahlen|senden|löschen|acheter|commander|payer|envoyer|supprimer"
    r"|comprar|pagar|enviar|eliminar)\b",
    re.IGNORECASE,
)
_INTENT = """(element, [secretFields, clicking]) => {
    if (clicking) {
        // A click on a container lands on whatever is in its middle.
        const { x, y, width, height } = element.getBoundingClientRect();
        const middle = (start, size, room) => (Math.max(start, 0) + Math.min(start + size, room)) / 2;
        const point = [middle(x, width, innerWidth), middle(y, height, innerHeight)];
        const hit = element.getRootNode().elementFromPoint(...point);
        if (hit && element.contains(hit)) element = hit;
        element = element.shadowRoot?.elementFromPoint(...point) ?? element;
    }
    let control = element.closest("button, a, input, label, [role=button], [role=link], [role=menuitem]") ?? element;
    control = (control.matches("label") && control.control) || control;
    const isSubmit = each => each.matches("button, input") && ["submit", "image"].includes(each.type);
    const form = control.form;
    const isField = control.matches("input:not([type=button], [type=submit], [type=image]), textarea, select");
    const submits = Boolean(form) && (isSubmit(control) || (!clicking && isField && control.matches("input")));
    const button = submits && !isSubmit(control) ? [...form.elements].find(isSubmit) : control;
    const isTyping = button === control && (isField || control.isContentEditable);
    const names = !button || isTyping || button.matches("body") ? [] : [
        button.innerText, button.matches("input") && button.value, button.ariaLabel, button.title, button.alt,
        ...(button.ariaLabelledByElements ?? []).map(each => each.textContent), button.querySelector("img")?.alt,
    ];
    const method = button?.getAttribute("formmethod") ?? form?.getAttribute("method") ?? "";
    return {
        url: location.href,
        label: [...new Set(names.filter(Boolean))].join(" ").slice(0, 20000),
        around: ((form ?? control.closest("dialog, main, body"))?.innerText ?? "").slice(0, 20000),
        posts: submits && method.toLowerCase() === "post",
        signs_in: Boolean(form?.querySelector(secretFields + ", [autocomplete~=username]")),
        pays: submits && Boolean(form.querySelector("[data-roost-secret=text], [autocomplete*=cc-]")),
        opaque: element.matches("iframe, frame, object, embed") || (!clicking && isTyping && !form),
        secret: element.matches(secretFields),
    };
}"""
_FOCUSED = """() => {
    let element = document.activeElement ?? document.documentElement;
    while (element.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
    return element;
}"""


class Intent(msgspec.Struct, frozen=True):
    url: str
    label: str
    """Of the control that would be activated. For Enter in a field, that is the form's button."""
    around: str
    """The text of its form, or else of its page."""
    posts: bool
    signs_in: bool
    pays: bool
    """It submits a card, or one of the vault's other secrets."""
    opaque: bool
    """Nothing tells what it does: a click on a frame, or Enter in a field with no form, as in a chat."""
    secret: bool

    @property
    def is_risky(self) -> bool:
        return self.opaque or self.pays or (self.posts and not self.signs_in) or bool(_CONSEQUENCES.search(self.label))


async def intent_of(element: "ElementHandle", *, clicking: bool) -> Intent:
    if clicking:
        await element.scroll_into_view_if_needed()
    try:
        return msgspec.convert(await element.evaluate(_INTENT, [SECRET_FIELDS, clicking]), Intent)
    except msgspec.ValidationError:
        raise UnavailableError("This page hides what that element does. Hand the browser over to the user.") from None


async def focused(page: "Page") -> "ElementHandle":
    frame = page.main_frame
    for _ in range(MAX_FRAME_DEPTH):
        if (element := (await frame.evaluate_handle(_FOCUSED)).as_element()) is None:
            break
        if (inner := await element.content_frame()) is None:
            return element
        frame = inner
    raise RoostError("Nothing on the page has the focus. Name an element with --ref.")


def parse_key(text: str) -> str:
    """The key as Playwright names it. There is none that copies or pastes, which could carry a secret elsewhere."""
    if len(text) == 1 and text.isascii() and text.isprintable():
        return "Space" if text == " " else text
    for key in _KEYS:
        if key.lower() == text.lower().replace("ctrl+", "control+"):
            return key
    raise ForbiddenError(f"That key cannot be pressed. Use one character, or one of {', '.join(_KEYS)}.")
