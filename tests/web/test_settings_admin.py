"""An admin's pages of Settings, and the first run."""

import re

import pytest
from aiohttp import web
from playwright.async_api import expect

from roost_server.accounts.audit import AuditLog
from tests.support.app.chat_page import button, confirm, edit, fill_sheet, go, send, sheet, thread
from tests.support.stand_ins.model import ScriptedModel, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


class StrictModel(ScriptedModel):
    """Knows only its own key."""

    async def _models(self, http):
        return await super()._models(http) if http.headers.get("x-api-key") == self.key else web.Response(status=401)


@pytest.fixture
async def model():
    async with StrictModel() as strict:
        yield strict


async def test_the_first_run_asks_for_a_model_key_and_checks_it(start_server, model, open_app):
    server = await start_server(inference_url=model.url)
    owner, grace = await server.user("owner", admin=True), await server.user("grace")
    users_page = await open_app(grace, "/chat")
    await expect(users_page.get_by_text("Ask an admin to add one")).to_be_visible()
    page = await open_app(owner, "/approvals")
    await button(page, "Add key").click()

    await page.get_by_label("API key").fill("sk-ant-mistyped")
    await button(page, "Check and save").click()
    await expect(page.get_by_role("alert")).to_contain_text("refused this key")
    await page.get_by_label("API key").fill(f" {model.key} ")
    await button(page, "Check and save").click()
    await expect(page.get_by_label("API key")).to_have_count(0)

    model.script(say("Hello, Grace."))
    await send(users_page, "Hello")
    await expect(thread(users_page)).to_contain_text("Hello, Grace.")
    await expect(users_page.get_by_label("API key")).to_have_count(0)
    assert any(model.key in value for value in model.requests[0].headers.values())

    await go(page, "/settings/model-key")
    await edit(page, "Your own key", "Check and save", {"API key": model.key})
    await confirm(page, "Remove the server’s key", "Remove")
    await expect(page.get_by_role("listitem").filter(has_text="Not set")).to_contain_text("The server’s key")
    assert (await owner.get("/api/v1/model-key")).items() >= {"ready": True, "server": None, "own": True}.items()


async def test_an_admin_invites_limits_suspends_and_removes_a_user(server, open_app, new_page):
    owner = await server.user("owner", admin=True)
    page = await open_app(owner, "/settings/users")
    await edit(page, "Invite a user", "Invite", {"Name": "grace"})
    hers = await new_page()
    await hers.goto(await sheet(page).locator(".copyable code").inner_text())
    await hers.wait_for_url("**/#/terminal/main")
    await go(hers, "/settings/users")
    await expect(hers.get_by_text("There is no such page")).to_be_visible()

    await button(page, "Close").click()
    await page.get_by_role("link", name="grace").click()
    await edit(
        page, "Monthly budget", "Save", {"Tokens a month": "2500"}, {"On the server’s key": "A number of tokens"}
    )
    only = {"The machine may reach": "Only allowed hosts"}
    await edit(page, "policy", "Save", {"Allowed hosts": "example.com"}, only)
    await go(hers, "/settings/usage")
    await expect(hers.get_by_text("0 of 2.5K tokens")).to_be_visible()
    await go(hers, "/settings/network")
    await expect(hers.get_by_text("Only allowed hosts · allows example.com")).to_be_visible()
    await edit(page, "policy", "Save", choices={"The machine may reach": "The server’s default"})
    await expect(page.get_by_text("Any public host")).to_be_visible()

    await page.get_by_role("switch", name="Suspended").click()
    await expect(page.get_by_role("switch", name="Suspended")).to_be_checked()
    await expect(hers.get_by_role("button", name=re.compile("^Machine: (Awake|Asleep|Off|Waking)$"))).to_have_count(0)
    await button(page, "Remove user").click()
    await fill_sheet(page, "Remove", {"Type grace to confirm": "owner"})
    await expect(sheet(page).get_by_role("alert")).to_be_visible()
    await fill_sheet(page, "Remove", {"Type grace to confirm": "grace"})
    await expect(page.get_by_role("link", name="owner")).to_be_visible()
    await expect(page.get_by_role("link", name="grace")).to_have_count(0)

    for number in range(100):
        await AuditLog(server.parts.db).record("owner", "test.filler", str(number))
    await go(page, "/settings/audit")
    await button(page, "Show older").click()
    await expect(page.get_by_role("listitem").nth(100)).to_contain_text("owner user.removegrace")


async def test_new_resources_offer_a_restart_which_applies_them(server, open_app):
    owner = await server.user("owner", admin=True)
    await owner.post("/api/v1/machine/wake")
    page = await open_app(owner, "/settings/host")
    await edit(page, "owner", "Save", {"RAM in MiB": "512"})
    await go(page, "/settings")
    await page.get_by_role("link", name="Machine Update").click()
    offer = page.get_by_role("status").filter(has_text="A restart gives this machine")
    async with page.expect_response("**/machine/restart*"):
        await button(offer, "Restart").click()
        await button(sheet(page), "Restart").click()
    await expect(offer).to_have_count(0)
    await expect(page.get_by_role("region", name="State")).to_contain_text(re.compile("Awake.*512 MiB"))


async def test_all_machines_follows_another_users_machine(server, open_app):
    owner, grace = await server.user("owner", admin=True), await server.user("grace")
    machine = await server.parts.machines.of(grace.id)
    page = await open_app(owner, "/settings/host")
    row = page.get_by_role("listitem").filter(has_text="grace")
    await expect(row).to_contain_text("Off")
    await machine.wake("a test")
    await expect(row).to_contain_text("Awake")
