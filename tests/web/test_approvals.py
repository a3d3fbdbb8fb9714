"""Approvals and questions in the app, and the notifications that tell of them."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from roost_vm.errors import RoostError
from tests.support.app.browser import pair, set_visible
from tests.support.app.chat_page import (
    allow_push,
    button,
    fill_sheet,
    go,
    open_interceptable,
    send,
    sheet,
    shown_chat,
    thread,
)
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.browser


@pytest.fixture
def server_settings(model, push_service):
    return model_settings(model) | push_service.settings


async def raise_approval(user, model, command):
    model.script(call("bash", command=command))
    chat = await Chat.start(user, mode="ask")
    await chat.send(f"Please {command}")
    await chat.approval()
    return chat


async def test_three_wait_with_no_device_and_of_two_answers_one_counts(server, ada, model, new_page):
    model.fallback = say("Done.")
    chats = [await raise_approval(ada, model, f"echo ran >> {name}") for name in ("one", "two", "three")]
    first, late = [await open_interceptable(new_page, ada, "/approvals") for _ in range(2)]
    for page in (first, late):
        await expect(page.get_by_role("article")).to_contain_text([">> one", ">> two", ">> three"])
        await expect(page.get_by_role("link", name=re.compile("^Approvals"))).to_have_text("Approvals3")

    on_its_way, arrives = asyncio.Event(), asyncio.Event()

    async def delay(route):
        on_its_way.set()
        await arrives.wait()
        await route.continue_()

    await late.route("**/approvals/*", delay)
    await button(late, "Deny").first.click()
    await on_its_way.wait()
    second_card = await late.get_by_role("article").nth(1).bounding_box()  # Only now: Playwright may scroll to click.
    await button(first, "Allow").first.click()
    await chats[0].finish()
    arrives.set()
    await expect(late.get_by_text("Already allowed on another device. Your answer was not used.")).to_be_visible()
    assert await Inside(server, ada).sh("cat one") == "ran\n"
    await expect(late.get_by_role("article").first).to_contain_text("Already allowed on another device.")
    assert await late.get_by_role("article").nth(1).bounding_box() == second_card

    await button(late, "Deny").first.click()
    await expect(first.get_by_role("article").first).to_contain_text("Already denied on another device.")
    await chats[2].stop()
    await expect(first.get_by_role("article").last).to_contain_text("no longer needed")
    await expect(first.get_by_role("link", name=re.compile("^Approvals"))).to_have_text("Approvals")
    assert (await Inside(server, ada).run("ls two || ls three")).status != 0


async def test_modes_always_allow_a_reasoned_denial_and_questions_in_the_thread(ada, model, open_app):
    model.script(
        call("bash", command="uname -s"),
        call("bash", command="uname -m"),
        call("bash", command="echo safe \u202e; rm x"),
        call("ask", question="Which colour?", options=["Red", "Green"]),
        call("ask", question="Which name?"),
        say("All set."),
    )
    page = await open_app(ada, "/chat")
    await button(page, "Approval mode: Automatic").click()
    await button(sheet(page), re.compile("^Ask first")).click()
    await send(page, "Go")
    await button(page, "Always allow uname *").click()
    await expect(page.get_by_role("article")).to_contain_text("echo safe ⟨U+202E⟩; rm x")
    await button(page, "Say why not").click()
    await fill_sheet(page, "Deny", {"What should the agent do instead?": "Leave x alone"})
    await button(page, "Green").click()
    await page.get_by_role("article", name="Which name?").get_by_label("Your answer").fill("Wren")
    await button(page, "Answer").click()
    await expect(thread(page)).to_have_text(re.compile("Denied.*Which colour.*Green.*Which name.*Wren.*All set."))
    told = [request.last_text for request in model.requests]
    for step, words in ((1, "Linux"), (3, "Leave x alone"), (4, "Green"), (5, "Wren")):
        assert words in told[step]

    await button(page, "Approval mode: Ask first").click()
    await button(sheet(page), re.compile("^Accept edits")).click()
    await expect(button(page, "Approval mode: Accept edits")).to_be_visible()
    assert (await shown_chat(page, ada).info())["mode"] == "edits"
    await go(page, "/settings/rules")
    await button(page, "Remove uname *").click()
    await expect(button(page, "Remove uname *")).to_have_count(0)
    assert await ada.get("/api/v1/rules") == []


async def subscribed_page(new_page, user, subscription):
    page = await new_page()
    await allow_push(page, subscription)
    await pair(page, user, "/approvals")
    await page.get_by_role("link", name="Turn on notifications").click()
    await page.get_by_role("switch", name="Notify this device").click()
    await expect(page.get_by_role("switch")).to_be_checked()
    return page


async def test_an_approval_is_pushed_once_and_only_while_no_page_shows_it(server, ada, model, push_service, new_page):
    subscription = push_service.subscribe()
    page = await subscribed_page(new_page, ada, subscription)
    await go(page, "/approvals")
    await eventually(lambda: server.parts.feed.shows(ada.id, lambda place: place.startswith("/approvals?")))
    await raise_approval(ada, model, "echo seen")
    await expect(page.get_by_role("article")).to_have_count(1)

    await set_visible(page, False)
    await eventually(lambda: not server.parts.feed.shows(ada.id, lambda place: True))
    await raise_approval(ada, model, "echo unseen")
    await eventually(lambda: subscription.payloads)
    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await ada.post("/api/v1/machine/wake")
    (payload,) = subscription.payloads
    assert "echo unseen" in payload["body"]
    await go(page, payload["place"])
    await expect(thread(page).get_by_role("article")).to_contain_text("echo unseen")


async def test_the_test_button_shows_a_delivery_a_refusal_and_an_expiry(ada, push_service, new_page):
    subscription = push_service.subscribe()
    page = await subscribed_page(new_page, ada, subscription)
    test = button(page, re.compile("^Send a test"))
    await test.click()
    await expect(page.get_by_text("The push service took the test")).to_be_visible()
    (push,) = subscription.pushes
    assert push.sender_key == await page.evaluate("sessionStorage.serverKey")
    await expect(test).to_contain_text("Last delivered")
    await expect(page.locator(".row .spinner")).to_have_count(0)  # It takes no tap until the first test is over.

    subscription.refusal = (403, "BadJwtToken")
    await test.click()
    await expect(page.get_by_role("alert")).to_contain_text("403")
    await page.reload()
    await expect(page.get_by_role("alert")).to_contain_text("BadJwtToken")
    # The check that follows a load would subscribe again if it saw the expiry.
    await page.evaluate("navigator.locks.request('roost-push', () => {})")

    subscription.refusal = (410, "")
    await test.click()
    await expect(page.get_by_role("switch")).not_to_be_checked()
    await expect(page.get_by_role("alert")).not_to_contain_text("403")


async def test_a_contact_that_apple_refuses_and_a_missing_one_are_explained(start_server, push_service, new_page):
    with pytest.raises(RoostError, match="localhost is not a public domain"):
        await start_server(push_contact="mailto:a@localhost")
    ada = await (await start_server(**push_service.settings | {"push_contact": None})).user()
    subscription = push_service.subscribe()
    subscription.refusal = (403, "BadJwtToken")
    page = await subscribed_page(new_page, ada, subscription)
    await button(page, "Send a test").click()
    await expect(page.get_by_role("alert")).to_contain_text("set push_contact to a mailto: address")


async def test_a_subscription_that_the_browser_replaced_is_given_to_the_server(ada, push_service, new_page):
    old, new = push_service.subscribe(), push_service.subscribe()
    page = await subscribed_page(new_page, ada, old)
    await page.evaluate("replaced => { sessionStorage.subscription = JSON.stringify(replaced) }", new.json)
    async with page.expect_response("**/push/subscription"):
        await page.reload()
    await button(page, "Send a test").click()
    await eventually(lambda: new.payloads)
    assert not old.payloads
    again = button(page, re.compile("^Send a test.*Last delivered"))
    await expect(again).to_be_visible()
    await expect(page.locator(".row .spinner")).to_have_count(0)  # It takes no tap until the first test is over.

    new.refusal = (410, "")
    await again.click()
    await expect(page.get_by_role("switch")).not_to_be_checked()
    async with page.expect_response("**/push/subscription", timeout=15_000):
        await page.reload()
    async with page.expect_response("**/push/subscription"):
        await page.evaluate("sessionStorage.serverKey = 'AAAA'; document.dispatchEvent(new Event('visibilitychange'))")
    await page.reload()
    await expect(page.get_by_role("switch")).to_be_checked()
    assert await page.evaluate("sessionStorage.serverKey") == (await ada.get("/api/v1/push"))["public_key"]
    await page.get_by_role("switch").click()
    await expect(page.get_by_role("switch")).not_to_be_checked()
    await expect(page.get_by_role("switch")).to_have_attribute("aria-busy", "false")
    assert await page.evaluate("sessionStorage.subscription") is None


async def test_a_browser_without_push_is_told_how_to_get_it(ada, new_page):
    page = await new_page()
    await page.add_init_script("delete window.PushManager")
    await pair(page, ada, "/settings/notifications")
    await expect(page.get_by_text("Add to Home Screen")).to_be_visible()
    await expect(page.get_by_role("switch")).to_have_count(0)
