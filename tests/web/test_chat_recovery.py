"""The chat shows what is true now, and every failure in it has a way on."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import (
    button,
    composer,
    edit,
    fill_sheet,
    go,
    open_interceptable,
    send,
    sheet,
    shown_chat,
    thread,
)
from tests.support.clients.chat import Chat, model_settings
from tests.support.stand_ins.model import Refusal, call, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]

AGENT = "/api/v1/agent"


@pytest.fixture
def server_settings(model):
    return model_settings(model) | {"agent_placement": "host"}


async def test_the_mode_is_live_and_a_message_written_offline_keeps_the_one_it_saw(ada, model, new_page):
    model.script(say("Hello."), call("bash", command="mkdir ran"))
    page = await open_interceptable(new_page, ada, "/chat")
    await expect(button(page, "Approval mode: Automatic")).to_be_visible()
    await ada.patch(AGENT, {"mode": "ask"})
    await expect(button(page, "Approval mode: Ask first")).to_be_visible()
    await send(page, "Hi")
    await expect(thread(page)).to_contain_text("Hello.")
    chat = shown_chat(page, ada)

    await page.route("**/messages", lambda route: route.abort())
    await send(page, "Tidy up")
    await ada.patch(chat.path, {"mode": "auto"})
    await expect(button(page, "Approval mode: Automatic")).to_be_visible()
    await page.unroute("**/messages")
    await chat.until("waiting", 20)
    await expect(button(page, "Approval mode: Ask first")).to_be_visible()


async def test_a_mistyped_model_is_replaced_and_only_the_users_words_are_their_bubbles(server, model, open_app):
    ada = await server.user(admin=True)
    model.script(Refusal(404, "no `clod` here"), call("ask", question="Which?"), say("Chosen."), say("Noted."))
    chat = await Chat.start(ada, model="clod")
    page = await open_app(ada, f"/chat/{chat.id}")
    await send(page, "Hi")
    await expect(thread(page).get_by_role("alert").locator("code")).to_have_text("clod")
    await button(page, "Change model").click()
    await fill_sheet(page, "Save", choices={"Model": "scripted"})
    await button(page, "Try again").click()
    await chat.decide(False)
    await expect(thread(page)).to_contain_text("Chosen.")
    assert model.requests[1].body["model"] == "scripted"
    await server.parts.chat.conversations.send(ada.id, "For its result: tools async", to=chat.id, source="agent")
    await expect(thread(page)).to_contain_text("Noted.")
    await expect(thread(page).locator(".bubble")).to_have_text(["You: Hi"])
    await expect(thread(page)).not_to_contain_text("Use your own judgement")

    await button(page, "Conversation details").click()
    await button(page, "Delete conversation").click()
    await expect(sheet(page)).to_contain_text("git history")
    await page.reload()
    await go(page, f"/settings/users/{ada.id}")
    await expect(page.get_by_text("The provider did not know the model")).to_be_visible()


async def test_limits_that_lose_a_race_keep_their_draft(ada, open_app):
    page = await open_app(ada, "/settings/agent")
    await button(page, re.compile("^Limits")).click()
    await ada.patch(AGENT, {"max_tokens": 1000})
    await expect(page.get_by_text(re.compile(r"^200 steps or 1\D"))).to_be_attached()
    await fill_sheet(page, "Save", {"Steps": "7"})
    await expect(sheet(page).get_by_role("alert")).to_contain_text("changed elsewhere")
    assert (await ada.get(AGENT))["max_tokens"] == 1000
    await button(sheet(page), "Save").click()
    await expect(page.get_by_text("7 steps")).to_be_visible()


async def test_a_set_up_is_skipped_with_one_tap(start_server, server_settings, upstreams, forge, model, open_app):
    forge.create("ada/app", {".roost/setup": "echo installing; sleep 600"})
    ada = await (await start_server(**server_settings, **upstreams.settings)).user()
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    model.script(say("On it."))
    page = await open_app(ada, "/chat")
    await edit(page, "Repository", "Use this repository", {"Repository": "github.com/ada/app"})
    await send(page, "Mend it")
    await button(page, "Skip the set-up").click()
    await expect(thread(page)).to_contain_text("On it.")
    await expect(thread(page)).to_contain_text("Set-up skipped")
    await expect(composer(page)).to_have_value("")
