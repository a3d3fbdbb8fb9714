"""Previews in one browser, which keeps one set of cookies for all the ports of a host."""

import json
from urllib.parse import urlencode

import pytest
from playwright.async_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.slow]


async def open_preview(app, port, path="/"):
    await app.get_by_role("button", name="Open a port by number").click()
    await app.get_by_label("Port or address").fill(f"{port}{path}")
    async with app.context.expect_page() as opening:
        await app.keyboard.press("Enter")
    tab = await opening.value
    await tab.wait_for_url(lambda url: "/.roost/" not in url and url.startswith("http"))
    return tab


async def server_sets(tab, *cookies):
    query = urlencode([("Set-Cookie", cookie) for cookie in cookies])
    assert await tab.evaluate("url => fetch(url).then(answer => answer.status)", f"/headers?{query}") == 200


async def server_gets(tab):
    seen = json.loads(await tab.evaluate("fetch('/echo').then(answer => answer.text())"))
    return sorted(filter(None, seen["headers"].get("Cookie", "").split("; ")))


async def script_reads(tab):
    return (await tab.evaluate("document.cookie")).split("; ")


async def test_each_server_gets_its_own_cookies_and_scripts_read_theirs(box, ada, open_app):
    app = await open_app(ada, "/previews")
    shop = await open_preview(app, await box.start_site())
    await server_sets(shop, "sessionid=shop; HttpOnly; Path=/", "csrftoken=shop; Max-Age=3600; Path=/", "cart=3")
    await shop.evaluate("document.cookie = 'theme=dark'")
    blog = await open_preview(app, await box.start_site())
    assert await server_gets(blog) == []
    shops = ["cart=3", "csrftoken=shop", "sessionid=shop", "theme=dark"]
    assert await server_gets(shop) == shops

    await server_sets(blog, "sessionid=blog; HttpOnly; Path=/", "csrftoken=blog; Path=/")
    assert await server_gets(blog) == ["csrftoken=blog", "sessionid=blog"]
    assert "csrftoken=blog" in await script_reads(blog)
    assert await server_gets(shop) == shops
    assert sorted(await script_reads(shop)) == ["cart=3", "csrftoken=shop", "theme=dark"]

    await server_gets(blog)
    await server_sets(blog, "sessionid=; Max-Age=0; Path=/", "csrftoken=; Expires=Thu, 01-Jan-1970 00:00:00 GMT")
    assert await server_gets(blog) == []
    await shop.evaluate("document.cookie = 'cart=4'; document.cookie = 'theme=; max-age=0'")
    assert await server_gets(shop) == ["cart=4", "csrftoken=shop", "sessionid=shop"]
    assert await server_gets(blog) == []

    large = [f"large{number}={'x' * 4089}" for number in range(3)]
    await server_sets(blog, *large[:2], f"{large[2]}; HttpOnly")
    assert await server_gets(blog) == large
    assert await server_gets(shop) == ["cart=4", "csrftoken=shop", "sessionid=shop"]
    assert await app.evaluate("fetch('/api/v1/me').then(answer => answer.status)") == 401
    await app.reload()
    await expect(app.get_by_role("button", name="Open a port by number")).to_be_visible()


async def test_a_preview_stops_opening_once_its_browser_is_paired_as_another_user(server, box, ada, open_app):
    app = await open_app(ada, "/previews")
    site = await open_preview(app, await box.start_site(), "/lasting")
    await expect(site.get_by_role("heading")).to_have_text("Hello from the machine")
    address = site.url

    code = (await (await server.user("bob")).post("/api/v1/pairing-codes"))["code"]
    await app.goto(f"{server.url}/#pair={code}")
    await app.get_by_role("button", name="Pair this device").click()
    await expect(app.get_by_role("navigation", name="Main")).to_be_visible()
    await site.goto("about:blank")
    await site.goto(address)
    await expect(site.get_by_role("heading")).to_have_text("This preview is private")
