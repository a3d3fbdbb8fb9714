"""The app's terminal over a bad network, and against output that means harm."""

import base64
import hashlib

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP, set_visible
from tests.support.app.terminal_page import TerminalPage
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
FOR_EVER = 10**9

SLOW_READER = r"""
import hashlib, os, time, tty
tty.setraw(0)
print("reading\r", flush=True)
got = os.read(0, 4096)
print("begun\r", flush=True)
while not os.path.exists("go-on"):
    time.sleep(0.01)
while len(got) < 1 << 20:
    got += os.read(0, 4096)
print(hashlib.md5(got).hexdigest() + "\r")
"""


async def type_elsewhere(user, text):
    await user.post("/api/v1/terminals/main/input", {"text": text, "enter": True})


async def machine_shows(user, row):
    async def shown():
        return row in (await user.get("/api/v1/terminals/main/screen"))["text"].splitlines()

    await eventually(shown)


async def all_text(terminal):
    """Every line that the page holds, by way of Select all and Copy."""
    page = terminal.page
    await page.locator(".term-frame").click(button="right")
    await page.get_by_role("button", name="Select all").click()
    await page.get_by_role("button", name="Copy").click()
    await expect(page.get_by_role("toolbar", name="Selection")).to_be_hidden()
    return (await page.evaluate("navigator.clipboard.readText()")).splitlines()


@pytest.fixture
async def relay(start_relay, server):
    return await start_relay(server.url)


@pytest.fixture
async def clocked(open_app, ada, relay):
    """A terminal behind the relay, on a page whose clock the test can move."""
    page = await open_app(ada, "/approvals", url=relay.url)
    await page.clock.install()
    await page.get_by_role("link", name="Terminal").tap()
    terminal = await TerminalPage.on(page, ada)
    await terminal.at_prompt()
    return terminal


async def test_it_recovers_from_a_silent_drop_and_from_thirty_refused_dials(clocked, ada, relay):
    terminal, page = clocked, clocked.page
    await set_visible(page, False)
    relay.black_hole()
    await type_elsewhere(ada, "echo while-$((1+1))-away")
    await machine_shows(ada, "while-2-away")
    dialled = []
    page.on("websocket", lambda socket: dialled.append(socket.url))
    # That moment must still be ahead when it arrives, and less far than the 10 s after which a ping counts as lost.
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 8"))
    await set_visible(page, True)
    await page.clock.run_for(1100)
    await eventually(lambda: any(url.endswith("/terminal") for url in dialled))
    await page.clock.resume()
    await terminal.shows("while-2-away")

    relay.refusals_left = 30
    relay.cut()
    await terminal.is_in("reconnecting")

    async def all_refused():
        await page.clock.fast_forward(3000)
        return not relay.refusals_left

    await eventually(all_refused)
    await terminal.run("echo back-$((2+1))")
    rows = await terminal.shows("back-3")
    assert rows.count("while-2-away") == 1


async def test_an_idle_terminal_speaks_often_enough_for_a_proxy_and_keeps_its_socket(clocked):
    terminal, page = clocked, clocked.page
    sockets, pongs = [], []

    def watch(socket):
        if socket.url.endswith("/terminal"):
            sockets.append(socket)
            socket.on("framereceived", lambda frame: '"pong"' in str(frame) and pongs.append(frame))

    page.on("websocket", watch)
    await page.reload()
    await terminal.at_prompt()
    for silences in range(1, 4):
        await page.clock.fast_forward(20_000)
        await eventually(lambda silences=silences: len(pongs) >= silences)
    await terminal.run("echo still-$((1+1))")
    await terminal.shows("still-2")
    assert len(sockets) == 1


async def test_input_runs_once_across_a_cut_and_becomes_a_draft_after_a_long_outage(clocked, ada, relay):
    terminal, page = clocked, clocked.page
    relay.black_hole(up=False)
    await terminal.run("echo x >> f; echo ran")
    await machine_shows(ada, "ran")
    relay.cut()
    await terminal.run("echo again")
    await terminal.shows("again")
    assert await terminal.read_file("f") == b"x\n"

    relay.refusals_left = FOR_EVER
    relay.cut()
    await terminal.is_in("reconnecting")
    await terminal.run("echo late >> f")
    await page.clock.fast_forward("05:00")
    relay.refusals_left = 0
    await expect(page.get_by_label("Text to send")).to_have_value("echo late >> f")
    await terminal.run("echo settled")
    await terminal.shows("settled")
    assert await terminal.read_file("f") == b"x\n"


async def test_a_sleeping_machine_shows_its_screen_wakes_on_a_key_and_never_runs_a_dead_shells_input(
    open_terminal, ada, relay
):
    terminal = await open_terminal(ada, url=relay.url)
    await terminal.run("kept=yes; echo before")
    await terminal.shows("before")
    await ada.post("/api/v1/machine/sleep", {})
    await terminal.is_in("waiting")
    dials = relay.dials
    relay.cut()
    await eventually(lambda: relay.dials >= dials + 2)
    await expect(terminal.page.get_by_text("The machine is asleep.")).to_be_visible()
    assert (await ada.get("/api/v1/machine"))["state"] == "asleep"
    assert "before" in await terminal.rows()
    await terminal.run("echo kept: $kept")
    await terminal.shows("kept: yes")

    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await terminal.is_in("waiting")
    relay.round_trip_seconds = 0.5
    await terminal.page.keyboard.insert_text("rm -r build")
    relay.round_trip_seconds = 0
    await expect(terminal.page.get_by_label("Text to send")).to_have_value("rm -r build")
    await terminal.at_prompt()
    assert "rm -r" not in "".join(await terminal.rows())


async def test_a_new_viewer_gets_the_history_the_screen_and_the_modes(open_app, ada):
    await ada.post("/api/v1/terminals", {"name": "main"})
    await type_elsewhere(ada, "clear; seq 5000")
    await machine_shows(ada, "5000")
    terminal = await TerminalPage.on(await open_app(ada, "/terminal/main", DESKTOP, **CLIPBOARD), ada)
    await terminal.shows("5000")

    async def scrolls_back():
        await terminal.page.keyboard.press("Shift+PageUp")
        return "5000" not in await terminal.rows()

    await eventually(scrolls_back)
    assert [line for line in await all_text(terminal) if line.isdigit()] == [str(n) for n in range(1, 5001)]

    await terminal.page.get_by_role("link", name="Approvals").click()
    await terminal.write_file(
        "full",
        r"""printf '\033[?1049h\033[?1h\033[?1000h\033[?1006h\033[?2004h'; stty raw -echo
        yes 'twenty megabytes' | head -c 20000000; printf '\033[2J\033[Hfull screen'
        head -c 34 > keys; stty sane; printf '\033[?1049l\033[?1000l'""",
    )
    await type_elsewhere(ada, "sh full")
    await machine_shows(ada, "full screen")
    await terminal.page.get_by_role("link", name="Terminal").click()
    assert [row for row in await terminal.shows("full screen") if row] == ["full screen"]
    await terminal.page.keyboard.press("ArrowUp")
    await terminal.page.mouse.click(*await terminal.point_of("full"))
    await terminal.page.evaluate("navigator.clipboard.writeText('p')")
    await terminal.page.keyboard.press("Control+Shift+V")
    await terminal.shows("5000")
    assert await terminal.read_file("keys") == b"\x1bOA\x1b[<0;1;1M\x1b[<0;1;1m\x1b[200~p\x1b[201~"


async def test_a_large_paste_arrives_whole_and_ctrl_c_ends_a_flood_on_a_slow_path(open_terminal, ada, relay):
    terminal = await open_terminal(ada, url=relay.url, **CLIPBOARD)
    text = "".join(f"{number:07} " for number in range(1 << 17))
    await terminal.write_file("slow.py", SLOW_READER)
    await terminal.run("clear; python3 slow.py; stty sane")
    await terminal.shows("reading")
    await terminal.page.evaluate("text => navigator.clipboard.writeText(text)", text)
    await terminal.tap_key("Paste clipboard")
    await terminal.shows("begun")
    await terminal.page.get_by_role("button", name="New terminal").tap()
    await terminal.at_prompt()
    await terminal.run("touch go-on; echo touched")
    await terminal.shows("touched")
    await terminal.page.get_by_role("link", name="main").tap()
    await terminal.shows(hashlib.md5(text.encode()).hexdigest())

    relay.bytes_per_second = 125_000
    await terminal.at_prompt()
    await terminal.run("seq 1000000000")
    await terminal.wait_until(lambda rows: rows[0].isdigit() and int(rows[0]) > 500_000)
    await terminal.tap_key("Ctrl-C")
    await terminal.at_prompt()


async def test_output_can_neither_read_the_clipboard_nor_write_it_unasked_nor_link_to_a_script(open_terminal, ada):
    terminal = await open_terminal(ada, **CLIPBOARD)
    page = terminal.page
    await page.evaluate("navigator.clipboard.writeText('secret')")

    def link(address, text):
        return f"ESC]8;;{address}ESC\\{text}ESC]8;;ESC\\ "

    clipboard = f"ESC]52;c;?ESC\\ESC]52;c;{base64.b64encode('offered é'.encode()).decode()}ESC\\"
    links = link("javascript:alert(1)", "script") + link("https://real.example/", "https://shown.example/")
    await terminal.record_keys(clipboard + links + "ESC[E")
    await expect(page.get_by_text("A program offers to copy “offered é”")).to_be_visible()
    assert await page.evaluate("navigator.clipboard.readText()") == "secret"
    await page.get_by_role("button", name="Copy").tap()
    await expect(page.get_by_text("Copied")).to_be_visible()
    assert await page.evaluate("navigator.clipboard.readText()") == "offered é"

    await terminal.field.blur()
    await page.touchscreen.tap(*await terminal.point_of("script"))
    await expect(terminal.field).to_be_focused()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await page.touchscreen.tap(*await terminal.point_of("shown"))
    await expect(page.get_by_role("link", name="Open link")).to_have_attribute("href", "https://real.example/")
    await page.get_by_role("button", name="Close", exact=True).tap()
    assert await terminal.recorded() == b""


async def test_typing_shows_ahead_of_a_slow_path_is_corrected_and_never_shows_a_password(open_terminal, ada, relay):
    terminal = await open_terminal(ada, url=relay.url)
    page, guesses = terminal.page, terminal.page.locator(".term-guess")
    relay.round_trip_seconds = 0.15
    await terminal.run("clear; read -r one; read -rsp 'Password: ' two; echo; echo got $one $two")
    await terminal.wait_until(lambda rows: not any(rows))

    async def predicts():
        await page.keyboard.type("a")
        return await guesses.count()

    await eventually(predicts)
    await expect(guesses).to_have_count(0)
    relay.black_hole(up=False)
    await page.keyboard.type("bcx")
    await page.keyboard.press("Backspace")
    assert "".join(await guesses.all_text_contents()).rstrip() == "bc"
    assert "bc" not in "".join(await terminal.rows())
    relay.cut()
    await terminal.wait_until(lambda rows: rows[0].endswith("abc"))
    await expect(guesses).to_have_count(0)

    await page.locator(".term-echo").evaluate(
        "layer => new MutationObserver(() => window.guessed ||= layer.textContent).observe(layer, { childList: true })"
    )
    await page.keyboard.press("Enter")
    await terminal.shows("Password:")
    await page.keyboard.type("hunter2\n", delay=60)
    await terminal.wait_until(lambda rows: any(row.endswith("abc hunter2") for row in rows))
    assert not await page.evaluate("window.guessed")

    # Over ssh the PTY stays raw, so nothing but the missing echo says that this is a password.
    await terminal.at_prompt()
    stars = "stty raw -echo; printf 'PIN: '; while head -c1 >/dev/null; do printf '*'; done"
    await terminal.write_file("stars", stars)
    await page.keyboard.insert_text("clear; sh stars\n")
    await terminal.shows("PIN:")
    for count, key in enumerate("1*234", 1):
        await page.keyboard.type(key)
        await terminal.wait_until(lambda rows, count=count: rows[0].startswith("PIN: " + "*" * count))
    assert not await page.evaluate("window.guessed")
