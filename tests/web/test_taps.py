"""What every screen shares: the guard on taps, lists that follow the feed, and fields that take text as typed."""

import pytest
from playwright.async_api import expect

from tests.support.app.browser import assert_accessible

pytestmark = pytest.mark.browser


async def test_the_devices_screen_is_live_and_a_button_that_just_moved_takes_no_tap(open_app, server, ada):
    page = await open_app(ada, "/settings/devices")
    await ada.post("/api/v1/webhook")
    laptop = next(each for each in await ada.get("/api/v1/devices") if each["current"])
    await ada.patch(f"/api/v1/devices/{laptop['id']}", {"name": "Laptop"})
    await page.get_by_role("button", name="Revoke Laptop").tap()
    sheet = page.get_by_role("dialog")
    await expect(sheet).to_contain_text("The webhook's token")
    await assert_accessible(page)

    # The button moves just as the finger comes down.
    confirm = sheet.get_by_role("button", name="Revoke")
    await expect(confirm).to_be_enabled()
    taken = await confirm.evaluate(
        """async button => {
            button.after(Object.assign(document.createElement("p"), { textContent: "A late line" }));
            return button.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
        }"""
    )
    assert not taken
    assert (await ada.get("/api/v1/webhook"))["enabled"]
    await confirm.tap()
    await expect(page.get_by_text("Laptop")).to_have_count(0)
    assert not (await (await server.user("ada")).get("/api/v1/webhook"))["enabled"]

    await page.get_by_role("button", name="Chrome on Android").tap()
    await page.get_by_label("Name", exact=True).fill("Pixel")
    await page.get_by_role("button", name="Rename").tap()
    await expect(page.get_by_role("button", name="Pixel")).to_be_visible()


async def test_a_new_admin_gets_the_menu_and_names_are_not_corrected(open_app, server, ada):
    page = await open_app(ada, "/settings")
    await expect(page.get_by_role("link", name="Devices")).to_be_visible()
    await expect(page.get_by_role("link", name="Users")).to_have_count(0)
    await (await server.user("boss", admin=True)).patch(f"/api/v1/admin/users/{ada.id}", {"admin": True})
    await page.get_by_role("link", name="Users").tap()
    await page.get_by_role("button", name="Invite a user").tap()
    await expect(page.get_by_label("Name")).to_have_attribute("autocorrect", "off")


async def test_the_first_toast_leaves_the_first_prompt_in_view(open_app, server):
    page = await open_app(await server.user("owner", admin=True))
    toast = page.locator(".toast")
    await expect(toast).to_contain_text("model key")
    await toast.evaluate("toast => Promise.all(toast.getAnimations().map(each => each.finished))")
    box = await toast.bounding_box()
    await expect(page.locator(".xterm-rows").first).to_contain_text("$")
    assert box["y"] + box["height"] <= (await page.locator(".xterm-rows").first.bounding_box())["y"]
