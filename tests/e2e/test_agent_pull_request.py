"""From a repository to a pull request on a phone, while the gateway is killed and the machine is cold-booted."""

import re
import shutil

import pytest
from playwright.async_api import expect

from tests.support.clients.chat import CONVERSATIONS, Chat, model_settings
from tests.support.common.waiting import eventually
from tests.support.stand_ins.model import call, say

pytestmark = [
    pytest.mark.browser,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not shutil.which("gh"), reason="gh is not installed"),
]

PROJECT = {
    "add.sh": "echo $(($1 - $2))\n",
    "test.sh": '[ "$(sh add.sh 2 3)" = 5 ] && echo PASSED || { echo FAILED; exit 1; }\n',
    "AGENTS.md": "Run the tests with sh test.sh.\n",
    ".roost/setup": "echo setup >> ~/ran\n",
}
UNTIL_GO = "echo waiting; until [ -e ~/go ]; do sleep 0.05; done; rm ~/go"


def after_unknown_push(request):
    assert "outcome of this call is unknown" in request.last_text
    return call("bash", command="git ls-remote --exit-code origin mend && gh pr create --title 'Mend add' --body Sum.")


async def fill_in(page, button, **fields):
    await page.get_by_role("button", name=button).click()
    for label, value in fields.items():
        await page.get_by_role("dialog").get_by_label(label, exact=True).fill(value)


async def test_the_agent_mends_a_test_and_opens_a_pull_request_and_nothing_runs_twice(
    start_server_process, model, forge, upstreams, open_app
):
    forge.create("ada/app", PROJECT)
    server = await start_server_process(**model_settings(model), **upstreams.settings)
    owner = await server.user()
    model.script(
        call("bash", command=f"echo test >> ~/ran; {UNTIL_GO}; sh test.sh"),
        call("edit", path="add.sh", old="$1 - $2", new="$1 + $2"),
        call("ask", question="Push this?", options=["Push it", "Not yet"]),
        call(
            "bash",
            command=f"echo push >> ~/ran; sh test.sh && git commit -am Mend && git push -u origin HEAD; {UNTIL_GO}",
        ),
        after_unknown_push,
        lambda request: say("Opened " + re.search(r"https://\S+/pull/\d+", request.last_text)[0]),
    )

    page = await open_app(owner, "/settings/secrets")
    await fill_in(page, "GitHub token", Token=forge.token)
    await page.get_by_role("button", name="Save", exact=True).click()
    await fill_in(page, "Git identity", Name="Ada", Email="ada@example.com")
    await page.get_by_role("button", name="Save", exact=True).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await page.goto(f"{owner.url}/#/chat")
    await fill_in(page, "Repository", Repository="git@github.com:ada/app.git", Branch="mend")
    await page.get_by_role("button", name="Use this repository").click()
    await page.get_by_role("textbox", name="Message").fill("Mend the failing test and open a pull request.")
    await page.get_by_role("button", name="Send", exact=True).click()
    log = page.get_by_role("log", name="Conversation")
    await expect(log).to_contain_text("Mend the failing test")
    chat = Chat(owner, (await eventually(lambda: owner.get(CONVERSATIONS)))[0]["id"])

    await chat.live("output", "waiting")
    await server.kill()
    await server.start()
    await server.cli("exec", "--", "touch", "go", user=owner)
    await chat.approval()
    await page.get_by_role("button", name="Changes").click()
    await expect(page.get_by_text("echo $(($1 + $2))").last).to_be_visible()
    await page.goto(f"{owner.url}/#/chat/{chat.id}")
    await page.get_by_role("button", name="Push it").click()

    await chat.live("output", "waiting")
    await owner.post("/api/v1/machine/restart")
    await chat.finish(300)
    await expect(log.get_by_role("link", name="https://github.com/ada/app/pull/1")).to_be_visible()

    assert [outcome for outcome, _ in await chat.results()] == ["error", "ok", "ok", "unknown", "ok"]
    assert "FAILED" in model.requests[1].last_text
    assert "Run the tests with sh test.sh." in model.requests[0].system
    assert (await server.cli("exec", "--", "cat", "ran", user=owner)).stdout == "setup\ntest\npush\n"
    assert (forge.pushes, [(each["head"], each["title"]) for each in forge.pulls]) == (1, [("mend", "Mend add")])
    assert forge.git("ada/app", "log", "--format=%an %s", "main..mend") == "Ada Mend\n"
    assert [each["path"] for each in (await owner.get(f"{chat.path}/diff?base=upstream"))["files"]] == ["add.sh"]
    assert forge.token not in str([request.body for request in model.requests])
