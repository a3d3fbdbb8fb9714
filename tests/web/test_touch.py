"""Fingers on a terminal, and the room that a keyboard or another viewer leaves it."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP, LANDSCAPE, assert_accessible, set_keyboard
from tests.support.app.terminal_page import ROWS, TerminalPage
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.browser

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
MIDDLE = (200, 250)


async def test_a_drag_scrolls_history_or_the_full_screen_program_and_a_fling_goes_on(open_terminal, ada):
    terminal = await open_terminal(ada)
    page, hands = terminal.page, terminal.hands
    await page.evaluate("window.sameLoad = true")
    await terminal.write_file("count", 'seq 500; read -r typed; echo "typed: [$typed]"')
    await terminal.run("sh count")
    top = int((await terminal.wait_until(lambda rows: rows[-2:] == ["500", ""]))[0])
    line_px = (await page.locator(ROWS).first.bounding_box())["height"]

    await hands.drag(MIDDLE, (0, 300))
    dragged = top - int(300 // line_px)
    await terminal.wait_until(lambda rows: rows[0] == str(dragged))
    await hands.drag(MIDDLE, (0, 300), fling=True)
    await terminal.wait_until(lambda rows: int(rows[0]) < dragged - 2 * 300 / line_px)
    await page.get_by_role("button", name="Latest output").tap()
    await terminal.shows("500")
    await terminal.run("end")
    await terminal.shows("typed: [end]")
    assert await page.evaluate("window.sameLoad")

    await terminal.record_keys("ESC[?1049h")
    await hands.drag(MIDDLE, (0, 5.5 * line_px))
    assert await terminal.recorded() == b"\x1b[A" * 5

    await terminal.record_keys("ESC[?1049hESC[?1000hESC[?1006h")
    await hands.drag(MIDDLE, (0, -7.5 * line_px))
    await page.touchscreen.tap(*await terminal.point_of("cording"))
    assert re.fullmatch(rb"(\x1b\[<65;\d+;\d+M){2}\x1b\[<0;3;1M\x1b\[<0;3;1m", await terminal.recorded())


async def test_a_long_press_selects_a_word_to_copy_and_paste_and_a_handle_extends_it(open_terminal, ada):
    terminal = await open_terminal(ada, **CLIPBOARD)
    page, hands = terminal.page, terminal.hands
    menu = page.get_by_role("toolbar", name="Selection")
    await terminal.record_keys("the id (abc-123) is here ESC[E")

    await hands.long_press(await terminal.point_of("c-123"), expect(menu).to_be_visible)
    await assert_accessible(page)
    await menu.get_by_role("button", name="Copy").tap()
    await expect(menu).to_be_hidden()
    await hands.long_press(MIDDLE, expect(menu).to_be_visible)
    await menu.get_by_role("button", name="Paste").tap()
    await terminal.shows("7 bytes")

    start, end = await terminal.point_of("abc"), await terminal.point_of("s h")
    await hands.long_press(start, expect(menu).to_be_visible)
    handle = await page.locator(".term-handle-end").bounding_box()
    grip = (handle["x"] + 22, handle["y"] + 16)
    await hands.drag(grip, (end[0] - grip[0], 0))
    await menu.get_by_role("button", name="Copy").tap()
    await expect(menu).to_be_hidden()
    assert await page.evaluate("navigator.clipboard.readText()") == "abc-123) is"
    assert await terminal.recorded() == b"abc-123"


async def test_the_keyboard_hides_neither_cursor_nor_keys_and_only_a_rotation_or_a_pinch_resizes(open_app, ada):
    page = await open_app(ada, "/approvals")
    resizes = []

    def note(frame):
        if isinstance(frame, str) and json.loads(frame)["type"] == "resize":
            resizes.append(json.loads(frame))

    page.on("websocket", lambda socket: socket.on("framesent", note))
    await page.clock.install()
    await page.get_by_role("link", name="Terminal").tap()
    terminal = await TerminalPage.on(page, ada)
    await terminal.at_prompt()
    portrait = await terminal.size()
    await page.touchscreen.tap(*MIDDLE)
    await expect(terminal.field).to_be_focused()

    async def cursor_and_keys_show():
        cursor = await page.locator(".showing .xterm-cursor").bounding_box()
        keys = await page.get_by_role("toolbar", name="Terminal keys").bounding_box()
        return cursor and 52 <= cursor["y"] <= keys["y"] - cursor["height"] and keys["y"] + keys["height"] <= 480

    await set_keyboard(page, up=True)
    await eventually(cursor_and_keys_show)
    await terminal.run("seq 100")
    await terminal.shows("100")
    await eventually(cursor_and_keys_show)

    for toggle in range(1, 12):
        await set_keyboard(page, up=toggle % 2 == 0)
        await page.clock.run_for(300)
    assert resizes == []
    await page.set_viewport_size(LANDSCAPE["viewport"])
    await terminal.wait_until(lambda rows: len(rows) < portrait[1])
    await page.clock.run_for(1000)
    landscape = await terminal.size()
    assert [(each["cols"], each["rows"]) for each in resizes] == [landscape]
    assert landscape[0] > portrait[0]

    await terminal.hands.pinch((400, 150), 100, 150)
    await terminal.wait_until(lambda rows: len(rows) < landscape[1] / 1.3)


async def test_the_terminal_has_the_size_of_whoever_typed_last(open_terminal, ada):
    desktop = await open_terminal(ada, DESKTOP)
    cols, _ = await desktop.size()
    row = await desktop.page.locator(ROWS).first.bounding_box()
    frame = await desktop.page.locator(".term-frame").bounding_box()
    width = 1280 - frame["width"] + 160.5 * row["width"] / cols
    height = 800 - frame["height"] + 40.5 * row["height"]
    await desktop.page.set_viewport_size({"width": round(width), "height": round(height)})
    await desktop.run("clear")

    async def is_160_by_40():
        return await desktop.size() == (160, 40)

    await eventually(is_160_by_40)
    phone = await open_terminal(ada)
    assert len(await phone.rows()) == 40
    assert await is_160_by_40()

    await phone.run("clear; stty size")
    await phone.wait_until(lambda rows: re.fullmatch(r"\d\d [45]\d", rows[0]))
    await desktop.run("clear; stty size")
    await phone.shows("40 160")


async def test_a_hard_wrapped_address_is_one_link_and_search_finds_history(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    url = ("https://login.example/authorize?state=" + "".join(f"{number:03}x-" for number in range(99)))[:449] + "Z"
    wrapped = [f"  {url[start : start + 43]}" for start in range(0, len(url), 43)]
    await terminal.write_file("page", "\n".join(["Open this:", *wrapped, "  then come back (http://a.example/b).", ""]))
    await terminal.run("clear; cat page")

    async def link_under(text):
        await page.touchscreen.tap(*await terminal.point_of(text))
        address = await page.get_by_role("link", name="Open link").get_attribute("href")
        await page.get_by_role("button", name="Close", exact=True).tap()
        return address

    assert [await link_under(text) for text in ("login", "040x", "Z")] == [url] * 3
    assert await link_under("a.example") == "http://a.example/b"

    await terminal.run("seq 300")
    await terminal.shows("300")
    await terminal.choose("Find")
    await page.get_by_label("Find in terminal").fill("come BACK")
    await expect(page.get_by_label("Matches")).to_have_text("1/1")
    await terminal.point_of("come back")
    await assert_accessible(page)


async def test_a_link_to_localhost_opens_as_a_preview(open_terminal, ada):
    terminal = await open_terminal(ada)
    await terminal.write_file("my.txt", "served")
    await terminal.write_file("serve", "echo http://localhost:8000/my.txt#l2; python3 -m http.server -b 127.0.0.1 8000")
    await terminal.run("clear; sh serve")
    await terminal.wait_until(lambda rows: "Serving HTTP" in "".join(rows))
    await terminal.page.touchscreen.tap(*await terminal.point_of("localhost"))
    async with terminal.page.context.expect_page() as tab:
        await terminal.page.get_by_role("button", name="Open preview").tap()
    await expect((await tab.value).locator("body")).to_have_text("served")
    assert (await tab.value).url.endswith("/my.txt#l2")
