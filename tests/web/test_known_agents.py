"""Installing an agent and signing it in, from a phone."""

import asyncio

import pytest
from playwright.async_api import expect

from roost_server.conversations.known_agents import KNOWN
from tests.support.app.browser import picture
from tests.support.app.chat_page import button, fill_sheet, sheet
from tests.support.app.terminal_page import TerminalPage
from tests.support.stand_ins.known_agent import TINY
from tests.support.stand_ins.registries import default_host, npm_registry

pytestmark = [pytest.mark.browser, pytest.mark.slow]

PATIENTLY = {"timeout": 60_000}


@pytest.fixture
def registry_answers():
    return asyncio.Event()


@pytest.fixture
async def server_settings(upstreams, registry_answers, monkeypatch):
    async def registry(request):
        await registry_answers.wait()
        return await npm_registry(default_host("npm"))(request)

    monkeypatch.setitem(KNOWN, "tiny", TINY)
    await upstreams.serve(registry, default_host("npm"))
    return upstreams.settings


async def test_one_is_installed_signed_in_and_out_and_removed(ada, open_app, registry_answers):
    await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
    page = await open_app(ada, "/settings/agents")
    codex, tiny = (page.get_by_role("region", name=title) for title in ("Codex", "Tiny"))
    await button(codex, "Install").click()
    await expect(codex.get_by_role("alert")).to_contain_text("it is not on your allowlist", **PATIENTLY)
    await picture(page, "failed")

    await ada.put("/api/v1/egress/policy", {"mode": "open"})
    await button(tiny, "Install").click()
    await expect(tiny.get_by_role("status").first).to_contain_text("Asking npm's registry", **PATIENTLY)
    await picture(page, "installing")
    registry_answers.set()
    await button(tiny, "Sign in").click(**PATIENTLY)

    terminal = await TerminalPage.on(page)
    await terminal.wait_until(lambda rows: any("Open the link" in row for row in rows))
    await terminal.run("right")
    await terminal.wait_until(lambda rows: "Tiny is signed in." in rows)
    await picture(page, "terminal")
    await page.go_back()
    await expect(tiny).to_contain_text("Uses your own sign-in")
    await button(tiny, "Use for new chats").click()
    await expect(tiny).to_contain_text("Default")
    await picture(page, "signed-in")

    for opener, verb in (("Sign out", "Sign out"), ("Remove Tiny", "Remove")):
        await button(tiny, opener).click()
        await button(sheet(page), verb).click()
        await expect(tiny).to_contain_text("Needs a sign-in to Claude")
    await expect(button(tiny, "Install")).to_be_visible()

    await button(page, "Add an agent").click()
    await fill_sheet(page, "Add", {"Name": "mine", "Command": "my-agent --acp"})
    await expect(page.get_by_text("my-agent --acp")).to_be_visible()
    assert [each["name"] for each in await ada.get("/api/v1/agents")] == ["roost", "mine"]
