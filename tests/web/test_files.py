import asyncio
import base64
import codecs
import random

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP, assert_accessible
from tests.support.app.chat_page import button
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.slow]

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")


async def answer(page, text, action):
    await page.get_by_label("Name", exact=True).fill(text)
    await button(page, action).click()


async def test_browsing_viewing_and_tidying(box, ada, open_app):
    await box.put("work/dot.gif", PIXEL)
    await box.put("work/<b>#1?.svg", b"<svg onload='alert(1)'/>")
    await box.put("work/program", b"\x7fELF\0")
    await box.put("work/.hidden", b"")
    page = await open_app(ada, "/files")
    await page.get_by_role("link", name="work").click()
    await expect(page.locator("main .row-title")).to_have_text(["<b>#1?.svg", "dot.gif", "program"])
    await assert_accessible(page)

    await page.get_by_role("link", name="dot.gif").click()
    await expect(page.get_by_role("img", name="dot.gif")).to_have_js_property("naturalWidth", 1)
    await page.get_by_role("link", name="Back").click()
    await page.get_by_role("link", name=".svg").click()
    await expect(page.get_by_label("File content")).to_have_value("<svg onload='alert(1)'/>")
    await page.go_back()
    await page.get_by_role("link", name="program").click()
    await expect(page.get_by_text("is binary")).to_be_visible()
    await assert_accessible(page)

    await button(page, "Actions for program").click()
    await button(page, "Rename").click()
    await answer(page, "dot.gif", "Rename")
    await expect(page.get_by_role("alert")).to_contain_text("exists already")
    await answer(page, "tool", "Rename")
    await expect(page.get_by_role("heading", name="tool")).to_be_attached()
    await page.get_by_role("link", name="Back").click()
    await button(page, "Actions for dot.gif").click()
    await button(page, "Delete").click()
    await expect(page.get_by_text("This cannot be undone")).to_be_visible()
    await button(page, "Delete").click()
    await button(page, "New, and more").click()
    await page.get_by_role("switch", name="Show hidden files").click()
    await assert_accessible(page)
    await button(page, "New folder").click()
    await answer(page, "fresh", "Create")
    await expect(page.get_by_text("This folder is empty")).to_be_visible()
    await page.get_by_role("link", name="work").click()
    await expect(page.locator("main .row-title")).to_have_text(["fresh", ".hidden", "<b>#1?.svg", "tool"])


async def test_an_edit_survives_a_reload_and_never_overwrites_unasked(box, ada, open_app):
    await box.put("notes.txt", codecs.BOM_UTF8 + b"one\r\n")
    page = await open_app(ada, "/files/~/notes.txt", color_scheme="dark")
    editor = page.get_by_label("File content")
    await expect(page.get_by_text("UTF-8 · CRLF")).to_be_visible()
    await editor.fill("one\ntwo\n")
    await editor.press("Control+s")
    await expect(button(page, "Save")).to_be_disabled()
    assert (box.home / "notes.txt").read_bytes() == codecs.BOM_UTF8 + b"one\r\ntwo\r\n"

    await editor.fill("mine\n")
    await page.reload()
    await expect(editor).to_have_value("mine\n")
    await box.put("notes.txt", b"theirs\n")
    await page.reload()
    await expect(editor).to_have_value("theirs\n")
    await button(page, "Show them").click()
    await expect(editor).to_have_value("mine\n")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("has changed since you opened it")
    assert (box.home / "notes.txt").read_bytes() == b"theirs\n"
    await assert_accessible(page)
    await button(page, "Overwrite").click()
    await expect(button(page, "Save")).to_be_disabled()
    assert (box.home / "notes.txt").read_bytes() == b"mine\n"


async def test_an_upload_shows_its_progress_and_downloads_the_same(box, ada, open_app, tmp_path):
    source = tmp_path / "my shot é.png"
    source.write_bytes(random.Random(1).randbytes(8_000_000))
    await box.put(source.name, b"old")
    page = await open_app(ada, "/files", DESKTOP)
    network = await page.context.new_cdp_session(page)
    await network.send("Network.enable")

    async def upload(bytes_per_second):
        speed = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": bytes_per_second}
        await network.send("Network.emulateNetworkConditions", speed)
        async with page.expect_file_chooser() as chooser:
            await button(page, "Upload files").click()
        await (await chooser.value).set_files(source)
        await button(page, "Replace").click()

    await upload(50_000)
    await eventually(lambda: page.get_by_role("progressbar").evaluate("bar => bar.value > 0 && bar.value < 1"))
    await assert_accessible(page)
    await button(page, "Cancel upload").click()
    assert (box.home / source.name).read_bytes() == b"old"
    await upload(-1)
    await expect(page.get_by_role("link", name=source.name)).to_contain_text("8.0 MB")

    await button(page, f"Actions for {source.name}").click()
    async with page.expect_download() as started:
        await button(page, "Download").click()
    download = await started.value
    assert (download.suggested_filename, (await download.path()).read_bytes()) == (source.name, source.read_bytes())


async def test_a_draft_follows_its_file_and_a_lost_answer_is_no_conflict(box, ada, open_app):
    await box.put("work/a.txt", b"")
    page = await open_app(ada, "/files/~/work/a.txt")
    editor = page.get_by_label("File content")

    async def act(name, action):
        await button(page, f"Actions for {name}").click()
        await button(page, action).click()

    await editor.fill("unsaved")
    await act("a.txt", "Rename")
    await answer(page, "b.txt", "Rename")
    await expect(page.get_by_role("heading", name="b.txt")).to_be_attached()
    await expect(editor).to_have_value("unsaved")

    async def lose_answer(route):
        await route.fetch()
        await route.abort()

    await page.route(lambda url: url.endswith("/files/text"), lose_answer, times=1)
    await button(page, "Save").click()
    await expect(page.get_by_text("Cannot reach the server")).to_be_visible()
    await editor.fill("unsaved, and more")
    await editor.press("Control+s")
    await eventually(lambda: (box.home / "work/b.txt").read_text() == "unsaved, and more")

    await editor.fill("of the first file")
    await act("b.txt", "Delete")
    await page.get_by_role("dialog", name="Delete b.txt?").get_by_role("button", name="Delete").click()
    await expect(page.get_by_text("This folder is empty")).to_be_visible()
    await box.put("work/b.txt", b"unsaved, and more")  # The open folder hears of it on the feed.
    await page.get_by_role("link", name="b.txt").click()
    await expect(editor).to_have_value("unsaved, and more")


async def test_transfers_say_how_they_ended_and_long_names_keep_their_ends(box, ada, open_app):
    long = "Screenshot of the whole screen from the meeting on 2026-03-02 at 10.15.42.png"
    await box.put(long, b"")
    await box.put("shut/secret", b"x")
    (box.home / "shut/secret").chmod(0)
    page = await open_app(ada, "/files")
    end = page.get_by_role("link", name=long).locator("[data-text$='10.15.42.png']")
    await expect(end).to_be_in_viewport(ratio=1)

    await button(page, "Actions for shut").click()
    await button(page, "Download as .tar.gz").click()
    await expect(page.get_by_text("Could not download shut")).to_be_visible()

    held = asyncio.Queue()
    await page.route("**/files/content*", held.put_nowait, times=1)
    await page.locator("input[type=file]").set_input_files(
        {"name": "dup.txt", "mimeType": "text/plain", "buffer": b"2"}
    )
    upload = await held.get()
    await page.evaluate("location.hash = '#/settings'")
    await box.put("dup.txt", b"1")
    await upload.abort()
    await expect(page.get_by_text("Could not upload dup.txt")).to_be_visible()
    await page.get_by_role("status").get_by_role("button", name="Retry").click()
    await expect(page.get_by_text("Uploaded dup (2).txt")).to_be_visible()
    assert (box.home / "dup (2).txt").read_bytes() == b"2"
