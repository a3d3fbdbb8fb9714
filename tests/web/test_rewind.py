"""Searching, rewinding, forking and exporting in the app."""

import re

import pytest
from playwright.async_api import expect

from roost_vm.link.messages.agent_events import Message
from tests.support.app.browser import look
from tests.support.app.chat_page import button, composer, go, sheet, shown_chat, thread
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def test_a_message_is_rewound_with_chosen_files_and_that_is_undone_forked_and_exported(ada, model, open_app):
    async def style():
        return await ada.get("/api/v1/files/content", params={"path": "style.css"})

    model.script(call("bash", command="echo 'color: red' > style.css"), say("It is red."))
    model.script(call("bash", command="echo 'color: blue' > style.css; echo x | tee notes.md todo.md"))
    model.script(say("It is blue.", input_tokens=60_000))
    chat = await Chat.start(ada)
    await chat.turn("Paint the page red")
    await chat.turn("Now make it blue, and write down what you did and why you did it")
    page = await open_app(ada, f"/chat/{chat.id}")
    await expect(button(page, "Context: 41% full")).to_be_visible()
    await look(page, "thread")
    await button(page, "Rewind or fork").last.click()
    await button(sheet(page), re.compile("^Rewind")).click()
    await sheet(page).get_by_label("Delete todo.md").uncheck()
    await button(sheet(page), re.compile("style.css")).click()
    await expect(sheet(page)).to_contain_text("2 files in ~ will change")
    await look(page, "plan")
    await button(sheet(page), "Rewind").click()
    await expect(composer(page)).to_have_value(re.compile("^Now make it blue"))
    await expect(thread(page)).not_to_contain_text("It is blue")
    assert await style() == b"color: red\n"
    assert await ada.get("/api/v1/files/content", params={"path": "todo.md"}) == b"x\n"
    await look(page, "rewound")

    await button(thread(page), "Undo").click()
    await button(sheet(page), "Undo").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(thread(page)).to_contain_text("It is blue")
    assert await style() == b"color: blue\n"

    await button(page, "Context: 41% full").click()
    await look(page, "details")
    async with page.expect_download() as download:
        await button(sheet(page), "Export as Markdown").click()
    assert "It is blue." in (await (await download.value).path()).read_text()
    await button(sheet(page), "Fork").click()
    await expect(thread(page)).to_contain_text("Forked from “Paint the page red”")
    assert shown_chat(page, ada).id != chat.id


async def test_a_file_that_changes_while_the_plan_is_open_is_shown_before_it_goes_back(server, ada, model, open_app):
    model.script(call("bash", command="echo red > style.css"), say("It is red."))
    chat = await Chat.start(ada)
    await chat.turn("Paint the page red")
    page = await open_app(ada, f"/chat/{chat.id}")
    plans = []
    page.on("request", lambda request: request.url.endswith("/rewind-plan") and plans.append(request))
    await button(page, "Rewind or fork").click()
    await button(sheet(page), re.compile("^Rewind")).click()
    await expect(sheet(page)).to_contain_text("1 file in ~ will change")

    machine = await server.parts.machines.of(ada.id)
    await sh(machine, "echo mine > late.md")
    for title in ("One", "Two"):  # The page hears of other changes meanwhile.
        await ada.patch(f"/api/v1/conversations/{chat.id}", {"title": title})
        async with page.expect_response(lambda response: "/api/v1/agents" in response.url):
            server.parts.feed.changed(ada.id, "/api/v1/agents")
    assert len(plans) == 1
    await button(sheet(page), "Rewind").click()
    await expect(sheet(page).get_by_role("alert")).to_be_visible()
    await expect(sheet(page)).to_contain_text("2 files in ~ will change")
    assert await sh(machine, "cat late.md") == "mine\n"


async def test_a_search_leads_to_a_message_far_back_in_its_conversation(server, ada, open_app):
    chat = await Chat.start(ada, title="Moving house")

    def fill(change):
        row = change.conversation(ada.id, chat.id)
        for number in range(450):
            said = "The café on the corner keeps the spare key, ask for Sam" if number == 20 else f"Box {number}"
            change.append(row, Message(str(number), said))

    await server.parts.chat.log.run(fill)
    page = await open_app(ada, "/chat")
    await page.get_by_label("Search conversations").fill("cafe KEY")
    hits = page.get_by_role("list", name="Messages found").get_by_role("link")
    await expect(hits).to_have_count(1)
    await look(page, "search")
    await hits.click()
    await expect(thread(page).get_by_text("The café")).to_be_in_viewport()
    await look(page, "found")
    await go(page, "/chat")
    await page.get_by_label("Search conversations").fill("box")
    await button(page, "Show older messages").click()
    await expect(hits).to_have_count(60)
    await page.get_by_label("Search conversations").fill("zebra")
    await expect(page.get_by_text("No conversation has “zebra” in it.")).to_be_visible()
