"""Other ports than 443 in the app: an approval, and a refusal that one tap lifts."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from tests.support.app.browser import picture
from tests.support.app.chat_page import button, fill_sheet, go, sheet

pytestmark = [pytest.mark.browser, pytest.mark.slow]
HOST = "orders.cluster-c9akciq32.eu-west-1.db.test"


@pytest.fixture
async def server_settings(upstreams):
    async def hello(request):
        return web.Response(text="hello")

    async with RawTestServer(hello) as site:
        upstreams.name(f"{HOST}:5432", site.port)
        yield upstreams.settings


async def test_a_port_that_was_declined_is_allowed_from_the_egress_log(ada, inside, open_app):
    page = await open_app(ada, "/approvals")
    connecting = asyncio.create_task(inside.curl(f"http://{HOST}:5432/"))
    await expect(page.get_by_role("article")).to_contain_text(f"Let your machine reach {HOST}:5432?")
    await picture(page, "approval")
    await button(page, "Deny").click()
    assert (await connecting)[0] == 403

    await inside.curl("http://mail.test:25/")
    await go(page, "/settings/network")
    await expect(page.get_by_role("main")).to_contain_text(f"roost egress allow {HOST}:5432")
    await expect(page.get_by_role("listitem").filter(has_text="mail.test:25")).to_contain_text("Refused")
    await picture(page, "refused")
    await button(page, f"Allow {HOST}:5432").click()
    await expect(page.get_by_text(f"allows {HOST}:5432")).to_be_visible()
    await expect(button(page, f"Allow {HOST}:5432")).to_have_count(0)
    assert await inside.curl(f"http://{HOST}:5432/") == (200, "hello")

    await page.get_by_role("main").get_by_role("button", name="Your policy").click()
    await fill_sheet(page, "Save", {"Allowed hosts": "db.test:70000"})
    await expect(sheet(page)).to_contain_text("70000 is not a port")
    await picture(page, "policy")
