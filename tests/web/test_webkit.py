"""Pairing, the terminal and the chat in WebKit, the engine of every browser on iOS."""

import asyncio

import pytest

from tests.support.app.terminal_page import PROMPT, READ_ROWS
from tests.support.app.webdriver import ENTER
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.slow, pytest.mark.browser, pytest.mark.timeout(300)]


async def test_the_main_story_in_webkit(start_server, model, webkit):
    server = await start_server(inference_url=model.url, anthropic_api_key=model.key)
    ada = await server.user()

    async def screen():
        return "\n".join(await webkit.evaluate(READ_ROWS)).rstrip()

    async def at_prompt():
        return PROMPT.search(await screen())

    async def page_says(text):
        return text in await webkit.evaluate("document.body.innerText")

    await webkit.open(server.url)
    await webkit.click("input")
    await webkit.type((await ada.post("/api/v1/pairing-codes"))["code"].lower() + ENTER)
    await eventually(at_prompt)
    await webkit.type("seq 200; echo 'webkit was here' | tee note | tr w v" + ENTER)
    await eventually(lambda: page_says("vebkit"))
    assert "\n200\nvebkit vas here\n" in await screen()
    # The emulator's own styles apply, although the policy forbids inline ones.
    assert "mono" in await webkit.evaluate("getComputedStyle(document.querySelector('.xterm-rows')).fontFamily")

    await webkit.click("a[href='#/chat']")
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    rest = asyncio.Event()
    model.script(call("bash", command="cat ~/note"), lambda request: say(f"Noted: {request.last_text}", gate=rest))
    await webkit.click("textarea[aria-label=Message]")
    await webkit.type("read my note")
    await webkit.click("button[aria-label=Send]")
    await eventually(lambda: page_says("Noted:"))
    assert not await page_says("Noted: webkit")
    rest.set()
    await eventually(lambda: page_says("Noted: webkit was here"))
