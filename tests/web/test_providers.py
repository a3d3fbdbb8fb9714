"""Providers in the app: the first run's three ways, choosing a model, and the page in Settings."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import picture
from tests.support.app.chat_page import button, confirm, edit, fill_sheet, go, send, sheet, thread
from tests.support.stand_ins.model import say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def test_from_the_first_run_to_a_conversation_that_changes_provider(start_server, model, openai_model, open_app):
    server = await start_server(inference_url=model.url)
    owner = await server.user("owner", admin=True)
    page = await open_app(owner, "/chat")
    await button(page, "A sign-in").click()
    await expect(page.get_by_role("link", name="Choose an agent")).to_have_attribute("href", "#/settings/agents")
    await picture(page, "sign-in")

    await button(page, "An address").click()
    await picture(page, "address")
    await page.get_by_label("Name", exact=True).fill("home")
    await page.get_by_label("Address", exact=True).fill(openai_model.url)
    await button(page, "Check and save").click()
    await expect(page.get_by_role("alert")).to_contain_text("wants a key")
    await page.get_by_label("Key", exact=True).fill(openai_model.key)
    await button(page, "Check and save").click()
    await expect(button(page, "Model: home/small")).to_be_visible()
    await picture(page, "ready")

    await button(page, "Model: home/small").click()
    await fill_sheet(page, "Save", choices={"Model": "org/large"})
    openai_model.script(say("Hello from home."))
    await send(page, "Hello")
    await expect(thread(page)).to_contain_text("Hello from home.")
    assert openai_model.requests[0].body["model"] == "org/large"

    place = await page.evaluate("location.hash")
    await go(page, "/settings/providers")
    await edit(
        page,
        "Add a provider",
        "Check and save",
        {"Name": "work", "Address": model.url, "Key": model.key},
        {"Format": "Anthropic Messages"},
    )
    await picture(page, "list")
    await button(page, re.compile("^home")).click()
    await expect(sheet(page)).to_contain_text("https://home.provider.roost.internal/v1")
    await picture(page, "one")
    await button(page, "Close").click()

    await go(page, place)
    await button(page, re.compile("details", re.IGNORECASE)).click()
    await button(page, re.compile("^Model")).click()
    choosing = page.get_by_role("dialog", name="Model of this conversation")
    await choosing.get_by_label("Provider", exact=True).select_option("work")
    await expect(choosing.get_by_label("Model", exact=True)).to_have_value("work/scripted")
    await picture(page, "model")
    await button(choosing, "Save").click()
    await expect(choosing).to_have_count(0)
    await button(page, "Close").click()
    model.script(say("Hello from work."))
    await send(page, "And you?")
    await expect(thread(page)).to_contain_text("Hello from work.")
    assert "Hello from home." in str(model.requests[0].body)

    await go(page, "/settings/providers")
    await confirm(page, "Remove the shared home", "Remove")
    await expect(button(page, re.compile("^home"))).to_have_count(0)
    assert [each["name"] for each in await owner.get("/api/v1/providers")] == ["work"]
