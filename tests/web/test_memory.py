"""The memory screens, on a phone."""

import zipfile

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def test_a_user_searches_follows_links_edits_reverts_and_downloads(ada, open_app):
    for path, text in (
        ("entities/people/zoë.md", "# Zoë\nAda's sister. Drinks [[Tea|green tea]], not [[coffee]].\n\n<img src=x>"),
        ("knowledge/facts/tea.md", "# Tea\nSencha, two minutes."),
    ):
        await ada.put("/api/v1/memory/note", {"path": path, "text": text})
    page = await open_app(ada, "/memory")
    await expect(page.get_by_role("link", name="entities")).to_be_visible()
    await assert_accessible(page)

    await page.get_by_label("Search").fill("SISTER")
    await page.get_by_role("link", name="Zoë").tap()
    await expect(page.get_by_role("main")).to_contain_text("not [[coffee]].")
    await expect(page.get_by_role("main")).to_contain_text("<img src=x>")
    await page.get_by_role("link", name="green tea").tap()
    await expect(page.get_by_role("heading", name="Linked from")).to_be_visible()
    await assert_accessible(page)

    await page.get_by_role("button", name="Edit").tap()
    await page.get_by_role("textbox").fill("# Tea\nAssam, five minutes.")
    await page.reload()
    await page.get_by_role("button", name="Save").tap()
    await page.get_by_role("link", name="History").tap()
    await page.get_by_role("button", name="Add knowledge/facts/tea.md").tap()
    await expect(page.get_by_role("dialog")).to_contain_text("Sencha")
    await assert_accessible(page)
    assert "Assam" in (await ada.get("/api/v1/memory/note?path=tea"))["text"]
    await page.get_by_role("button", name="Restore this version").tap()
    await expect(page.get_by_role("button", name="Restore knowledge/facts/tea.md")).to_be_visible()

    await page.goto(f"{ada.url}/#/memory")
    await page.get_by_role("button", name="New note").tap()
    await page.get_by_label("Name").fill("Bike lock")
    await page.get_by_role("button", name="Write").tap()
    await page.get_by_role("button", name="Save").tap()
    await expect(page.get_by_text("knowledge/facts/bike-lock.md").and_(page.locator("p"))).to_be_visible()

    await page.goto(f"{ada.url}/#/memory")
    async with page.expect_download() as downloading:
        await page.get_by_role("button", name="Download the notes").tap()
    with zipfile.ZipFile(await (await downloading.value).path()) as vault:
        assert b"Sencha" in vault.read("memory/knowledge/facts/tea.md")
        assert b"id: bike-lock\ntype: fact" in vault.read("memory/knowledge/facts/bike-lock.md")
