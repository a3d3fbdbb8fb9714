"""Services, from a phone."""

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import button, confirm, fill_sheet, sheet

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def test_a_service_is_added_read_stopped_and_removed(ada, box, open_app):
    page = await open_app(ada, "/settings/services")
    await button(page, "Add a service").click()
    await fill_sheet(page, "Add", {"Name": "web", "Command": "npn run dev"})
    await expect(sheet(page).get_by_role("alert")).to_contain_text("npn: command not found")
    await fill_sheet(page, "Add", {"Command": "seq 99; echo '<b>up</b>'; exec python3 -m http.server 8123"})
    await expect(page.get_by_role("link", name="web")).to_contain_text("Running")

    await page.get_by_role("link", name="web").click()
    log = page.get_by_role("log")
    await expect(log).to_contain_text("<b>up</b>")
    await expect(button(page, "Open port 8123")).to_be_visible()
    await box.sh("curl -s localhost:8123/fresh")
    await expect(log).to_contain_text("GET /fresh")
    assert await log.evaluate("log => log.scrollTop") > 0

    await ada.post("/api/v1/machine/sleep")
    await expect(page.get_by_text("which is not awake")).to_be_visible()
    await button(page, "Wake").click()
    await button(page, "Stop").click()
    await expect(log).to_contain_text("ended with status 143")
    assert (await log.text_content()).count("<b>up</b>") == 1
    await expect(button(page, "Start")).to_be_visible()

    await confirm(page, "Remove this service", "Remove")
    await expect(button(page, "Add a service")).to_be_visible()
    assert await ada.get("/api/v1/services") == []
