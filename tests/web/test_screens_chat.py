"""Every screen of the chat, the approvals and Settings, full of content: accessible, and no wider than the window.

With ROOST_TEST_SCREENSHOTS set to a folder, each is also saved there.
"""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import (
    DESKTOP,
    LANDSCAPE,
    PHONE,
    SMALL_PHONE,
    look,
    scroll_and_click,
    set_keyboard,
)
from tests.support.app.chat_page import button, composer, go
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.model import Answer, Refusal, call, say, text, thinking, tool_use

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.timeout(600)]

PROFILES = {"small": SMALL_PHONE, "keyboard": PHONE, "landscape": LANDSCAPE, "desktop": DESKTOP}
LOOKS = [(layout, scheme) for layout in PROFILES for scheme in ("light", "dark")]
SUMMARY = """The test failed because `total()` dropped the **last item**. I mended it:

```python
def total(items):
    return sum(item.price for item in items)
```

- [x] All 42 tests pass
- [ ] Open a [pull request](https://example.com/pull/7)

| Suite | Before | After |
|---|--:|--:|
| cart | 11 | 12 |
"""
SETTINGS_SHEETS = {
    "machine": ["Take a checkpoint", "Reset"],
    "environment": ["Add a variable", "Repository"],
    "services": ["Add a service"],
    "network": ["Your policy"],
    "secrets": ["GitHub token", "Add a secret"],
    "computers": ["Add a machine"],
    "agent": ["Limits of one turn"],
    "model-key": ["Your own key"],
    "providers": ["Add a provider"],
    "rules": ["Add a rule"],
    "schedules": ["Add a schedule"],
    "account": ["Time zone"],
    "devices": ["Pair another device"],
    "ssh": ["Add a key"],
    "users": ["Invite a user"],
    "host": ["ada"],
}


class Tour:
    def __init__(self, page, layout, scheme):
        self.page, self.layout, self.scheme = page, layout, scheme

    async def look(self, name):
        await expect(self.page.get_by_role("status", name="Loading")).to_have_count(0)
        await look(self.page, f"{self.layout}-{self.scheme}-{name}")
        frames = self.page.locator("main, .thread-scroll, .sheet-body")
        assert await frames.evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"), name

    async def visit(self, place, showing, name):
        await go(self.page, place)
        await expect(self.page.get_by_role("main").get_by_text(showing).first).to_be_attached()
        await self.look(name)

    async def open_sheet(self, row):
        await scroll_and_click(button(self.page, re.compile(f"^{row}")))
        await expect(self.page.get_by_role("dialog")).to_be_visible()
        await self.look("sheet-" + row.lower().replace(" ", "-"))
        await button(self.page, "Close").click()


@pytest.fixture
def server_settings(model, upstreams):
    return model_settings(model) | upstreams.settings | {"budget_tokens": 5_000_000}


@pytest.fixture
def start_tour(open_app):
    async def start(user, place, layout, scheme):
        page = await open_app(user, place, PROFILES[layout], color_scheme=scheme, permissions=["notifications"])
        if layout == "keyboard":
            await set_keyboard(page, True)
        return Tour(page, layout, scheme)

    return start


async def finished_work(server, ada, model):
    repository = "mkdir shop; cd shop; git init -qb mend-total; printf '%s' > cart.py; git add .; %s"
    source = r"def total(items):\n    return sum(item.price for item in items[:-1])\n"
    commit = "git -c user.name=Ada -c user.email=ada@example.com commit -qm Start"
    await Inside(server, ada).sh(repository % (source, commit))
    steps = [
        thinking("The slice looks wrong."),
        text("I will run the tests first."),
        tool_use("bash", command="grep -n total cart.py; exit 1"),
        tool_use("read", path="cart.py"),
        tool_use("edit", path="cart.py", old="in items[:-1])", new="in items)"),
    ]
    model.script(Answer(steps, "tool_use"), Refusal(529, "Overloaded"), say(SUMMARY, input_tokens=48_210))
    chat = await Chat.start(ada, directory="~/shop")
    await chat.turn("The cart test fails on main. Find out why, and mend it.")
    return chat


async def waiting(ada, model, request, step):
    model.script(step)
    chat = await Chat.start(ada, mode="ask")
    await chat.send(request)
    await chat.approval()
    return chat


@pytest.mark.parametrize(("layout", "scheme"), LOOKS)
async def test_chat_and_approvals(server, ada, model, start_tour, layout, scheme):
    tour = await start_tour(ada, "/chat", layout, scheme)
    page = tour.page
    await tour.visit("/approvals", "Nothing needs you", "approvals-empty")
    await tour.visit("/chat", "What should the agent do?", "chat-empty")
    await tour.open_sheet("Approval mode")
    await tour.open_sheet("Repository")

    done = await finished_work(server, ada, model)
    await tour.visit(f"/chat/{done.id}", "All 42 tests pass", "chat-done")
    for name in ("^Edit", "^Run", "^Thinking"):
        await button(page, re.compile(name)).click()
    await tour.look("chat-folds")
    await tour.open_sheet("Conversation details")
    await tour.visit(f"/chat/{done.id}/changes", "1 file", "changes")

    asking = await waiting(ada, model, "Ship it", call("bash", command="git push --set-upstream origin mend-total"))
    await waiting(ada, model, "Add a search page", call("ask", question="Which database?", options=["SQLite", "Redis"]))
    await tour.visit(f"/chat/{asking.id}", "Run this command?", "chat-approval")
    await tour.visit("/approvals", "Which database?", "approvals")

    todos = [{"text": "Read the changelog", "status": "done"}, {"text": "Upgrade the packages", "status": "active"}]
    work = [tool_use("todo", items=todos), tool_use("bash", command="seq -f 'added package %g' 9; sleep 600")]
    model.script(Answer([text("Starting with the packages."), *work], "tool_use"))
    busy = await Chat.start(ada)
    await busy.send("Upgrade the dependencies of every service in the repository")
    await busy.live("output", "package 9")
    await busy.send("Keep Preact pinned")
    await go(page, f"/chat/{busy.id}")
    await expect(page.locator(".tool-tail")).to_be_attached()
    await composer(page).fill("And then update the lock file")
    await tour.look("chat-working")
    await expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    await expect(page.get_by_text("Keep Preact pinned")).to_be_in_viewport()
    await tour.visit("/chat", "Automatic", "chat-list")


@pytest.mark.parametrize(("layout", "scheme"), LOOKS)
async def test_settings(server, model, start_tour, layout, scheme):
    ada = await server.user("ada", admin=True)
    grace = await server.user("grace")
    inside = Inside(server, ada)
    await inside.ask_model()
    model.script(say("Hi", input_tokens=1_250_000, output_tokens=40_100))
    await inside.ask_model()
    await inside.run("curl -s https://tracker.example.com/")
    await ada.post("/api/v1/machine/checkpoints", {"name": "before the upgrade"})
    await ada.put("/api/v1/secrets/npm", {"value": "npm_x", "hosts": ["npm.example.com"], "variable": "NPM_TOKEN"})
    await ada.post("/api/v1/rules", {"kind": "tool", "subject": "bash", "pattern": "git status *"})
    await ada.post("/api/v1/schedules", {"when": "every weekday at 8", "text": "Run the tests and tell me what broke"})
    await ada.post("/api/v1/machines", {"name": "laptop"})
    await ada.post("/api/v1/webhook")

    tour = await start_tour(ada, "/settings", layout, scheme)
    links = tour.page.locator("a[href^='#/settings/']")
    await expect(links.last).to_be_attached()
    await tour.look("settings")
    pages = await links.evaluate_all(
        "links => links.map(link => [link.hash, link.querySelector('.row-title').innerText])"
    )
    assert {f"#/settings/{name}" for name in SETTINGS_SHEETS} <= {place for place, _ in pages}
    for place, title in pages:
        name = place.rpartition("/")[2]
        await go(tour.page, place)
        await expect(tour.page.get_by_role("heading", level=1)).to_have_text(title)
        await tour.look(f"settings-{name}")
        await expect(tour.page.get_by_text("That did not load")).to_have_count(0)
        for row in SETTINGS_SHEETS.get(name, []):
            await tour.open_sheet(row)
    await tour.visit(f"/settings/users/{grace.id}", "policy", "settings-user")
    await tour.open_sheet("Monthly budget")
