"""The app in Chromium: what it fetches before the first prompt, and how soon it shows a key and a lost screen."""

import asyncio
import statistics
import time

import pytest

from tests.support.app.browser import set_visible
from tests.support.app.terminal_page import TerminalPage
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.bench

ROUND_TRIP_SECONDS = 0.2
KEYS = "the quick brown fox jumps over a dog"
SECONDS_BETWEEN_KEYS = 0.13

# From the key's own time stamp to the end of the first frame that holds its glyph, predicted or echoed.
TIME_GLYPHS = """() => {
    window.delays = { shown: [], echoed: [] };
    const pressed = [];
    const prompt = () => document.querySelector(".showing .xterm-cursor").parentElement.textContent.length;
    const start = prompt();
    addEventListener("keydown", event => pressed.push(event.timeStamp), true);
    const count = (delays, glyphs) => {
        const after = new MessageChannel();
        after.port1.onmessage = () => {
            while (delays.length < glyphs) delays.push(performance.now() - pressed[delays.length]);
        };
        after.port2.postMessage(0);
    };
    const frame = () => {
        const echoed = prompt() - start;
        count(delays.echoed, echoed);
        count(delays.shown, echoed + document.querySelectorAll(".term-guess").length);
        requestAnimationFrame(frame);
    };
    frame();
}"""


async def test_bytes_before_the_first_prompt(open_app, server, ada, start_relay, report):
    relay = await start_relay(server.url)
    terminal = await TerminalPage.on(await open_app(ada, "/terminal/main", url=relay.url))
    await terminal.at_prompt()
    note = "first visit; every byte on the wire, headers and pairing included"
    report("fetched before the first prompt", relay.bytes_down / 1000, "kB", at_most=200, note=note)


async def test_key_to_glyph_and_return_from_a_silent_drop(open_terminal, server, ada, start_relay, report):
    relay = await start_relay(server.url)
    terminal = await open_terminal(ada, url=relay.url)
    page = terminal.page
    await eventually(lambda: page.evaluate("navigator.serviceWorker.controller !== null"))
    await terminal.run("PS1='$ '; clear")
    await terminal.wait_until(lambda rows: rows[0] == "$")
    relay.round_trip_seconds = ROUND_TRIP_SECONDS
    await page.evaluate(TIME_GLYPHS)
    for key in KEYS:
        await page.keyboard.type(key)
        await asyncio.sleep(SECONDS_BETWEEN_KEYS)
    await terminal.shows(f"$ {KEYS}")
    delays = await page.evaluate("delays")
    shown, echoed = statistics.median(delays["shown"]), statistics.median(delays["echoed"])
    note = f"{shown:.0f} ms at a 200 ms round trip; the echo itself takes {echoed:.0f} ms"
    report("key to glyph p50 / round trip", shown / 1000 / ROUND_TRIP_SECONDS, "x", at_most=0.125, note=note)

    await set_visible(page, False)
    relay.black_hole()
    await ada.post("/api/v1/terminals/main/input", {"text": "!"})
    began = time.perf_counter()
    await set_visible(page, True)
    await page.get_by_text("dog!").wait_for()
    report("screen back after a silent drop", time.perf_counter() - began, "s", at_most=2, note="200 ms round trip")
