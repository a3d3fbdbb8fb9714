"""Network, secrets and an admin's limits, while another device changes them too."""

import pytest
from aiohttp import web
from playwright.async_api import expect

from roost_vm.drivers.sandbox.driver import SandboxDriver
from tests.support.app.chat_page import button, edit, fill_sheet, go, sheet

pytestmark = [pytest.mark.browser, pytest.mark.slow]
POLICY = "/api/v1/egress/policy"


@pytest.fixture
async def server_settings(upstreams):
    async def site(request):
        return web.Response(body=bytes(50_000))

    await upstreams.serve(site, "approved.test")
    return upstreams.settings


async def open_row(page, name):
    await page.get_by_role("main").get_by_role("button", name=name).first.click()


async def test_a_form_that_was_left_open_undoes_nothing(server, ada, open_app):
    await ada.put(POLICY, {"mode": "ask", "allow": ["old.test"]})
    page = await open_app(ada, "/settings/network")
    await open_row(page, "Your policy")
    await server.parts.egress.gate.allow(ada.id, "approved.test")
    await fill_sheet(page, "Save", {"Allowed hosts": "new.test"})
    await expect(page.get_by_text("allows approved.test, new.test")).to_be_visible()
    async with server.parts.egress.egress.session(ada.id) as session:
        await (await session.get("https://approved.test/")).read()
        await expect(page.get_by_role("main")).to_contain_text("kB in")

    await go(page, "/settings/secrets")
    await open_row(page, "Git identity")
    await ada.put("/api/v1/git-identity", {"name": "A. L.", "email": "ada@example.com"})
    await fill_sheet(page, "Save", {"Name": "Ada"})
    await expect(sheet(page)).to_contain_text("It is now: A. L. · ada@example.com")
    await fill_sheet(page, "Save")
    await expect(page.get_by_text("Ada · ada@example.com")).to_be_visible()

    admin = await server.user("root", admin=True)
    await admin.put("/api/v1/admin/secrets/npm", {"value": "shared", "hosts": ["shared.test"]})
    old = await ada.put("/api/v1/secrets/npm", {"value": "old", "hosts": ["old.test"]})
    await expect(page.get_by_text("shared.test · yours is used instead")).to_be_visible()
    await open_row(page, "Add a secret")
    await fill_sheet(page, "Add", {"Name": "npm", "Value": "new", "Hosts": "new.test"})
    await expect(sheet(page)).to_contain_text("You have a secret of that name, for old.test")
    await button(sheet(page), "Close").click()
    await expect(sheet(page).get_by_role("alert")).to_contain_text("is kept")
    assert old in await ada.get("/api/v1/secrets")
    await fill_sheet(page, "Add")
    await button(page, "Replace").click()
    await expect(page.get_by_role("listitem").filter(has_text="new.test")).to_contain_text("npm")


async def test_an_admin_sets_the_servers_limits_and_moves_a_machine(server, ada, open_app):
    machines = server.parts.machines
    await machines.of(ada.id)
    page = await open_app(await server.user("root", admin=True), "/settings/limits")
    asking = {"The machine may reach": "Ask about each new host"}
    await edit(page, "The server’s policy", "Save", {"Denied hosts": "bad.test"}, asking)
    limited = {"On the server’s key": "A number of tokens"}
    await edit(page, "Default budget", "Save", {"Tokens a month": "2500"}, limited)
    assert (await ada.get(POLICY))["server"] == {"mode": "ask", "allow": [], "deny": ["bad.test"]}
    assert (await ada.get("/api/v1/usage"))["budget_tokens"] == 2500

    class Spare(SandboxDriver):
        name = "spare"

    machines.drivers.add("spare", lambda: Spare(None))
    await go(page, "/settings/host")
    await button(page, "Move ada’s machine").click()
    await fill_sheet(page, "Move", choices={"From sandbox to": "spare"})
    await expect(page.get_by_text("ada’s machine is now on spare.")).to_be_visible()
    assert (await ada.get("/api/v1/machine"))["driver"] == "spare"
