"""Making and switching machines, and a conversation in a fork."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import look
from tests.support.app.chat_page import button, confirm, edit, fill_sheet, go, send, sheet, thread
from tests.support.clients.chat import model_settings
from tests.support.clients.machines import sh
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def test_machines_are_created_forked_chosen_and_removed(server, ada, open_app):
    main = await server.parts.machines.of(ada.id)
    await sh(main, "touch early.txt")
    await ada.post("/api/v1/machine/checkpoints", {"name": "monday"})
    await sh(main, "touch late.txt")
    page = await open_app(ada, "/settings/machines")
    await edit(page, "Create a machine", "Create", {"Name": "scratch"})
    await button(page, "Fork main").click()
    await fill_sheet(page, "Fork", {"Name": "old"}, {"Copy": "monday"})
    await expect(page.get_by_text("You have 3 of 8.")).to_be_visible()
    await expect(page.locator("dialog")).to_have_count(0)
    await look(page, "list")

    await go(page, "/files")
    await expect(page.get_by_text("late.txt")).to_be_visible()
    await button(page, re.compile("^Machine:")).click()
    await look(page, "switch")
    await button(sheet(page), re.compile("^old")).click()
    await expect(button(page, "Machine: old · Awake")).to_be_visible()
    await expect(page.get_by_text("early.txt")).to_be_visible()
    await expect(page.get_by_text("late.txt")).to_have_count(0)
    await go(page, "/settings/ssh")
    await expect(page.get_by_text("roost ssh-config --machine old --install")).to_be_visible()

    await go(page, "/settings/machines")
    await confirm(page, "Remove old", "Remove")
    await expect(page.get_by_text("You have 2 of 8.")).to_be_visible()
    await expect(button(page, "Machine: Awake")).to_be_visible()


async def test_a_conversation_in_a_fork_is_merged_after_a_look_at_its_work(server, ada, open_app, model):
    main = await server.parts.machines.of(ada.id)
    await sh(main, "echo start > plan.md")
    model.script(call("bash", command="echo fork > plan.md; mkdir -p site/css; echo x > .token"), say("Tried it."))
    page = await open_app(ada, "/chat")
    await button(page, "Works in: main").click()
    await page.get_by_role("switch", name="In a fork of its own").click()
    await look(page, "where")
    await button(sheet(page), "Close").click()
    await look(page, "home")
    await send(page, "Try another plan")
    await expect(thread(page)).to_contain_text("Tried it.", timeout=100_000)
    await look(page, "conversation")
    assert await sh(main, "cat plan.md; echo mine > plan.md") == "start\n"

    await button(page, "Merge or drop").click()
    await expect(sheet(page)).to_contain_text("~/.token")
    await look(page, "work")
    await confirm(page, "Drop the fork", "Drop")
    await expect(sheet(page)).to_contain_text("changes to plan.md, site/, .token")
    await look(page, "drop")
    await button(sheet(page), "Close").click()
    await button(page, "Merge into main").click()
    await expect(sheet(page)).to_contain_text("main changed these too")
    await look(page, "conflict")
    await button(page, "Merge and keep both").click()
    await expect(page.get_by_text("Merged into main, with 1 conflict to resolve.")).to_be_visible()
    await expect(button(page, "Merge or drop")).to_have_count(0)
    assert await sh(main, "cat plan.md*; ls site") == "mine\nfork\ncss\n"


async def test_work_done_after_a_conflict_is_shown_before_it_is_merged(server, ada, open_app):
    main = await server.parts.machines.of(ada.id)
    started = await ada.post("/api/v1/forks", {})
    fork = await server.parts.machines.of(ada.id, started["machine_id"])
    await sh(main, "echo mine > plan.md")
    await sh(fork, "echo fork > plan.md")
    page = await open_app(ada, f"/chat/{started['id']}")
    await button(page, "Merge or drop").click()
    await button(page, "Merge into main").click()
    await expect(sheet(page)).to_contain_text("main changed these too")

    await sh(fork, "touch $(printf 'late\\342\\200\\256.md')")
    await button(page, "Merge and keep both").click()
    await expect(sheet(page)).to_contain_text(re.compile(r"~/late.+202e.*\.md", re.IGNORECASE))
    await expect(button(page, "Merge and keep both")).to_have_count(0)
    assert await sh(main, "ls plan* late* 2>/dev/null || true") == "plan.md\n"
