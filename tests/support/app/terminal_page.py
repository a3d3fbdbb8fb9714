"""The app's terminal screen, as a test reads it and types into it."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import PHONE
from tests.support.app.gestures import Hands
from tests.support.common.waiting import eventually

PROMPT = re.compile(r"[$#]$")
ROWS = ".xterm.showing .xterm-rows > div"
READ_ROWS = f"[...document.querySelectorAll('{ROWS}')].map(row => row.textContent.replaceAll('\\u00a0', ' ').trimEnd())"
END_OF_KEYS = "§"


class TerminalPage:
    def __init__(self, page, hands, user):
        self.page, self.hands, self.user = page, hands, user
        self.field = page.get_by_role("textbox", name="Terminal input")

    @classmethod
    async def on(cls, page, user=None):
        return cls(page, await Hands.on(page), user)

    async def rows(self):
        """The text of the rows that are drawn."""
        return await self.page.evaluate(READ_ROWS)

    async def wait_until(self, holds, seconds=60):
        rows = []

        async def check():
            rows[:] = await self.rows()
            return holds(rows)

        try:
            await eventually(check, seconds)
        except AssertionError:
            raise AssertionError("The screen stayed at:\n" + "\n".join(rows).rstrip()) from None
        return rows

    async def shows(self, row):
        return await self.wait_until(lambda rows: row in rows)

    async def at_prompt(self, seconds=60):
        await self.wait_until(lambda rows: PROMPT.search("\n".join(rows).rstrip()), seconds)
        await self.is_in("live")

    async def is_in(self, state):
        await expect(self.page.locator(".term")).to_have_attribute("data-state", state)

    async def run(self, command):
        await self.field.focus()
        await self.page.keyboard.insert_text(command)
        await self.page.keyboard.press("Enter")

    async def point_of(self, text):
        """The middle of the first character of `text`, where it shows last."""
        rows = await self.wait_until(lambda rows: any(text in row for row in rows))
        index = max(index for index, row in enumerate(rows) if text in row)
        # In one step, since xterm.js replaces its rows when it is resized.
        measure = "([rows, index]) => document.querySelectorAll(rows)[index].getBoundingClientRect().toJSON()"
        box = await self.page.evaluate(measure, [ROWS, index])
        cols, _ = await self.size()
        return box["x"] + (rows[index].index(text) + 0.5) * box["width"] / cols, box["y"] + box["height"] / 2

    async def size(self):
        """Columns and rows, as the machine has them."""
        screen = await self.user.get("/api/v1/terminals/main/screen")
        return screen["cols"], screen["rows"]

    async def tap_key(self, name):
        key = self.page.get_by_role("toolbar", name="Terminal keys").get_by_role("button", name=name, exact=True)
        # A key that scrolls to where the last tap fell takes none for a moment, and says so from the next frame.
        await key.scroll_into_view_if_needed()
        await key.tap()

    async def choose(self, item):
        await self.page.get_by_role("button", name="Terminal menu").click()
        await self.page.get_by_role("dialog").get_by_role("button", name=item).click()

    async def read_file(self, name):
        return await self.user.get("/api/v1/files/content", params={"path": name}) or b""

    async def write_file(self, name, text):
        await self.user.put("/api/v1/files/content", params={"path": name}, data=text.encode())

    async def record_keys(self, modes=""):
        """Run a program that prints `modes` and then keeps every byte that it is sent, until `recorded` ends it."""
        await self.write_file("record.py", RECORDER)
        await self.run(f"clear; python3 record.py '{modes}'")
        await self.shows("recording")

    async def recorded(self):
        """Ending with a key of its own makes sure that nothing typed before is still on its way."""
        await self.field.focus()
        await self.page.keyboard.insert_text(END_OF_KEYS)
        await self.shows("recorded")
        await self.at_prompt()
        return await self.read_file("keys")


RECORDER = rf"""
import os, sys, termios, tty
cooked = termios.tcgetattr(0)
tty.setraw(0)
print(sys.argv[1].replace("ESC", "\x1b") + "recording\r", flush=True)
keys, end = b"", "{END_OF_KEYS}".encode()
while not keys.endswith(end):
    keys += os.read(0, 65536)
    print("\r%d bytes" % len(keys), end="", flush=True)
open("keys", "wb").write(keys[: -len(end)])
termios.tcsetattr(0, termios.TCSANOW, cooked)
print("\x1b[?1l\x1b[?1000l\x1b[?1006l\x1b[?1049l\x1b[2J\x1b[Hrecorded")
"""


@pytest.fixture
def open_terminal(open_app):
    """`await open_terminal(user, profile)`: the terminal `main` at its prompt, with the sandbox's notice dismissed."""

    async def open_(user, profile=PHONE, **options):
        terminal = await TerminalPage.on(await open_app(user, "/terminal/main", profile, **options), user)
        await terminal.at_prompt()
        await terminal.page.get_by_role("button", name="OK").click()
        return terminal

    return open_
