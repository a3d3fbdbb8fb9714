"""A decision in the app applies only to what the person saw."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import button, edit, go, thread
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import Answer, call, say, tool_use
from tests.web.test_approvals import raise_approval

pytestmark = pytest.mark.browser

APPROVALS = "/api/v1/approvals"
RULES = "/api/v1/rules"
HOLD_TIMERS = """() => {
    const real = setTimeout, held = [];
    window.setTimeout = (...timer) => (timer[1] > 0 && timer[1] <= 500 ? -held.push(timer) : real(...timer));
    window.releaseTimers = () => { window.setTimeout = real; for (const timer of held) real(...timer) };
}"""
"""Keeps half a second from passing between two taps, however busy the host is."""


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def tap_again(page, control, replaced, first=None):
    """Tap a control, or do `first` instead, and tap the same spot once the control's like has taken its place."""
    await expect(control).to_be_enabled()
    box = await control.bounding_box()
    point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    async def tap():
        await page.evaluate("() => { window.tapped = new Promise(done => addEventListener('click', done, true)) }")
        await page.touchscreen.tap(*point)
        await page.evaluate("tapped.then(() => {})")

    await page.evaluate(HOLD_TIMERS)
    await (first or tap)()
    await replaced()
    # A thread scrolls to its new end only with the next frame.
    await eventually(lambda: control.evaluate("(it, [x, y]) => it.contains(document.elementFromPoint(x, y))", point))
    await tap()
    assert await control.get_attribute("aria-busy") == "false"
    await page.evaluate("releaseTimers()")


async def test_the_second_tap_of_a_double_tap_decides_nothing(ada, model, open_app):
    model.fallback = say("Done.")
    *allowed, last = [await raise_approval(ada, model, command) for command in ("true", "uname", "id")]
    page = await open_app(ada, "/approvals")
    cards = page.get_by_role("article")
    await expect(cards).to_have_count(3)
    await tap_again(page, button(page, "Allow").first, lambda: expect(cards).to_have_count(2))
    await tap_again(page, button(page, re.compile("^Always")).first, lambda: expect(cards).to_have_count(1))
    assert [each["title"] for each in await ada.get(APPROVALS)] == ["Run id"]

    await ada.post(RULES, {"kind": "tool", "subject": "write", "pattern": "notes.md"})
    await go(page, "/settings/rules")
    removes = button(page, re.compile("^Remove"))
    await tap_again(page, removes.first, lambda: expect(removes).to_have_count(1))
    assert [each["pattern"] for each in await ada.get(RULES)] == ["notes.md"]

    for chat in allowed:  # Or one of them could take the script.
        await chat.finish()
    model.script(call("bash", command="seq 80"), call("bash", command="mkdir unread"))
    await last.decide()
    await go(page, f"/chat/{last.id}")
    await page.set_viewport_size({"width": 390, "height": 520})
    await expect(cards).to_contain_text("seq 80")
    await tap_again(page, button(page, "Allow"), lambda: expect(cards).to_contain_text("mkdir unread"), last.decide)
    assert [each["title"] for each in await ada.get(APPROVALS)] == ["Run mkdir unread"]


async def test_cards_show_a_diff_their_start_and_markdown_and_each_call_its_state(server, ada, model, open_app):
    await Inside(server, ada).sh("seq 200 > notes")
    long = "\n".join(["echo first", *[": filler"] * 80])
    calls = [tool_use("bash", command=command) for command in ("echo fine", long, "echo behind")]
    model.script(
        call("write", path="notes", content="TODO\n"),
        call("ask", question="Use **tabs** in `a.py`?", options=["Keep `a.py`"]),
        Answer(calls, "tool_use"),
    )
    chat = await Chat.start(ada, mode="ask")
    await chat.send("go")
    page = await open_app(ada, f"/chat/{chat.id}")
    card = page.get_by_role("article")
    await expect(card.locator("del")).to_have_count(200)
    await expect(card.get_by_text("+1\u2212200")).to_be_in_viewport()
    await button(page, "Deny").click()
    await expect(card.locator("strong")).to_have_text("tabs")
    await button(page, "Keep a.py").click()
    await expect(card).to_contain_text("echo fine")
    await button(page, "Allow").click()
    await expect(card).to_contain_text("echo first")
    await expect(card.get_by_role("heading")).to_be_in_viewport()
    await expect(button(page, "Allow")).not_to_be_in_viewport()

    for name in ("notes Denied", "echo fine Done", "filler.* Waiting", "echo behind Not started"):
        await expect(button(thread(page), re.compile(f"{name}$"))).to_have_count(1)
    await button(page, "Go to the latest").click()
    await expect(button(page, "Allow")).to_be_in_viewport()
    await chat.stop()
    never_ran = button(thread(page), re.compile("Not run$"))
    await expect(never_ran).to_have_count(2)
    await expect(never_ran.get_by_text("echo behind")).to_have_css("text-decoration-line", "line-through")


@pytest.mark.slow
async def test_approvals_lists_and_counts_a_request_for_a_secret_and_a_hand_over(server, ada, open_app):
    page = await open_app(ada, "/approvals")
    nothing, tab = page.get_by_text("Nothing needs you"), page.get_by_role("link", name=re.compile("^Approvals"))
    await expect(nothing).to_be_visible()
    inside = Inside(server, ada)
    await inside.sh("tools vault request --name shop --site shop.example.com --reason 'To order tea'")
    await expect(page.get_by_role("link", name="To order tea")).to_be_visible()
    await expect(nothing).to_have_count(0)
    await inside.sh("tools browser acquire")
    await inside.sh("tools browser handover --reason 'Solve the puzzle' --seconds 600 >/dev/null 2>&1 &")
    await expect(tab).to_have_text("Approvals2")
    (request,) = await ada.get("/api/v1/vault/requests")
    await ada.delete(f"/api/v1/vault/requests/{request['id']}")
    await expect(tab).to_have_text("Approvals1")
    await page.get_by_role("link", name="Solve the puzzle").click()
    await expect(page).to_have_url(re.compile("#/browser/."))


@pytest.mark.slow
async def test_the_webhook_and_a_schedule_have_a_mode_in_settings(ada, open_app):
    await ada.post("/api/v1/webhook")
    page = await open_app(ada, "/settings/webhook")
    await edit(page, "Approval mode Ask first", "Save", choices={"Approval mode": "Accept edits"})
    assert (await ada.get("/api/v1/webhook"))["mode"] == "edits"
    await go(page, "/settings/schedules")
    await edit(page, "Add a schedule", "Add", {"When": "every monday", "Message": "News"})
    await edit(page, re.compile("Automatic.*Next: .*Then: "), "Save", choices={"Approval mode": "Ask first"})
    assert (await ada.get("/api/v1/schedules"))[0]["mode"] == "ask"
