"""Reviewing and shipping on the Changes screen."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import SMALL_PHONE, look, scroll_and_click
from tests.support.app.chat_page import button, edit, fill_sheet, go, send, sheet, shown_chat, thread
from tests.support.clients.chat import model_settings
from tests.support.clients.egress import Inside
from tests.support.stand_ins.acp_agent import ScriptedAgent
from tests.support.stand_ins.model import call, say

pytestmark = [pytest.mark.browser, pytest.mark.slow]

TOTAL = "def total(prices):\n    result = 0\n    for price in prices:\n        result -= price\n    return result\n"
MANY_FILES = """
mkdir -p big; cd big; git init -qb main
for part in billing checkout/payment_methods/providers search ui/components users; do
    mkdir -p services/storefront/src/$part
    for n in $(seq 39); do seq -f 'const value%g = load("old");' 60 > services/storefront/src/$part/handler_$n.ts; done
done
seq 9 > README.md; seq 20 30 > gone.txt; seq 100 > before.md
git add .; git -c user.name=A -c user.email=a@b.test commit -qm Start
sed -i '10~20s/old/new and long enough that the line has to wrap on a phone/' $(git ls-files services)
echo 10 >> README.md; rm gone.txt; mv before.md after.md; head -c 9 /dev/zero > logo.png
seq 40000 > a_generated_file_with_a_name_that_is_much_too_long_for_one_line.lock
"""


async def look_closely(page, name):
    await look(page, name)
    frames = page.locator(".screen-scroll, .sheet-body, .changes-dock")
    assert await frames.evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"), name


def file(page, name):
    return page.locator(".changed").filter(has=page.get_by_text(name, exact=True))


async def test_from_a_repository_to_an_open_pull_request_on_a_real_gitea(
    start_server, model, gitea, upstreams, open_app
):
    address = await gitea.create("shop", {"cart.py": TOTAL})
    server = await start_server(**model_settings(model), **upstreams.settings)
    ada = await server.user()
    model.script(call("bash", command="sed -i 's/-=/+=/' cart.py; echo debug > notes.txt"), say("Mended."))
    model.script(call("bash", command="sed -i 's/+= price/+= round(price, 2)/' cart.py"), say("Rounded."))
    model.script(call("bash", command="echo '# Prices are in euros.' >> cart.py"), say("Noted."))
    model.script(say("I will look."))

    page = await open_app(ada, "/settings/secrets")
    await edit(page, "Git identity", "Save", {"Name": "Ada", "Email": "ada@example.com"})
    fields = {"Name": "forge", "Value": gitea.token, "Hosts": "forge.test"}
    await edit(page, "Add a secret", "Add", fields, {"Sent as": "A git password"})
    await go(page, "/chat")
    await edit(page, "Repository", "Use this repository", {"Repository": address})
    await send(page, "Mend the total")
    await expect(thread(page)).to_contain_text("Mended.")
    chat = shown_chat(page, ada)

    # Discard a file, and comment on a line.
    await button(page, "Changes").click()
    await expect(button(page, "Commit")).to_be_visible()
    await look_closely(page, "few")
    await button(file(page, "notes.txt"), "Discard").click()
    await button(sheet(page), "Discard").click()
    await expect(page.get_by_text("main · 1 file")).to_be_visible()
    await page.locator("ins").click()
    await sheet(page).get_by_label("For the agent").fill("Round each price.")
    await look_closely(page, "comment")
    await button(sheet(page), "Send now").click()
    await expect(thread(page)).to_contain_text("Rounded.")
    assert "cart.py:4\n> result += price\nRound each price." in model.requests[2].last_text

    # The agent changes the file while the commit is being written.
    await button(page, "Changes").click()
    await expect(file(page, "cart.py")).to_contain_text("Changed")
    await button(page, "Commit").click()
    await chat.turn("Note the currency")
    await expect(page.locator("ins").last).to_have_text("# Prices are in euros.")
    await fill_sheet(page, "Commit to mend", {"Commit message": "Add prices up", "New branch": "mend"})
    await expect(sheet(page).get_by_role("alert")).to_contain_text("cart.py changed after you saw it")
    await look_closely(page, "commit-refused")
    await button(sheet(page), "Close").click()
    await expect(page.get_by_text("mend · 1 file")).to_be_visible()
    await button(page, "Commit").click()
    await expect(sheet(page).get_by_label("Commit message")).to_have_value("Add prices up")
    await button(sheet(page), "Commit to mend").click()

    await button(page, "Push").click()
    await expect(sheet(page)).to_contain_text("Add prices up")
    await look_closely(page, "push")
    await button(sheet(page), "Push to mend").click()
    await button(page, "Pull request").click()
    await look_closely(page, "open")
    await fill_sheet(page, "Open pull request", {"Description": "It subtracted."})
    await expect(page.get_by_role("link", name="Open the pull request")).to_have_attribute("href", f"{address}/pulls/1")
    pull = await gitea.api.get("/repos/ada/shop/pulls/1")
    assert (pull["state"], pull["title"], pull["body"]) == ("open", "Add prices up", "It subtracted.")
    assert [each["filename"] for each in await gitea.api.get("/repos/ada/shop/pulls/1/files")] == ["cart.py"]
    assert b"+= round(price, 2)" in await gitea.api.get("/repos/ada/shop/raw/cart.py?ref=mend")

    # Checks arrive with no tap, and a failed one goes to the agent.
    await gitea.report("shop", pull["head"]["sha"], "lint", "success")
    await gitea.report(
        "shop", pull["head"]["sha"], "tests", "failure", description="2 of 40", target_url="https://ci.test/7"
    )
    await button(page, "Whole branch").click()
    await expect(button(page, re.compile("1 failed"))).to_be_visible()
    await look_closely(page, "shipped")
    await button(page, re.compile("1 failed")).click()
    await look_closely(page, "checks")
    await button(sheet(page), "Ask the agent to mend it").click()
    await expect(thread(page)).to_contain_text("I will look.")
    assert "tests · 2 of 40 · https://ci.test/7" in model.requests[-1].last_text
    assert await ada.get("/api/v1/terminals") == []


async def test_200_files_are_a_list_and_comments_reach_an_agent_that_the_user_brought(server, ada, open_app):
    inside = Inside(server, ada)
    await inside.sh(MANY_FILES + "echo script.json > .git/info/exclude")
    await ada.put("/api/v1/git-identity", {"name": "Ada", "email": "ada@example.com"})
    agent = await ScriptedAgent.add(ada, directory="~/big")
    chat = await agent.chat([["say", "Understood."]])
    page = await open_app(ada, f"/chat/{chat.id}/changes", SMALL_PHONE, color_scheme="dark")
    await expect(page.locator(".changed")).to_have_count(200)
    await expect(page.locator(".diff")).to_have_count(0)
    names = page.locator(".fold-subject")
    assert await names.evaluate_all("names => names.every(name => name.scrollWidth <= name.clientWidth)")
    await look_closely(page, "200")

    await page.get_by_label("Filter files").fill("providers handler_17")
    await button(page, re.compile("^handler_17.ts")).click()
    await scroll_and_click(page.locator("ins").last)
    await button(sheet(page), "Line above").click()
    await sheet(page).get_by_label("For the agent").fill("Why did this go?")
    await button(sheet(page), "Add").click()
    await look_closely(page, "200-one-open")
    await page.reload()
    await button(page, re.compile("^after.md")).click()
    await expect(file(page, "after.md")).to_contain_text("Renamed from before.md.")
    await scroll_and_click(button(file(page, "after.md"), "Comment"))
    await sheet(page).get_by_label("For the agent").fill("Keep the name.")
    await button(sheet(page), "Close").click()
    await file(page, "handler_30.ts").first.scroll_into_view_if_needed()
    await look_closely(page, "200-scrolled")

    await button(page, "Commit").click()
    await button(sheet(page), re.compile("^200 files")).click()
    await sheet(page).get_by_role("switch", name="README.md").click()
    await look_closely(page, "200-commit")
    await fill_sheet(page, "Commit to main", {"Commit message": "Load the new values"})
    await expect(page.get_by_text("main · 1 file")).to_be_visible()
    assert await inside.sh("git -C big status --porcelain") == " M README.md\n"

    await button(page, "2 comments").click()
    await button(sheet(page), "Send to the agent").click()
    await expect(thread(page)).to_contain_text("Understood.")
    heard = str(await agent.heard("prompt"))
    assert r'providers/handler_17.ts:50 (a removed line)\n> const value50 = load("old");\nWhy did this go?' in heard
    assert r"after.md\nKeep the name." in heard
