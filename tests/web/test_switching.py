"""With several machines, each screen acts on the one that it shows, and each link leads to the one that it is about."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from roost_vm.link.messages.agent_events import TurnEnded
from tests.support.app.chat_page import button, composer, go, sheet
from tests.support.app.terminal_page import TerminalPage
from tests.support.clients.chat import Chat
from tests.support.clients.machines import create, open_terminal, sh, type_text
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
async def main(server, ada):
    return await server.parts.machines.of(ada.id)


@pytest.fixture
async def scratch(server, ada):
    return await create(server, ada, "scratch")


def status(page, name=""):
    return button(page, re.compile(f"^Machine: {name} · " if name else r"^Machine: (Awake|Off)$"))


async def switch(page, name):
    await button(page, re.compile("^Machine:")).click()
    await button(sheet(page), re.compile(f"^{name}")).click()


async def test_a_bell_in_another_machine_is_pushed_and_leads_there(server, ada, main, scratch, open_app):
    notices = asyncio.Queue()
    server.parts.notifier.senders.append(lambda _, notice: notices.put(notice))
    page = await open_app(ada, "/terminal/main")
    terminal = await TerminalPage.on(page)
    await terminal.at_prompt()
    await terminal.run(r"printf '\e]9;seen\a'; echo $((6 * 7))")
    await terminal.shows("42")

    await open_terminal(scratch)
    await type_text(scratch, "echo $((7 * 7)); while sleep 0.2; do printf '\\e]9;unseen\\a'; done\r")
    await eventually(notices.qsize)
    notice = notices.get_nowait()
    assert (notice.title, notice.body) == ("Terminal main in scratch", "unseen")
    await go(page, notice.place)
    await terminal.shows("49")
    await expect(status(page, "scratch")).to_be_visible()

    await ada.delete(f"/api/v1/machines/{scratch.id}")
    await expect(status(page)).to_be_visible()
    await go(page, notice.place)
    await expect(page.get_by_role("alert")).to_contain_text("no such machine")


async def test_each_tab_keeps_its_machine(ada, main, scratch, open_app):
    first = await open_app(ada, "/settings/machine")
    second = await first.context.new_page()
    await second.goto(first.url)
    await switch(second, "scratch")
    await expect(status(second, "scratch")).to_be_visible()
    await first.reload()
    await expect(status(first)).to_be_visible()
    await second.reload()
    await button(second, "Reset").click()
    await expect(sheet(second)).to_contain_text("Reset scratch?")


async def test_what_was_asked_about_a_removed_machine_is_not_done_to_the_next(ada, main, scratch, open_app):
    for machine in (main, scratch):
        await sh(machine, "echo mine > notes.txt")
    page = await open_app(ada, "/files/home/user/notes.txt")
    await switch(page, "scratch")
    await page.get_by_label("File content").fill("unsaved")
    await button(page, "Discard").click()
    await expect(sheet(page)).to_be_visible()
    await ada.delete(f"/api/v1/machines/{scratch.id}")
    await expect(page.get_by_role("dialog")).to_have_count(0)

    other = await ada.post("/api/v1/hosted-machines", {"name": "other"})
    await go(page, "/previews")
    await switch(page, "other")
    await button(page, "Share a port by number").click()
    await expect(sheet(page)).to_be_visible()
    await ada.delete(f"/api/v1/machines/{other['id']}")
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def test_an_attachment_is_not_sent_to_a_machine_that_lacks_it(ada, main, scratch, open_app):
    page = await open_app(ada, "/chat")
    await page.locator("input[type=file]").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    await expect(button(page, "Remove a.txt")).to_be_visible()
    await composer(page).fill("Read it")
    await switch(page, "scratch")
    await button(page, "Send").click()
    await expect(page.get_by_text("The attachments are in main.")).to_be_visible()
    await expect(composer(page)).to_have_value("Read it")

    await button(page, "Remove a.txt").click()
    await button(page, "Send").click()
    assert [each["machine_id"] for each in await eventually(lambda: ada.get("/api/v1/conversations"))] == [scratch.id]


async def test_a_conversation_leads_to_the_settings_of_its_own_machine(server, ada, scratch, open_app):
    chat = Chat(ada, (await ada.post(f"/api/v1/conversations?machine={scratch.id}", {}))["id"])
    ended = TurnEnded("failed", "It is not signed in.", cause="sign_in_needed")
    await server.parts.chat.log.run(lambda change: change.append(change.conversation(ada.id, chat.id), ended))
    page = await open_app(ada, f"/chat/{chat.id}")
    await button(page, "Sign in").click()
    await expect(page.get_by_role("region", name="Codex")).to_be_visible()
    await expect(status(page, "scratch")).to_be_visible()

    await switch(page, "main")
    await go(page, f"/chat/{chat.id}")
    await status(page, "scratch").click()
    await sheet(page).get_by_role("link", name="Machine settings").click()
    await expect(page.get_by_role("region", name="State")).to_contain_text("scratch")


async def test_ports_of_another_machine_are_announced_with_its_name_and_shown_there(ada, main, scratch, open_app):
    page = await open_app(ada, "/previews")
    await expect(page.get_by_text("Nothing is listening")).to_be_visible()
    await open_terminal(scratch)
    listen = "import socket; held = [socket.create_server(('127.0.0.1', port)) for port in (8001, 8002)]; input()"
    await type_text(scratch, f'python3 -c "{listen}"\r')
    await expect(page.get_by_text("2 ports started listening in scratch")).to_be_visible()
    await button(page, "Show").click()
    await expect(page.get_by_text("Port 8002")).to_be_visible()


async def test_a_schedule_says_which_machine_it_works_in(ada, scratch, open_app):
    await ada.post("/api/v1/schedules", {"when": "every day at 9", "text": "Tidy up", "machine": scratch.id})
    page = await open_app(ada, "/settings/schedules")
    await expect(button(page, re.compile("^Tidy up"))).to_contain_text("in scratch")
