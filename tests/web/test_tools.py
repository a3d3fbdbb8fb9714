"""Setting up mail and an MCP server from a phone, and reading the call log."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import assert_accessible
from tests.support.real.mail import ADDRESS, HOST, PASSWORD
from tests.support.stand_ins.notes_host import NOTES_URL, ORIGIN

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(mail_host, notes_host, upstreams):
    return upstreams.settings


def button(page, name):
    return page.get_by_role("button", name=name)


async def test_tools_are_set_up_used_and_logged(ada, bridge, open_app, notes_host, tmp_path):
    page = await open_app(ada, "/settings/mail")
    await button(page, "Add your mail account").click()
    for label, text in {"Address": ADDRESS, "Password": "wrong", "IMAP server": HOST, "SMTP server": HOST}.items():
        await page.get_by_label(label, exact=True).fill(text)
    await button(page, "Check and save").click()
    await expect(page.get_by_role("alert")).to_contain_text("refused the login")
    await page.get_by_label("Password").fill(PASSWORD)
    await button(page, "Check and save").click()
    await expect(page.get_by_text(f"{HOST}:993", exact=True)).to_be_visible()

    async def consent(route):
        await route.fulfill(status=302, headers={"Location": await notes_host.consent(route.request.url)})

    await page.route(f"{ORIGIN}/**", consent)
    await page.goto(f"{ada.url}/#/settings/mcp")
    await button(page, "Add a server").click()
    await page.get_by_label("Name").fill("Notes")
    await page.get_by_label("Address").fill(NOTES_URL)
    await page.get_by_role("button", name="Add", exact=True).click()
    await expect(page.get_by_text("Ready", exact=True)).to_be_visible()
    assert page.url == f"{ada.url}/#/settings/mcp"
    assert await page.context.cookies() == []
    await assert_accessible(page)

    await ada.post(
        "/api/v1/tools/mcp", {"name": "keyed", "url": NOTES_URL, "token": (old := notes_host.issue().access_token)}
    )
    del notes_host.access[old]
    await bridge.refused("keyed", "get-note", "--number", 1)
    await button(page, "Token refused").click()
    await page.get_by_label("New token").fill(notes_host.issue().access_token)
    await assert_accessible(page)
    await page.screenshot(path=tmp_path / "token.png")
    await button(page, "Replace the token").click()
    await expect(page.get_by_text("Ready", exact=True)).to_have_count(2)

    await page.goto(f"{ada.url}/#/settings/tool-calls")
    await expect(button(page, "keyed get-note")).to_be_visible()
    await bridge.call("mail", "list")
    await bridge.approved("notes", "add-note", "--text", "<b>milk</b>")
    await expect(button(page, "mail list")).to_contain_text("Done")
    await button(page, "notes add-note").click()
    await expect(page.get_by_role("dialog")).to_contain_text('{"text":"<b>milk</b>"}')
    await expect(page.get_by_role("dialog")).to_contain_text("you allowed it")
    await assert_accessible(page)
