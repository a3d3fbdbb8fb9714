"""What a terminal receives from phone keyboards, hardware keyboards, the key bar and the composer."""

import hashlib
import random

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.browser

READ_A_LINE = 'clear; read -rp "line? " line; echo "read: [$line]"'

# Like some agents' prompts, it takes an Enter that follows a paste too closely to be part of the paste.
IMPATIENT_PROMPT = r"""
import os, select, tty
tty.setraw(0)
print("\x1b[?2004hlistening\r", flush=True)
paste = b""
while b"\x1b[201~" not in paste:
    paste += os.read(0, 4096)
while select.select([0], [], [], 0.1)[0]:
    paste += os.read(0, 4096)
print(paste, "\r", flush=True)
print("then", os.read(0, 4096), "\r", flush=True)
os.read(0, 1)
"""


async def test_composed_and_dictated_text_reaches_the_shell_as_it_ends_up(open_terminal, ada):
    terminal = await open_terminal(ada)

    async def line_from(guesses):
        await terminal.run(READ_A_LINE)
        await terminal.shows("line?")
        for guess in guesses:
            await terminal.hands.compose(guess)
        await terminal.hands.commit(guesses[-1])
        await terminal.page.keyboard.press("Enter")
        rows = await terminal.wait_until(lambda rows: any(row.startswith("read: ") for row in rows))
        return next(row for row in rows if row.startswith("read: "))

    assert await line_from(["h", "he", "hel", "hell", "hello", "hell", "hel", "help"]) == "read: [help]"
    assert await line_from(["run", "run the", "run the tests"]) == "read: [run the tests]"
    assert await line_from(["wreck a", "recognise", "recognise speech"]) == "read: [recognise speech]"
    assert await line_from(["に", "にほ", "にほん", "日本"]) == "read: [日本]"


async def test_a_phone_keyboard_sends_exactly_what_was_typed(open_terminal, ada):
    terminal = await open_terminal(ada, permissions=["clipboard-read", "clipboard-write"])
    page, hands = terminal.page, terminal.hands

    await terminal.record_keys()
    await terminal.field.evaluate("field => { field.value = 'older text' }")
    await hands.commit("t")
    await terminal.field.evaluate("field => field.setSelectionRange(3, 3)")
    await hands.commit("u")
    assert await terminal.recorded() == b"tu"

    await terminal.record_keys()
    await page.keyboard.type("ls -")
    # Smart punctuation replaces the first hyphen when the second is typed.
    await terminal.field.evaluate("field => field.setSelectionRange(field.value.length - 1, field.value.length)")
    for typed in ("—", "all ", "“", "a", "”"):
        await hands.commit(typed)
    await page.evaluate("navigator.clipboard.writeText(' —“')")
    await page.keyboard.press("Control+Shift+V")
    await terminal.shows("19 bytes")
    assert (await terminal.recorded()).decode() == 'ls --all "a" —“'

    await terminal.record_keys()
    await hands.key("c", 13, ctrl=True)
    for _ in range(3):
        await page.keyboard.press("Backspace")
    assert await terminal.recorded() == b"\x03\x7f\x7f\x7f"


async def test_the_key_bar_sends_its_keys_and_leaves_the_keyboard_up(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    ctrl = page.get_by_role("button", name="Ctrl", exact=True)

    await terminal.record_keys()
    await terminal.field.evaluate("field => field.addEventListener('blur', () => { window.blurred = true })")
    await terminal.tap_key("Shift-Tab")
    await ctrl.tap()
    await expect(ctrl).to_have_attribute("aria-pressed", "true")
    await terminal.hands.compose("c")
    await expect(ctrl).to_have_attribute("aria-pressed", "false")
    await terminal.hands.commit("c")
    for name in ("Up", "Esc", "Tab", "Alt", "|", "Ctrl-C"):
        await terminal.tap_key(name)
    assert await terminal.recorded() == b"\x1b[Z\x03c\x1b[A\x1b\t\x1b|\x03"

    await terminal.record_keys("ESC[?1h")
    await terminal.tap_key("Up")
    left = await page.get_by_role("button", name="Left").bounding_box()

    def repeated(rows):
        return any(row.endswith(" bytes") and int(row.split()[0]) >= 15 for row in rows)

    await terminal.hands.long_press((left["x"] + 20, left["y"] + 20), lambda: terminal.wait_until(repeated))
    keys = await terminal.recorded()
    assert keys == b"\x1bOA" + b"\x1bOD" * (len(keys) // 3 - 1)
    assert not await page.evaluate("window.blurred")


async def test_the_composer_sends_one_paste_and_a_later_enter_and_snippets_are_keys(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    await terminal.choose("Snippets")
    await page.get_by_label("Text", exact=True).fill("clear; python3 prompt.py")
    await page.get_by_label("Label").fill("prompt")
    await page.get_by_role("switch", name="Press Enter after it").tap()
    await page.get_by_role("button", name="Save snippet").tap()
    await page.get_by_role("button", name="Close", exact=True).tap()
    await terminal.write_file("prompt.py", IMPATIENT_PROMPT)
    await terminal.tap_key("prompt")
    await terminal.shows("listening")

    await terminal.tap_key("Composer")
    composer = page.get_by_label("Text to send")
    await expect(composer).to_be_focused()
    for typed in ("one", "\n", "it", "’", "s"):
        await terminal.hands.commit(typed)
    await page.clock.install()
    async with page.expect_websocket(lambda socket: socket.url.endswith("/terminal")) as dialled:
        await page.reload()
    await terminal.shows("listening")
    await expect(composer).to_have_value("one\nit's")

    async def paste_is_over():
        return "201~" in (await ada.get("/api/v1/terminals/main/screen"))["text"]

    # The page gets the prompt's 100 ms and no more, however late the prompt comes to count them.
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 8"))
    async with (await dialled.value).expect_event("framereceived", lambda frame: '"input_ack"' in str(frame)):
        await page.get_by_role("button", name="Send", exact=True).tap()
    await page.clock.run_for(100)
    await eventually(paste_is_over)
    await page.clock.resume()

    rows = await terminal.shows(r"then b'\r'")
    assert r'b"\x1b[200~one\rit' + "'" + r's\x1b[201~"' in rows
    await expect(composer).to_have_value("")


async def test_a_desktop_keyboard_sends_what_xterm_would_and_a_paste_cannot_leave_its_bracket(open_terminal, ada):
    terminal = await open_terminal(ada, DESKTOP, permissions=["clipboard-read", "clipboard-write"])
    keys = {
        "a": b"a",
        "Shift+B": b"B",
        "Control+d": b"\x04",
        "Control+Space": b"\x00",
        "Alt+b": b"\x1bb",
        "Control+ArrowLeft": b"\x1b[1;5D",
        "Home": b"\x1b[H",
        "Delete": b"\x1b[3~",
        "F1": b"\x1bOP",
        "Shift+F5": b"\x1b[15;2~",
        "Backspace": b"\x7f",
        "Enter": b"\r",
    }
    await terminal.record_keys("ESC[?2004h")
    for key in keys:
        await terminal.page.keyboard.press(key)
    await terminal.hands.compose("ni hao")
    await expect(terminal.page.locator(".term-composing")).to_have_text("ni hao")
    await terminal.hands.commit("你好")
    await terminal.page.evaluate("text => navigator.clipboard.writeText(text)", "x\x1b[201~\ny")
    await terminal.page.keyboard.press("Control+Shift+V")
    expected = b"".join(keys.values()) + "你好".encode() + b"\x1b[200~x[201~\ry\x1b[201~"
    await terminal.shows(f"{len(expected)} bytes")
    assert await terminal.recorded() == expected


async def test_an_upload_holds_the_page_and_leaves_its_quoted_path_in_the_draft_unsent(open_terminal, ada):
    terminal = await open_terminal(ada)
    page, photo = terminal.page, random.Random(0).randbytes(8_000_000)
    may_leave, during = "dispatchEvent(new Event('beforeunload', {cancelable: true}))", []

    async def try_to_leave(route):
        during.append(await page.evaluate(may_leave))
        await route.continue_()

    await page.route("**/api/v1/files/content?*", try_to_leave)
    await terminal.tap_key("Composer")
    await page.get_by_label("Text to send").fill("clear; md5sum <")
    async with page.expect_file_chooser() as choosing:
        await terminal.choose("Upload a file")
    await (await choosing.value).set_files({"name": "my shot é.png", "mimeType": "image/png", "buffer": photo})

    await expect(page.get_by_label("Text to send")).to_have_value("clear; md5sum < '/home/user/uploads/my shot é.png' ")
    assert during == [False]
    assert await page.evaluate(may_leave)
    assert "shot" not in (await ada.get("/api/v1/terminals/main/screen"))["text"]
    await page.get_by_role("button", name="Send", exact=True).tap()
    await terminal.shows(f"{hashlib.md5(photo).hexdigest()}  -")
