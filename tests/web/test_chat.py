"""A conversation in the app: streaming, tools, stopping, and what the agent shows of its work."""

import asyncio
import hashlib
import random
import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP
from tests.support.app.chat_page import button, composer, confirm, edit, fill_sheet, go, png, send, shown_chat, thread
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import Answer, Refusal, call, say, text, thinking, tool_use

pytestmark = pytest.mark.browser


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def test_a_reply_streams_also_across_a_reload_and_its_history_opens_asleep(ada, model, open_app):
    gate = asyncio.Event()
    reply = [text("First 😀 **bold** words\n\n```py\nprint('a < b')\n```")]
    model.script(Answer(reply, gate=gate, input_tokens=1234))
    page = await open_app(ada, "/chat", permissions=["clipboard-read", "clipboard-write"])
    await send(page, "Say something")
    await expect(thread(page).locator(".markdown")).to_have_text("First")
    await page.reload()
    await expect(thread(page).locator(".markdown")).to_have_text("First")
    gate.set()
    await expect(thread(page).locator("p", has=page.locator("strong"))).to_have_text("First 😀 bold words")
    await shown_chat(page, ada).finish()
    await expect(thread(page)).to_have_attribute("aria-busy", "false")
    await button(page, "Copy code").click()
    await expect(page.get_by_text("Copied")).to_be_visible()
    assert await page.evaluate("navigator.clipboard.readText()") == "print('a < b')"

    await ada.post("/api/v1/machine/sleep", {"cold": True})
    await go(page, "/chat")
    await page.reload()
    await page.get_by_role("link", name="Say something").click()
    await expect(thread(page).locator("strong")).to_have_text("bold")
    assert (await ada.get("/api/v1/machine"))["state"] == "off"

    await button(page, "Conversation details").click()
    await expect(page.get_by_title("1,234")).to_have_text("Input1.23K")
    await button(page, "Rename").click()
    await fill_sheet(page, "Rename", {"Title": "Greeting"})
    await expect(page).to_have_title("Greeting · roost")
    await confirm(page, "Delete conversation", "Delete")
    await expect(page.get_by_text("What should the agent do?")).to_be_visible()
    assert await ada.get("/api/v1/conversations") == []


async def test_a_call_shows_live_output_a_message_queues_behind_it_and_stop_ends_the_next(server, ada, model, open_app):
    waits = r"printf '\033[31mone\033[0m\n10%%\r99%%\n'; until [ -e go ]; do sleep 0.05; done; echo two"
    model.script(call("bash", command=waits), call("bash", command="echo started; sleep 600"))
    page = await open_app(ada, "/chat")
    await send(page, "Run it")
    await expect(page.locator(".tool-tail")).to_have_text("one\n99%")
    await send(page, "And hurry")
    await expect(thread(page).get_by_text("Queued for the agent")).to_be_visible()

    await Inside(server, ada).sh("touch go")
    await expect(page.locator(".tool-tail")).to_have_text("started")
    await expect(thread(page).get_by_text("Queued for the agent")).to_have_count(0)
    assert "And hurry" in model.requests[1].last_text
    await expect(thread(page)).to_have_text(re.compile("Run it.*printf.*And hurry.*echo started"))

    await button(page, "Stop").click()
    await expect(button(page, "Stop")).to_have_count(0)
    await expect(thread(page).locator("p", has_text="Stopped")).to_be_visible()
    await expect(page.locator(".tool-output")).to_have_count(0)
    await button(page, re.compile("printf")).click()
    await expect(page.locator(".tool-output")).to_have_text("one\n99%\ntwo")


async def test_thinking_edits_the_to_do_list_and_a_task_agent(ada, model, open_app):
    items = [{"text": "Write it", "status": "done"}, {"text": "Check it", "status": "active"}]
    work = [
        thinking("The file comes first."),
        tool_use("write", path="a.txt", content="one\ntwo\nthree\n"),
        tool_use("edit", path="a.txt", old="one\ntwo", new="one\n2"),
        tool_use("todo", items=items),
        tool_use("task_start", title="Count lines", prompt="Count them"),
    ]
    model.script(Answer(work, "tool_use"))
    model.fallback = lambda request: say("Three lines." if "Count them" in request.last_text else "Done.")
    page = await open_app(ada, "/chat", DESKTOP)
    await composer(page).press_sequentially("Two")
    await page.keyboard.press("Shift+Enter")
    await page.keyboard.type("lines\n")
    await expect(thread(page).get_by_text("Done.").first).to_be_visible()
    assert (await shown_chat(page, ada).events("message"))[0]["text"] == "Two\nlines"

    await button(page, "Thinking").click()
    await expect(page.get_by_text("The file comes first.")).to_be_visible()
    await button(page, re.compile(r"Edit a.txt \+1 −1")).click()  # noqa: RUF001
    await expect(thread(page).locator("del")).to_have_text("two")
    await expect(thread(page).locator("ins")).to_have_text("2")
    todos = page.get_by_role("region", name="To-do list")
    await button(todos, "1 of 2 Check it").click()
    await expect(todos.get_by_role("listitem")).to_have_text(["Write it", "Check it"])

    await thread(page).get_by_role("link", name="Count lines").click()
    await expect(thread(page)).to_have_text(re.compile("Count them.*Three lines."))
    await page.get_by_role("link", name="Back").click()
    await expect(page).to_have_title(re.compile("^Two"))


async def test_a_retry_is_visible_and_a_failure_says_why_and_can_be_tried_again(ada, model, open_app):
    second_try = asyncio.Event()

    async def refuse_later(request):
        await second_try.wait()
        return Refusal(400, "no such field")

    model.script(say("Void words", fault="error"), refuse_later, say("Recovered."))
    page = await open_app(ada, "/chat")
    await send(page, "Hello")
    await expect(thread(page)).to_contain_text(re.compile(r"overloaded.*Trying again.*\(2\sof\s6\)"))
    await expect(thread(page)).not_to_contain_text("Void")
    second_try.set()
    await expect(thread(page).get_by_role("alert")).to_contain_text("no such field")
    await button(page, "Try again").click()
    await expect(thread(page)).to_contain_text("Recovered.")


async def test_attachments_arrive_whole_and_wait_in_the_draft_until_sent(server, ada, model, open_app):
    large = random.Random(1).randbytes(8_000_000)
    model.script(say("Seen."))
    page = await open_app(ada, "/chat")
    async with page.expect_file_chooser() as choosing:
        await button(page, "Attach photos or files").click()
    files = {"my shot é.png": large, "photo.png": png(), "mistake.txt": b"no"}
    picked = [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in files.items()]
    await (await choosing.value).set_files(picked)
    for name in files:  # Each upload that ends moves the others.
        await expect(button(page, f"Remove {name}")).to_be_visible()
    await button(page, "Remove mistake.txt").click()
    for name in ("my shot é.png", "photo.png"):
        await expect(button(page, f"Remove {name}")).to_be_visible()
    digest = await Inside(server, ada).sh("sha256sum 'uploads/my shot é.png'")
    assert digest.split()[0] == hashlib.sha256(large).hexdigest()
    assert await ada.get("/api/v1/conversations") == []

    await page.reload()
    await button(page, "Send").click()
    await expect(thread(page)).to_contain_text("Seen.")
    (request,) = model.requests
    assert "uploads/my shot é.png" in request.last_text
    assert "mistake" not in request.last_text
    assert [block["type"] for block in request.last_blocks].count("image") == 1
    await expect(thread(page).get_by_role("img", name="Attachment 1")).to_have_js_property("naturalWidth", 96)


async def test_a_conversation_starts_from_a_private_repository_and_shows_its_diff(
    start_server, model, forge, upstreams, open_app
):
    forge.create("ada/app", {"app.py": "a = 1\nb = 2\n"})
    ada = await (await start_server(**model_settings(model), **upstreams.settings)).user()
    model.script(call("edit", path="app.py", old="b = 2", new="b = 3"), say("Changed."))
    model.script(call("bash", command="git commit -qam Mend && git log -1 --format=%ae"), say("Committed."))
    page = await open_app(ada, "/settings/secrets")
    await edit(page, "GitHub token", "Save", {"Token": forge.token})
    await edit(page, "Git identity", "Save", {"Name": "Ada", "Email": "ada@example.com"})
    await go(page, "/chat")
    await edit(page, "Repository", "Use this repository", {"Repository": "ada/app", "Branch": "mend"})
    await send(page, "Mend it")
    await expect(thread(page)).to_contain_text("Changed.")
    chat = shown_chat(page, ada)

    await button(page, "Changes").click()
    await expect(page.get_by_text("mend · 1 file")).to_be_visible()
    await expect(page.locator("del")).to_have_text("b = 2")
    await expect(page.locator("ins")).to_have_text("b = 3")
    await chat.turn("Commit it")
    assert "ada@example.com" in model.requests[-1].last_text
    await expect(page.get_by_text("No changes")).to_be_visible()
    await button(page, "Whole branch").click()
    await expect(page.locator("ins")).to_have_text("b = 3")


async def test_a_long_history_pages_back_and_new_text_does_not_move_what_is_being_read(ada, model, open_app):
    calls = [tool_use("todo", items=[{"text": f"step {number}"}]) for number in range(70)]
    model.script(Answer(calls, "tool_use"), say("Paragraph.\n\n" * 60 + "The end."), say("Newer.\n\n" * 20))
    chat = await Chat.start(ada)
    await chat.turn("The very first message")
    page = await open_app(ada, f"/chat/{chat.id}")
    await expect(page.get_by_text("The end.")).to_be_in_viewport()
    await expect(thread(page)).not_to_contain_text("The very first message")

    await button(page, "Show earlier messages").scroll_into_view_if_needed()
    await expect(button(page, "Go to the latest")).to_be_visible()
    reading = page.get_by_text("Paragraph.").first
    before = await reading.bounding_box()
    await button(page, "Show earlier messages").click()
    await expect(thread(page)).to_contain_text("The very first message")
    await chat.turn("More")
    await expect(page.get_by_text("Newer.")).to_have_count(20)
    assert (await reading.bounding_box())["y"] == pytest.approx(before["y"], abs=2)

    await button(page, "Go to the latest").click()
    await expect(page.get_by_text("Newer.").last).to_be_in_viewport()


HOSTILE = """
<script>document.title = "owned"</script>

<img src=x onerror="document.title = 'owned'"> <iframe src="/"></iframe> <style>* {{ display: none }}</style>

[one](javascript:alert(1)) [two](JaVa&#x53;cript:alert(1)) [three](data:text/html,x) [four](/#pair=CODE)
[five]({origin}/#pair=CODE) <javascript:alert(1)> [six][ref] ![leak]({outside}/pixel?secret)

[ref]: vbscript:x

AT&amp;T &lt;b&gt; [fine]({outside}/page)

{deep} buried

| a | b |
|---|--:|
| <form action=x><button>go</button></form> | {wide} |
"""


async def test_hostile_markdown_and_output_stay_text(ada, model, open_app):
    hostile = HOSTILE.format(origin=ada.url, outside=model.url, deep=">" * 5000, wide="w" * 500)
    tame = hostile.replace(">" * 5000, ">" * 100)
    odd_call = tool_use("bash", command={"not": "text"})
    model.script(Answer([text(tame), odd_call, tool_use("bash", command="echo '<h1>big</h1>'")], "tool_use"))
    model.script(say(hostile + "\nThe end."))
    page = await open_app(ada, "/chat")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await send(page, "<b>Mine</b>")
    await expect(thread(page)).to_contain_text("The end.")
    await shown_chat(page, ada).finish()
    for fold in await button(page, re.compile("^Run")).all():
        await fold.click()

    first = thread(page).locator(".markdown").first
    for literal in ('<script>document.title = "owned"</script>', "AT&T <b>", "buried", "<button>go</button>"):
        await expect(first).to_contain_text(literal)
    await expect(thread(page)).to_contain_text("<h1>big</h1>")
    await expect(thread(page).locator("script, img, iframe, style, form, b, h1")).to_have_count(0)
    links = await first.locator("a").evaluate_all("links => links.map(link => [link.href, link.rel])")
    assert links == [[f"{model.url}/{rest}", "noopener noreferrer"] for rest in ("pixel?secret", "page")]
    assert all(url.startswith(ada.url) for url in requested)
    await expect(page).to_have_title("<b>Mine</b> · roost")
    assert await page.locator(".thread-scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
