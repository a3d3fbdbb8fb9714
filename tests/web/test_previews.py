import io
import json
import subprocess

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP, assert_accessible
from tests.support.clients.access import BOTH_WAYS
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.slow]

VITE = "vite@8.4.5"


async def opened_by(page, name):
    async with page.context.expect_page() as tab:
        await page.get_by_role("button", name=name, exact=name == "Open").click()
    return await tab.value


@BOTH_WAYS
async def test_a_port_is_offered_and_opens_apart_from_the_app(server, box, ada, open_app):
    page = await open_app(ada, "/previews")
    await expect(page.get_by_text("Nothing is listening")).to_be_visible()
    port = await box.start_site()
    site = await opened_by(page, f"Port {port}")
    await expect(site.get_by_role("heading")).to_have_text("Hello from the machine")
    assert await site.evaluate("[opener, document.cookie, localStorage.length]") == [None, "", 0]
    await assert_accessible(page)

    await page.get_by_role("link", name="Files").click()
    await box.sh(
        "mkdir www; echo second > www/a.txt; cd www; python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &"
    )
    await expect(page.get_by_text("http.server is listening on port 8000")).to_be_visible()
    other = await opened_by(page, "Open")
    await expect(other.get_by_role("link", name="a.txt")).to_be_visible()

    await other.evaluate(f"void (location = '{site.url}echo')")
    await expect(other.locator("body")).to_contain_text('"Referer": "http://localhost:8000/"')

    # The browser does send the preview's cookie along with this, though the page that leads there is no neighbour.
    await other.goto(f"{server.url}/")
    async with other.expect_response(f"{site.url}echo") as sent:
        await other.evaluate(f"void (location = '{site.url}echo')")
    assert (await sent.value).status == 403
    await other.get_by_role("link", name="Open it").click()
    await expect(other.locator("body")).to_contain_text(f"localhost:{port}")
    assert "roost_preview" not in await other.content()


async def test_an_address_can_be_typed_and_a_dead_port_says_so(ada, open_app):
    page = await open_app(ada, "/previews", color_scheme="dark")
    await page.get_by_role("button", name="Open a port by number").click()
    await page.get_by_label("Port or address").fill("example.com")
    await page.get_by_role("button", name="Open", exact=True).click()
    await expect(page.get_by_role("alert")).to_contain_text("Give a port")
    await page.get_by_label("Port or address").fill("http://localhost:3000/docs?a=1")
    tab = await opened_by(page, "Open")
    await expect(tab.get_by_text("Nothing in the machine listens on port 3000")).to_be_visible()
    assert tab.url.endswith("/docs?a=1")
    await assert_accessible(tab)


@pytest.fixture(scope="module")
def vite_archive(tmp_path_factory):
    """A project with Vite installed. The machine has no way to a registry here, so the host fetches it."""
    folder = tmp_path_factory.mktemp("vite")
    (folder / "package.json").write_text(json.dumps({"private": True, "type": "module"}))
    (folder / "index.html").write_text('<!doctype html><h1></h1><input><script type="module" src="/main.js"></script>')
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", VITE], cwd=folder, check=True)
    return subprocess.run(["tar", "-c", "-C", folder, "."], check=True, capture_output=True).stdout


@BOTH_WAYS
@pytest.mark.timeout(600)
async def test_vite_reloads_hot(vite_archive, box, ada, open_app):
    async def write_heading(text):
        await box.put("app/main.js", f"document.querySelector('h1').textContent = '{text}'; import.meta.hot.accept();")

    await box.put("app.tar", io.BytesIO(vite_archive))
    await write_heading("Before")
    page = await open_app(ada, "/previews", DESKTOP)
    await box.sh("cd app; tar -xf ../app.tar --no-same-owner; node node_modules/.bin/vite >vite.log 2>&1 &")
    await expect(page.get_by_role("button", name="Port 5173")).to_contain_text("vite")
    said = []
    page.context.on("console", lambda message: said.append(message.text))
    site = await opened_by(page, "Port 5173")
    await expect(site.get_by_role("heading")).to_have_text("Before")
    await eventually(lambda: "[vite] connected." in said)
    await site.get_by_role("textbox").fill("kept, since the page is not reloaded")
    await write_heading("After")
    await expect(site.get_by_role("heading")).to_have_text("After")
    await expect(site.get_by_role("textbox")).to_have_value("kept, since the page is not reloaded")
