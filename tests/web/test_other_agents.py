"""An agent that the user brings, in the app of a server that has no model key."""

import base64
import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import look
from tests.support.app.chat_page import button, composer, edit, go, png, send, sheet, shown_chat, thread
from tests.support.stand_ins.acp_agent import ScriptedAgent

pytestmark = [pytest.mark.browser, pytest.mark.slow]

COMMANDS = [
    {"name": "review", "description": "Review the changes on a branch", "input": {"hint": "branch"}},
    {"name": "compact", "description": "Summarise the conversation to make room"},
]
TWO_FILES = {
    "toolCallId": "both",
    "title": "Edit",
    "kind": "edit",
    "content": [
        {"type": "diff", "path": "/src/a.css", "oldText": "color: red", "newText": "color: blue"},
        {"type": "diff", "path": "/src/b.css", "newText": "margin: 0"},
    ],
}


async def test_it_is_chosen_approved_and_given_a_mode_and_a_command(ada, open_app):
    agent = await ScriptedAgent.add(ada, name="helper", directory="~")
    picture = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png()).decode()}
    first = [
        ["update", "available_commands_update", {"availableCommands": COMMANDS}],
        ["update", "agent_thought_chunk", {"content": {"type": "text", "text": "Two files need it."}}],
        ["update", "plan", {"entries": [{"content": "Paint it", "priority": "high", "status": "in_progress"}]}],
        ["permitted", TWO_FILES, ["allow_once"]],
        ["update", "tool_call_update", {"toolCallId": "both", "status": "completed"}],
        ["update", "agent_message_chunk", {"content": picture}],
        ["say", "It is **blue** now."],
    ]
    await agent.script(first, [["say", "Reviewed."]])
    await ada.patch("/api/v1/agent", {"mode": "ask"})
    page = await open_app(ada, "/chat")
    await expect(page.locator(".key-needed")).to_be_visible()
    await button(page, "Agent: roost").click()
    await button(sheet(page), "helper").click()
    await expect(page.locator(".key-needed")).to_have_count(0)
    await look(page, "home")
    await send(page, "Paint it blue")

    card = page.get_by_role("article", name="Make these edits?")
    await expect(card.locator("ins")).to_have_text(["color: blue", "margin: 0"], timeout=60_000)
    await expect(card).to_contain_text("/src/b.css")
    await look(page, "approval")
    await button(card, "Allow").click()
    await expect(thread(page).locator("strong")).to_have_text("blue")
    await expect(thread(page).locator(".images img")).to_be_visible()
    await expect(thread(page)).to_contain_text("Thinking")
    await expect(page.get_by_role("region", name="To-do list")).to_contain_text("Paint it")
    await shown_chat(page, ada).finish()

    await button(page, "Agent: Default · helper").click()
    await look(page, "options")
    await button(sheet(page), "Mode Default").click()
    await look(page, "modes")
    await button(sheet(page), "Plan").click()
    await expect(button(sheet(page), "Mode Plan")).to_be_visible()
    await button(sheet(page), "Close").click()
    await composer(page).fill("/")
    await expect(page.get_by_role("list", name="Commands").get_by_role("button")).to_have_count(2)
    await look(page, "commands")
    await button(page, re.compile("Review the changes")).click()
    await button(page, "Send").click()
    await expect(thread(page)).to_contain_text("Reviewed.")
    assert ((await agent.heard("prompt"))[1], await agent.heard("mode")) == (["/review"], ["plan"])

    await shown_chat(page, ada).finish()
    await button(page, "Agent: Plan · helper").click()
    await button(sheet(page), re.compile("^roost")).click()
    await expect(thread(page)).to_contain_text("roost answers from here on.")


async def test_settings_name_it_for_new_conversations_a_schedule_and_the_webhook(ada, open_app):
    await ada.post("/api/v1/agents", {"name": "helper", "command": ["helper"]})
    await ada.post("/api/v1/webhook")
    page = await open_app(ada, "/settings/schedules")
    await edit(page, "Add a schedule", "Add", {"When": "every day at 8", "Message": "news"}, {"Agent": "helper"})
    await expect(page.get_by_role("main")).to_contain_text("· helper")
    for place in ("webhook", "agent"):
        await go(page, f"/settings/{place}")
        await edit(page, "Agent roost", "Save", choices={"Agent": "helper"})
        await expect(button(page, "Agent helper")).to_be_visible()
        assert (await ada.get(f"/api/v1/{place}"))["agent"] == "helper"
        await look(page, f"settings-{place}")
    await go(page, "/chat")
    await expect(button(page, "Agent: helper")).to_be_visible()
