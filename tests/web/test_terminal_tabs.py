"""Several terminals, several machines, and terminals shared by link."""

import asyncio
import os
import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP, assert_accessible
from tests.support.app.terminal_page import TerminalPage
from tests.support.common.server import ROOST

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def test_terminals_are_made_renamed_restarted_and_closed(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    tabs = page.get_by_role("navigation", name="Terminals").get_by_role("link")
    await terminal.run("echo first")
    await terminal.shows("first")

    await page.get_by_role("button", name="New terminal").tap()
    await expect(tabs.nth(1)).to_have_attribute("aria-current", "page")
    await terminal.at_prompt()
    await terminal.run("echo second")
    assert "first" not in await terminal.shows("second")

    await terminal.choose("Rename")
    await page.get_by_label("Name", exact=True).fill("main")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("main")
    await page.get_by_label("Name", exact=True).fill("build")
    await page.keyboard.press("Enter")
    await expect(page).to_have_url(re.compile("#/terminal/build$"))
    await terminal.shows("second")

    await terminal.run("exit 3")
    await expect(page.get_by_text("The shell ended with status 3.")).to_be_visible()
    await assert_accessible(page)
    await expect(tabs.nth(1)).to_contain_text("ended")
    await tabs.nth(0).tap()
    await terminal.shows("first")
    await tabs.nth(1).tap()
    await terminal.shows("second")
    await page.get_by_role("button", name="New shell").tap()
    await terminal.at_prompt()

    await terminal.choose("Close terminal")
    await page.get_by_role("dialog", name="Close build?").get_by_role("button", name="Close terminal").tap()
    await terminal.shows("first")
    await expect(tabs).to_have_count(1)
    assert [each["name"] for each in await ada.get("/api/v1/terminals")] == ["main"]


async def test_a_share_link_shows_the_terminal_types_only_if_allowed_and_ends_when_revoked(
    open_terminal, new_page, ada
):
    owner = await open_terminal(ada, DESKTOP, color_scheme="dark")
    await owner.run("echo for-you")
    guest = await TerminalPage.on(await new_page())

    async def share(writable):
        await owner.choose("Share")
        if writable:
            await owner.page.get_by_role("switch", name="Let them type").click()
        await owner.page.get_by_role("button", name="Create link").click()
        await guest.page.goto(await owner.page.get_by_text("#share=").text_content())

    await share(writable=False)
    await guest.shows("for-you")
    await expect(guest.page.get_by_text("View only")).to_be_visible()
    await expect(guest.page.get_by_role("toolbar", name="Terminal keys")).to_be_hidden()
    await guest.run("echo intruder")
    await assert_accessible(guest.page)
    await assert_accessible(owner.page)
    await owner.page.get_by_role("button", name="Revoke").click()
    await expect(guest.page.get_by_role("heading", name="This link does not work")).to_be_visible()
    await owner.page.keyboard.press("Escape")

    await share(writable=True)
    await expect(guest.page.get_by_text("You can type")).to_be_visible()
    await guest.run("echo invited")
    assert "intruder" not in "".join(await owner.shows("invited"))


async def test_the_header_switches_the_terminal_to_a_machine_that_dialled_in(open_terminal, ada, tmp_path):
    terminal = await open_terminal(ada)
    page = terminal.page
    await terminal.run("echo on-my-own")
    await terminal.shows("on-my-own")

    async def choose(name):
        await page.get_by_role("button", name="Machine:").tap()
        await page.get_by_role("dialog").get_by_role("button", name=name).tap()

    token = (await ada.post("/api/v1/machines", {"name": "laptop"}))["token"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "ROOST_URL": ada.url, "ROOST_TOKEN": token}
    laptop = await asyncio.create_subprocess_exec(*ROOST, "connect", env=env)
    try:
        await choose("laptop Awake")
        await expect(page.get_by_role("button", name="Machine:")).to_have_text("laptop · Awake")
        await terminal.at_prompt()
        await terminal.run("clear; touch ~/here && echo touched")
        await terminal.shows("touched")
        assert (tmp_path / "here").exists()
        await choose("sandbox")
        await terminal.shows("on-my-own")
    finally:
        laptop.terminate()
        await laptop.wait()


async def test_a_screen_reader_can_read_the_terminal_and_its_sheets(open_terminal, ada):
    terminal = await open_terminal(ada, color_scheme="dark")
    page = terminal.page
    await page.get_by_role("button", name="Terminal menu").tap()
    await page.get_by_role("switch", name="Screen reader support").tap()
    await assert_accessible(page)
    await page.get_by_role("dialog").get_by_role("button", name="Snippets").tap()
    await assert_accessible(page)
    await page.get_by_role("button", name="Close", exact=True).tap()

    await terminal.run("echo read-$((1+1))-aloud")
    await expect(page.get_by_role("listitem").filter(has_text="read-2-aloud")).to_have_count(1)
    await terminal.tap_key("Composer")
    await assert_accessible(page)
