"""Nothing written in the chat is lost or sent twice: not by a reload, an outage, a refusal or an upgrade."""

import shutil

import pytest
from playwright.async_api import expect

from roost_server.http.app_files import AppFiles
from tests.support.app.browser import set_visible
from tests.support.app.chat_page import button, composer, edit, go, open_interceptable, send, shown_chat, thread
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.browser


@pytest.fixture
def server_settings(model):
    model.fallback = say("Heard.")
    return model_settings(model)


async def installed(page):
    await eventually(lambda: page.evaluate("navigator.serviceWorker.controller !== null"))


async def texts(chat):
    return [message["text"] for message in await chat.events("message")]


async def test_messages_written_offline_survive_a_relaunch_and_are_sent_once_in_order(server, ada, open_app):
    page = await open_app(ada, "/chat")
    await installed(page)
    await server.stop()
    await send(page, "First")
    await send(page, "Second")
    await page.reload()
    await expect(thread(page).get_by_text("Sends when you are back online")).to_have_count(2)
    chat = shown_chat(page, ada)
    other_tab = await page.context.new_page()
    await other_tab.goto(f"{ada.url}/#/approvals")

    await server.start()
    await expect(thread(page)).to_contain_text("Heard.")
    await expect(page.locator(".bubble-pending")).to_have_count(0)
    assert await texts(chat) == ["First", "Second"]
    await expect(thread(page).locator(".bubble")).to_have_text(["You: First", "You: Second"])
    assert len(await ada.get("/api/v1/conversations")) == 1


async def test_a_message_whose_answer_is_lost_is_repeated_and_stored_once(ada, new_page):
    page = await open_interceptable(new_page, ada, "/chat")
    posts = []

    async def lose_first_answer(route):
        posts.append(answer := await route.fetch())
        await (route.abort() if len(posts) == 1 else route.fulfill(response=answer))

    await page.route("**/messages", lose_first_answer)
    await send(page, "Only once")
    await eventually(lambda: page.evaluate("localStorage.getItem('roost.v1.chat.outbox') === null"))
    assert len(posts) == 2
    assert await texts(shown_chat(page, ada)) == ["Only once"]
    await expect(thread(page).locator(".bubble")).to_have_count(1)


async def test_a_message_that_cannot_be_sent_says_why_and_keeps_its_text(ada, open_app):
    chat = await Chat.start(ada)
    page = await open_app(ada, f"/chat/{chat.id}")
    await send(page, "é" * 140_000)
    await expect(page.get_by_text("at most 256 KiB")).to_be_visible()
    assert len(await composer(page).input_value()) == 140_000

    await page.context.set_offline(True)
    await send(page, "Too late")
    await ada.delete(chat.path)
    await page.context.set_offline(False)
    await expect(page.get_by_text("now the draft of a new one")).to_be_visible()
    await go(page, "/chat")
    await expect(composer(page)).to_have_value("Too late")

    await edit(page, "Repository", "Use this repository", {"Repository": "no address"})
    await button(page, "Send").click()
    await expect(thread(page).get_by_role("alert")).to_contain_text("owner/name")
    await button(page, "Edit").click()
    await expect(composer(page)).to_have_value("Too late")


def make_next_release(served, script):
    """Change a build as a release does: a main script of another name, in a page and a worker that name it."""
    old = served / script.lstrip("/")
    old.with_name("app-NEXT.js").write_text(old.read_text() + '\ndocument.body.dataset.release = "next";')
    for name in ("index.html", "sw.js"):
        (served / name).write_text((served / name).read_text().replace(old.name, "app-NEXT.js"))
    for stale in [*served.glob("*.gz"), *served.glob("*.br"), *old.parent.glob(f"{old.name}*")]:
        stale.unlink()


async def test_each_draft_survives_a_reload_and_an_upgrade(start_server, open_app, built_app, tmp_path):
    served = shutil.copytree(built_app, tmp_path / "static")
    server = await start_server(app_files=AppFiles(served))
    ada = await server.user()
    chat = await Chat.start(ada)
    page = await open_app(ada, "/chat")
    await composer(page).fill("For a new one")
    await page.get_by_role("link", name="New conversation").click()
    await expect(composer(page)).to_have_value("")
    await composer(page).press_sequentially("Half a\nthought")
    await installed(page)
    await page.reload()
    await expect(composer(page)).to_have_value("Half a\nthought")
    old_script = await page.locator("script[src]").get_attribute("src")

    await server.stop()
    make_next_release(served, old_script)
    await set_visible(page, False)
    await server.start(app_files=AppFiles(served))

    await expect(page.locator("body")).to_have_attribute("data-release", "next")
    await expect(composer(page)).to_have_value("Half a\nthought")
    await go(page, "/chat")
    await expect(composer(page)).to_have_value("For a new one")
    assert await texts(chat) == []
    assert (await ada.refused("GET", old_script)).status == 404
