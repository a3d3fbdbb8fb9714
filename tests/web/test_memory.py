"""The memory screens, on a phone."""

import zipfile

import pytest
from playwright.async_api import expect

from tests.support.app.browser import assert_accessible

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
    with zipfile.ZipFile(await (await downloading.value).path()) as notes:
        assert b"Sencha" in notes.read("memory/knowledge/facts/tea.md")
        assert b"id: bike-lock\ntype: fact" in notes.read("memory/knowledge/facts/bike-lock.md")


async def test_any_name_makes_a_note_and_a_conflict_has_a_way_out(ada, open_app):
    path = "knowledge/facts/🎂.md"
    page = await open_app(ada, "/memory")
    await page.get_by_role("button", name="New note").tap()
    await page.get_by_label("Name").fill("???")
    await page.get_by_label("Name").press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("needs a letter")
    await page.get_by_label("Name").fill("🎂")
    await page.get_by_label("Name").press("Enter")
    await page.get_by_label(path).fill("Mine.")

    await ada.put("/api/v1/memory/note", {"path": path, "text": "Theirs."})
    await expect(page.get_by_label("The note as it is now")).to_have_value("Theirs.")
    await assert_accessible(page)
    await page.get_by_role("button", name="Replace it with my text").tap()
    await expect(page.get_by_role("link", name="History")).to_be_visible()
    assert (await ada.get("/api/v1/memory/note", params={"path": "🎂"}))["text"] == "Mine."
    await ada.put("/api/v1/memory/note", {"path": path, "text": "Mine."})  # As when the answer to a save was lost.


async def test_checkpoints_are_live_and_a_reset_asks_about_unsaved_memory(ada, inside, open_app):
    await inside.sh("memory sync; cd /memory; echo hidden >> README.md; git stash -q; touch ~/marker")
    page = await open_app(ada, "/settings/machine")
    await expect(page.get_by_role("button", name="Take a checkpoint")).to_be_visible()
    await ada.post("/api/v1/machine/checkpoints", {"name": "from elsewhere"})
    await expect(page.get_by_text("from elsewhere")).to_be_visible()
    await page.get_by_role("button", name="Reset").tap()
    await page.get_by_role("button", name="Erase and reset").tap()
    await expect(page.get_by_role("dialog")).to_contain_text("git's stash")
    await inside.sh("test -e ~/marker")
    async with page.expect_response("**/machine/reset*"):
        await page.get_by_role("button", name="Reset anyway").tap()
    await inside.sh("test ! -e ~/marker")
