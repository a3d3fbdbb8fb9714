"""The list of conversations, when there are many."""

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import button

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def test_older_conversations_load_when_asked_for_or_searched(ada, open_app):
    for number in range(120):
        await ada.post("/api/v1/conversations", {"title": f"Topic {number:03}"})
    page = await open_app(ada, "/chat")
    lines = page.get_by_role("list", name="Conversations").get_by_role("link")
    await expect(lines).to_have_count(50)
    await button(page, "Show older").click()
    await expect(lines).to_have_count(100)
    await page.get_by_label("Search conversations").fill("topic 003")
    await expect(lines).to_contain_text(["Topic 003"])
    await page.get_by_label("Search conversations").fill("")
    await expect(lines).to_have_count(120)
    await expect(button(page, "Show older")).to_have_count(0)
