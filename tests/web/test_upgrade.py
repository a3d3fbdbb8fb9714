"""Upgrading a sandbox from the app."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import button, edit, sheet
from tests.support.clients.egress import Inside
from tests.support.hosts.vms import VM

pytestmark = [pytest.mark.browser, pytest.mark.slow, *VM]


async def test_a_tap_upgrades_and_a_rollback_says_that_it_undoes_that(
    container_state, start_server, open_app, monkeypatch
):
    server = await start_server(state_dir=container_state)
    ada, driver, built = await server.user(), server.parts.machines.drivers.get("container"), asyncio.Event()
    await driver.prepare()
    monkeypatch.setattr(driver, "prepare", built.wait)
    inside = Inside(server, ada)
    await inside.sh("echo kept > note")
    page = await open_app(ada, "/settings/machine")
    await edit(page, "Take a checkpoint", "Take it", {"Name": "early"})
    await button(page, "Upgrade").click()
    await button(sheet(page), "Upgrade").click()
    await expect(page.get_by_text("Upgrading.")).to_be_visible()
    built.set()
    await expect(page.get_by_text("The machine has sudo and apt now.")).to_be_visible()
    await expect(page.get_by_role("region", name="State")).to_contain_text("container")
    await expect(button(page, "Upgrade")).to_have_count(0)
    assert await inside.sh("sudo cat note") == "kept\n"

    await button(page, "Roll back to early").click()
    await expect(sheet(page)).to_contain_text("It becomes a sandbox again")
    await button(sheet(page), "Roll back").click()
    await expect(button(page, "Upgrade")).to_be_visible()
