"""A user's pages of Settings, each checked by what it does to the real server."""

import asyncio
import re

import asyncssh
import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP
from tests.support.app.chat_page import button, confirm, edit, fill_sheet, go, sheet
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(model):
    model.fallback = say("Heard.")
    return model_settings(model)


async def test_the_machine_wakes_sleeps_rolls_back_and_resets(server, ada, open_app):
    inside = Inside(server, ada)
    page = await open_app(ada, "/settings/machine")
    state = page.get_by_role("region", name="State")
    await expect(state).to_contain_text("Off")
    await expect(page.get_by_text("Shared with the host")).to_be_visible()
    await button(page, "Wake").click()
    await expect(state).to_contain_text("It is running")  # A wake that still waits would outlast the sleep.
    await page.get_by_role("switch", name="Keep awake").click()
    await expect(page.get_by_role("switch")).to_be_checked()
    await button(page, "Sleep").click()
    await expect(state).to_contain_text("Asleep")
    await expect(page.get_by_role("switch")).not_to_be_checked()

    await inside.sh("echo before > note")
    await edit(page, "Take a checkpoint", "Take it", {"Name": "100% good?"})
    await inside.sh("echo after > note")
    await confirm(page, "Roll back to 100% good?", "Roll back")
    await expect(page.get_by_text("Rolled back")).to_be_visible()
    assert await inside.sh("cat note") == "before\n"
    await confirm(page, "Delete 100% good?", "Delete")
    await expect(button(page, "Delete 100% good?")).to_have_count(0)

    await confirm(page, "Reset", "Close")
    assert await inside.sh("cat note") == "before\n"
    async with page.expect_response("**/machine/reset*"):
        await confirm(page, "Reset", "Erase and reset")
    assert (await inside.run("cat note")).status == 1


async def test_a_device_pairs_by_the_code_is_revoked_at_once_and_the_last_signs_out(ada, open_app, new_page):
    page = await open_app(ada, "/settings/devices")
    await button(page, "Pair another device").click()
    await expect(sheet(page).get_by_role("img", name="QR code")).to_be_visible()
    laptop = await new_page(DESKTOP)
    await laptop.goto(await sheet(page).locator(".copyable code").inner_text())
    await expect(laptop.get_by_role("navigation", name="Main")).to_be_visible()
    await button(page, "Close").click()
    await confirm(page, re.compile("^Revoke Chrome"), "Revoke")
    await expect(laptop.get_by_role("navigation", name="Main")).to_have_count(0)

    await go(page, "/settings/account")
    await button(page, "Dark").click()
    await edit(page, "Time zone", "Save", choices={"Zone": "Asia/Tokyo"})
    await page.reload()
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert (await ada.get("/api/v1/me"))["time_zone"] == "Asia/Tokyo"
    async with page.expect_event("load"):  # Signing out ends by loading the app afresh.
        await confirm(page, "Sign out", "Sign out")
    await expect(page.locator("html")).to_have_attribute("data-theme", "light")
    assert await page.evaluate("localStorage.getItem('roost.v1.session')") is None
    assert [device["name"] for device in await ada.get("/api/v1/devices")] == ["test"]


async def test_keys_secrets_and_added_machines(server, ada, open_app):
    page = await open_app(ada, "/settings/ssh")
    await expect(page.get_by_text(f"roost login {server.url}")).to_be_visible()
    key = asyncssh.generate_private_key("ssh-ed25519", comment="ada@laptop")
    await button(page, "Add a key").click()
    await fill_sheet(page, "Add", {"Public key": "ssh-ed25519 nonsense"})
    await expect(sheet(page).get_by_role("alert")).to_be_visible()
    await fill_sheet(page, "Add", {"Public key": key.export_public_key().decode()})
    await expect(page.get_by_text(key.get_fingerprint())).to_be_visible()
    await confirm(page, "Remove ada@laptop", "Remove")
    await expect(page.get_by_text(key.get_fingerprint())).to_have_count(0)

    await go(page, "/settings/secrets")
    secret = {"Name": "npm", "Value": "npm_real", "Hosts": "a.example.com, b.example.com"}
    await edit(page, "Add a secret", "Add", secret | {"Environment variable": "NPM_TOKEN"})
    await expect(page.get_by_text("a.example.com, b.example.com · $NPM_TOKEN")).to_be_visible()
    assert await Inside(server, ada).sh("printenv NPM_TOKEN") not in ("\n", "npm_real\n")
    await confirm(page, "Remove npm", "Remove")
    await expect(page.get_by_text("$NPM_TOKEN")).to_have_count(0)

    await go(page, "/settings/computers")
    await edit(page, "Add a machine", "Add", {"Name": "laptop"})
    command = await sheet(page).locator("code").inner_text()
    assert "roost connect" in command
    await button(page, "Close").click()
    await confirm(page, "Replace the token of laptop", "Replace")
    await expect(sheet(page).locator("code")).not_to_have_text(command)
    await button(page, "Close").click()
    await confirm(page, "Remove laptop", "Remove")
    await expect(page.get_by_role("main").get_by_text("Not connected")).to_have_count(0)
    assert len(await ada.get("/api/v1/machines")) == 1


async def test_asking_puts_a_new_host_in_approvals_and_the_egress_log(start_server, upstreams, open_app):
    async def hello(request):
        return web.Response(text="hello")

    await upstreams.serve(hello, "new.example.com", "bad.example.com")
    server = await start_server(**upstreams.settings)
    ada = await server.user()
    inside = Inside(server, ada)
    page = await open_app(ada, "/settings/network")
    await button(page, re.compile("^Your policy")).click()
    asking = {"The machine may reach": "Ask about each new host"}
    await fill_sheet(page, "Save", {"Denied hosts": "bad.*.com"}, asking)
    await expect(sheet(page).get_by_role("alert")).to_contain_text("bad.*.com")
    await fill_sheet(page, "Save", {"Denied hosts": "bad.example.com\n"})
    await expect(page.get_by_text("Ask about each new host · denies bad.example.com")).to_be_visible()

    await go(page, "/approvals")
    card = page.get_by_role("article", name="Let your machine reach new.example.com?")
    fetched, _ = await asyncio.gather(inside.curl("https://new.example.com/"), button(card, "Allow").click())
    assert fetched == (200, "hello")
    assert (await inside.curl("https://bad.example.com/"))[0] == 403
    await go(page, "/settings/network")
    await expect(page.get_by_role("listitem").filter(has_text="Refused")).to_contain_text("bad.example.com")


async def test_the_agents_preferences_schedules_webhook_and_usage(ada, model, open_app):
    page = await open_app(ada, "/settings/agent")
    for choice in ("Ask first", "On the server"):
        await button(page, choice).click()
        await expect(button(page, choice)).to_have_attribute("aria-pressed", "true")
    await edit(page, "Model", "Save", {"Its name": "local-model"}, {"Model": "Another…"})
    await edit(page, "Limits of one turn", "Save", {"Steps": "7"})
    chosen = await ada.get("/api/v1/agent")
    assert [chosen[name] for name in ("mode", "placement", "max_steps")] == ["ask", "host", 7]

    await go(page, "/settings/rules")
    await edit(page, "Add a rule", "Add", {"Pattern": "npm test *"})
    assert [(rule["subject"], rule["pattern"]) for rule in await ada.get("/api/v1/rules")] == [("bash", "npm test *")]

    await go(page, "/settings/schedules")
    await button(page, "Add a schedule").click()
    await fill_sheet(page, "Add", {"When": "whenever", "Message": "Check the build"})
    await expect(sheet(page).get_by_role("alert")).to_be_visible()
    await fill_sheet(page, "Add", {"When": "every weekday at 8"})
    await expect(page.get_by_text(re.compile("Next: .*8:00"))).to_be_visible()
    await edit(page, "Check the build", "Save", {"When": "every monday at 9"})
    await button(page, "Pause “every monday at 9”").click()
    await expect(page.get_by_text("Paused")).to_be_visible()
    await confirm(page, "Delete “every monday at 9”", "Delete")
    await expect(page.get_by_text("Check the build")).to_have_count(0)

    await go(page, "/settings/webhook")
    await page.get_by_role("switch").click()
    await expect(button(page, "Copy the token")).to_be_visible()
    caller = Api(ada.session, ada.url, await page.locator(".copyable code").first.inner_text())
    model.script(say("Looking.", input_tokens=1500, output_tokens=500))
    receipt = await caller.post("/api/v1/webhook/messages", data="The build failed")
    await Chat(ada, receipt["conversation_id"]).finish()
    await page.get_by_role("switch").click()
    await button(sheet(page), "Turn off").click()
    await expect(page.get_by_role("switch")).not_to_be_checked()
    assert (await caller.refused("POST", "/api/v1/webhook/messages", data="Again")).status == 401

    await go(page, "/settings/usage")
    await expect(page.get_by_text("2K tokens")).to_be_visible()
    await expect(page.get_by_role("heading", name="local-model · 1 request")).to_be_visible()
    await button(page, "Month before").click()
    await expect(page.get_by_text("0 tokens")).to_be_visible()
