"""Checkpoints, and undoing a reset, in the app."""

import pytest
from playwright.async_api import expect

from roost_server.machines.disks import copies
from roost_vm.errors import RoostError
from tests.support.app.browser import picture
from tests.support.app.chat_page import button, edit, fill_sheet, sheet
from tests.support.clients.egress import Inside

pytestmark = [pytest.mark.browser, pytest.mark.slow]

TIMEOUTS_BY_HAND = """() => {
    window.timers = [];
    AbortSignal.timeout = () => timers[timers.push(new AbortController()) - 1].signal;
}"""


async def test_a_reset_is_undone_and_asks_if_it_could_not_be(server, ada, open_app, monkeypatch):
    async def reset():
        await button(page, "Reset").tap()
        await button(sheet(page), "Erase and reset").tap()

    async def fail(*_):
        raise RoostError("The machine's disk could not be copied: No space left on device.")

    inside = Inside(server, ada)
    await inside.sh("head -c 3M /dev/urandom > large")
    page = await open_app(ada, "/settings/machine")
    await edit(page, "Take a checkpoint", "Take it", {"Name": "early"})
    await inside.sh("echo kept > note")
    await reset()
    await button(page, "Roll back to before-reset-1").tap()
    await button(sheet(page), "Roll back").tap()
    await expect(page.get_by_text("Rolled back to before-reset-1")).to_be_visible()
    await picture(page, "checkpoints")
    assert await inside.sh("cat note") == "kept\n"

    monkeypatch.setattr(copies, "save", fail)
    await reset()
    await expect(sheet(page)).to_contain_text("No space left")
    await picture(page, "no-undo")
    async with page.expect_response("**/machine/reset*"):
        await button(sheet(page), "Reset anyway").tap()
    await inside.sh("test ! -e note")


async def test_a_slow_copy_is_waited_for(ada, open_app, monkeypatch):
    async def slowly(*arguments):
        await page.evaluate("for (const timer of window.timers) timer.abort()")
        return await save(*arguments)

    save = copies.save
    monkeypatch.setattr(copies, "save", slowly)
    await ada.post("/api/v1/machine/wake")
    page = await open_app(ada, "/settings/machine")
    await button(page, "Take a checkpoint").click()
    await page.evaluate(TIMEOUTS_BY_HAND)
    await fill_sheet(page, "Take it", {"Name": "large"})
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(button(page, "Roll back to large")).to_be_visible()
