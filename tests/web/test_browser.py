"""The app's side of the vault and the browser."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.app.browser import assert_accessible, scroll_and_click
from tests.support.common.waiting import eventually
from tests.support.stand_ins.shop import PASSWORD, USERNAME

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def server_settings(shop, upstreams):
    return upstreams.settings


async def check(page, path):
    await assert_accessible(page)
    await page.screenshot(path=path)


async def test_a_user_answers_a_request_and_imports_an_export(server, ada, bridge, open_app, tmp_path):
    asked = await bridge.call("vault", "request", "--name", "shop", "--site", "shop.test", "--reason", "<b>A kettle")
    page = await open_app(ada, "/settings/vault")
    await expect(page.get_by_role("link", name="shop.test <b>A kettle")).to_be_visible()
    await page.goto(asked["link"])
    await page.get_by_label("Username or email").fill(USERNAME)
    await page.get_by_label("Password").fill(PASSWORD)
    await check(page, tmp_path / "request.png")
    await page.get_by_role("button", name="Save in the vault").click()
    await expect(page.get_by_text("This link does not work again")).to_be_visible()
    assert (await server.parts.browser.vault.entry(ada.id, "shop")).password == PASSWORD

    await page.get_by_role("link", name="Back").click()
    export = b"name,url,username,password\nMy Bank,https://bank.test/,ada,a-password\nA note,,,\n"
    export += b"".join(b"Other,https://other.test/,user%d,a-password\n" % number for number in range(20))
    await page.locator("[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": export})
    await expect(page.get_by_text("Line 3. Left out: it has no password.")).to_be_in_viewport()
    await check(page, tmp_path / "imported.png")
    await page.get_by_role("button", name="Done").click()
    await expect(page.get_by_text("user7 · other.test")).to_be_visible()
    await expect(page.get_by_text("my-bank")).to_be_visible()
    await check(page, tmp_path / "vault.png")
    await page.get_by_text("my-bank").click()
    await page.get_by_label("Sites").fill("bank.test, id.bank.test")
    await page.get_by_label("Username or email").fill("")
    await ada.put("/api/v1/vault/entries/my-bank", {"sites": ["bank.test"], "text": "from another device"})
    await page.get_by_role("switch", name="Clear the other private text").click()
    await page.get_by_role("button", name="Save", exact=True).click()
    await expect(page.get_by_text("Nothing was saved")).to_be_visible()
    await check(page, tmp_path / "entry.png")
    await page.get_by_role("button", name="Go on with what I typed").click()
    await scroll_and_click(page.get_by_role("button", name="Save", exact=True))
    await expect(page.get_by_text("bank.test, id.bank.test")).to_be_visible()
    assert (await server.parts.browser.vault.entry(ada.id, "my-bank")).given() == {"password": "a-password"}


async def test_a_user_takes_over_to_sign_in_and_hands_back(server, ada, driver, shop, open_app, tmp_path):
    await driver.call("browser", "acquire")
    await driver.open("/")
    (lease,) = server.parts.browser.leases.of(ada.id)
    remote = await lease.tabs.current()
    handover = asyncio.create_task(driver.call("browser", "handover", "--reason", "Please sign in", "--seconds", 500))

    page = await open_app(ada, "/browser")
    await expect(page.get_by_text("Needs you")).to_be_visible()
    await check(page, tmp_path / "leases.png")
    await page.get_by_role("link", name="Please sign in").click()
    picture = page.get_by_role("img", name="The page in the browser")
    await expect(picture).to_have_js_property("naturalWidth", 1280)
    await check(page, tmp_path / "watching.png")
    await page.get_by_role("button", name="Take over").click()
    await expect(picture).to_have_js_property("naturalWidth", 390)

    async def fitted():
        return await picture.evaluate("image => image.naturalHeight === image.parentElement.clientHeight")

    await eventually(fitted)
    assert "has taken over" in (await driver.refused("browser", "read")).message

    for label, text in (("Email", USERNAME), ("Password", PASSWORD)):
        field = remote.get_by_label(label)
        box = await field.bounding_box()
        await picture.tap(position={"x": box["x"] + 20, "y": box["y"] + box["height"] / 2})
        await page.get_by_label("Text to type in the page").fill(text)
        await page.get_by_role("button", name="Type", exact=True).click()
        await expect(field).to_have_value(text)
    await check(page, tmp_path / "taken.png")
    await page.get_by_role("button", name="Enter").click()
    await expect(remote.get_by_text("Welcome, Ada")).to_be_visible()
    async with remote.expect_popup() as opening:
        await remote.evaluate("void open('/code')")
    popup = await opening.value
    await eventually(lambda: popup.viewport_size == remote.viewport_size)
    assert await popup.evaluate("innerWidth") == 390
    await popup.close()
    await page.get_by_role("button", name="Hand back").click()

    assert await handover == {"handed_back": True}
    assert "Your password is [hidden]," in await driver.read()
    await driver.call("browser", "release")
    await expect(page.get_by_text("This browser is not open")).to_be_visible()
