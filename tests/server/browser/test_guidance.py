"""Guidance: the operator's notes, and each profile's record of a site."""

import pytest
from aiohttp import web

from tests.support.stand_ins.shop import PASSWORD, Driver


@pytest.fixture
def server_settings(shop, upstreams):
    return upstreams.settings


@pytest.mark.browser
@pytest.mark.timeout(400)
async def test_guidance_is_searched_before_a_visit_and_recorded_after(server, driver, shop):
    notes = server.state_dir / "browser-guidance"
    notes.mkdir()
    (notes / "Shop.test.md").write_text("Use the café’s search box.\r\nNot the menu.\r\n", encoding="utf-16")
    shop.pages["/wall"] = lambda: web.Response(status=403, text="No robots")
    search = ("browser-guidance", "search", "--site", "https://www.shop.test/cart")
    await driver.store()
    await driver.call("browser", "acquire")

    first = await driver.call("browser", "navigate", "--url", "shop.test/wall")
    assert first["guidance"] == {
        "site": "shop.test",
        "status": "unknown",
        "operator_notes": ["Use the café’s search box.\nNot the menu."],
        "records": [],
    }
    assert (await driver.call(*search))["status"] == "blocked"
    assert "guidance" not in await driver.call("browser", "navigate", "--url", "shop.test/login")
    assert (await driver.call(*search))["status"] == "loaded"

    report = ("--site", "shop.test", "--outcome", "worked", "--note", f"Signed in with {PASSWORD}")
    assert (await driver.call("browser-guidance", "record", *report))["status"] == "worked"
    await driver.user.delete("/api/v1/vault/entries/shop")
    other = await driver.call(*search, "--profile", "work")
    assert (other["status"], other["records"][0]["note"]) == ("unknown", "Signed in with [hidden]")
    assert (await Driver(server, await server.user("bob")).call(*search))["records"] == []
