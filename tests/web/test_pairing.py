"""Pairing a device, and what the app does when the pairing or the server goes away."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import PHONE, assert_accessible, chromium_options, picture

pytestmark = pytest.mark.browser


async def test_an_installed_app_pairs_by_typed_code_and_stays_paired_after_a_relaunch(playwright, ada, tmp_path):
    async def launch():
        return await playwright.chromium.launch_persistent_context(tmp_path, **chromium_options(), **PHONE)

    async with await launch() as app:
        page = app.pages[0]
        await page.goto(ada.url)
        field, submit = page.get_by_label("Pairing code"), page.get_by_role("button", name="Pair this device")
        await field.fill("wrong")
        await submit.tap()
        await expect(page.get_by_role("alert")).to_contain_text("code")
        await expect(field).to_have_value("wrong")
        await assert_accessible(page)

        await field.fill(f" {(await ada.post('/api/v1/pairing-codes'))['code'].lower()} ")
        await submit.tap()
        await page.get_by_role("link", name="Chat").tap()
        await expect(page.get_by_role("link", name="Chat")).to_have_attribute("aria-current", "page")

    async with await launch() as app:
        page = app.pages[0]
        await page.goto(ada.url)
        await expect(page.get_by_role("link", name="Chat")).to_have_attribute("aria-current", "page")
        await expect(page.get_by_role("button", name="Machine: Connecting")).to_be_hidden()
        assert await app.cookies() == []
    assert "Chrome on Android" in [device["name"] for device in await ada.get("/api/v1/devices")]


async def test_a_link_does_not_replace_a_pairing_unasked_and_a_revoked_device_is_signed_out(open_app, server, ada):
    page = await open_app(ada, "/approvals")
    assert "pair=" not in page.url

    eve = await server.user("eve")
    await page.goto((await eve.post("/api/v1/pairing-codes"))["url"])
    await page.get_by_role("button", name="Continue as ada").tap()
    assert len(await eve.get("/api/v1/devices")) == 1
    await expect(page.get_by_role("button", name="Machine: Off")).to_be_visible()

    (phone,) = [device for device in await ada.get("/api/v1/devices") if not device["current"]]
    await ada.delete(f"/api/v1/devices/{phone['id']}")
    await expect(page.get_by_label("Pairing code")).to_be_visible()
    await expect(page.get_by_role("alert")).to_be_visible()


async def test_the_header_follows_the_machine_and_the_connection(open_app, server, ada):
    page = await open_app(ada, "/approvals")
    status = page.get_by_role("button", name="Machine:")
    await expect(status).to_have_text("Off")
    await ada.post("/api/v1/machine/wake")
    await expect(status).to_have_text("Awake")
    await ada.post("/api/v1/machine/sleep", {})
    await expect(status).to_have_text("Asleep")

    await server.stop()
    await expect(status).to_have_text("Offline")
    await status.tap()
    await expect(page.get_by_role("dialog")).to_contain_text("cannot be reached")
    await expect(page.get_by_role("dialog")).to_contain_text("no sudo or apt")
    await assert_accessible(page)
    await page.get_by_role("button", name="Close").tap()

    await server.start()
    await expect(status).not_to_have_text("Offline")


async def test_a_suspended_user_is_told_so_and_gets_back_in_unaided(open_app, server, ada):
    admin = await server.user("owner", admin=True)
    page = await open_app(ada, "/approvals")
    await admin.patch(f"/api/v1/admin/users/{ada.id}", {"suspended": True})
    await expect(page.get_by_role("main")).to_contain_text("suspended")
    await admin.patch(f"/api/v1/admin/users/{ada.id}", {"suspended": False})
    await expect(page.get_by_role("button", name="Machine: Off", exact=True)).to_be_visible()


async def test_background_work_that_could_not_be_fetched_offers_a_reload(open_app, ada, built_app):
    page = await open_app(ada, "/approvals", service_workers="block")
    lost = tuple(part.name for part in built_app.rglob("*.js") if "/api/v1/model-key" in part.read_text())
    await page.route(lambda url: url.endswith(lost), lambda route: route.abort())
    await page.reload()
    await expect(page.get_by_text("A part of the app could not be fetched")).to_be_visible()
    await picture(page, "not-fetched")

    await page.unroute_all()
    async with page.expect_request("**/api/v1/model-key"):
        await page.get_by_role("button", name="Reload").tap()
