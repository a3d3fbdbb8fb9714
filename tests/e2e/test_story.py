"""A new user's first hour, from `make up` and a phone, with no setting but the addresses of the stand-ins."""

import functools
import re

import pytest
from playwright.async_api import expect

from tests.support.app.terminal_page import TerminalPage
from tests.support.hosts import kvm_host
from tests.support.hosts.own_host import pairing_link, serve_as_the_api
from tests.support.hosts.vms import VM, shared_images
from tests.support.stand_ins.model import call, say
from tests.support.stand_ins.registries import default_host, npm_registry, python_index

pytestmark = [pytest.mark.e2e, pytest.mark.browser]

EMULATED = "firecracker-in-the-kvm-host"
DRIVERS = [
    "sandbox",
    pytest.param("qemu", marks=[*VM, pytest.mark.slow]),
    pytest.param("firecracker", marks=[*VM, pytest.mark.slow, pytest.mark.firecracker]),
    pytest.param(EMULATED, marks=[*VM, pytest.mark.slow, pytest.mark.kvm_host]),
]
PROJECT = {
    "add.py": "def add(a, b):\n    return a - b\n",
    "test_add.py": "import greeting\nfrom add import add\nassert add(2, 3) == 5\nprint('PASSED')\n",
    "index.html": "<h1>Adding machine</h1>\n",
    ".gitignore": "__pycache__\n",
}
TEST = "greeting && python3 test_add.py"


@pytest.fixture(params=DRIVERS)
async def driver(request):
    """Whatever needs a package mirror is built first, while there is a network."""
    if request.param == EMULATED:
        await kvm_host.prepare()
    elif request.param != "sandbox":
        await shared_images().get()
    return request.param


@pytest.fixture
async def link(driver, own_host, upstreams, forge, model, built_app):
    """The pairing link of a server that has just been started for the first time."""
    forge.create("ada/app", PROJECT)
    await upstreams.serve(python_index(), default_host("pip"))
    await upstreams.serve(npm_registry(default_host("npm")), default_host("npm"))
    upstreams.name("api.anthropic.com", await serve_as_the_api(model, upstreams))
    addresses = upstreams.settings["upstreams"]
    if driver == EMULATED:
        async with kvm_host.serving(own_host.folder, addresses, own_host.store) as process:
            yield await pairing_link(own_host.output, process, 900)
        assert "Traceback" not in own_host.output()
    else:
        own_host.environment["ROOST_UPSTREAMS"] = addresses
        usual = "firecracker" if kvm_host.has_kvm() else "sandbox"
        async with own_host.serving("make", "up", *([] if driver == usual else [f"ARGS=--driver {driver}"])) as link:
            yield link


async def test_the_first_hour(driver, link, forge, model, new_page):
    seconds = 100 if driver == "sandbox" else 1200
    page = await new_page()
    page.context.set_default_timeout(seconds * 1000)
    button = functools.partial(page.get_by_role, "button")
    conversation = page.get_by_role("log", name="Conversation")
    patiently = {"timeout": seconds * 1000}

    async def go(screen):
        await page.get_by_role("navigation", name="Main").get_by_role("link", name=screen).click()

    async def fill_in(opener, closer, **fields):
        await button(name=opener).click()
        for label, value in fields.items():
            await page.get_by_role("dialog").get_by_label(label, exact=True).fill(value)
        await button(name=closer, exact=True).click()
        await expect(page.get_by_role("dialog")).to_have_count(0, **patiently)

    async def ask(text, *calls):
        """Return what the agent's calls gave."""
        before, answer = len(model.requests), f"That was turn {len(model.requests)}."
        model.script(*calls, say(answer))
        await page.get_by_role("textbox", name="Message").fill(text)
        await button(name="Send", exact=True).click()
        await expect(conversation).to_contain_text(answer, **patiently)
        await expect(button(name="Stop")).to_be_hidden(**patiently)
        return [request.last_text for request in model.requests[before + 1 :]]

    async def run(command):
        """Return the screen once the command has ended well."""
        await terminal.run(f"clear; {command}; echo status $?")
        rows = await terminal.wait_until(lambda rows: any(re.fullmatch(r"status \d+", row) for row in rows), seconds)
        assert "status 0" in rows, "\n".join(rows).rstrip()
        await terminal.run("clear")
        await terminal.wait_until(lambda rows: "status 0" not in rows, seconds)
        return rows

    # Pair, and set a key and a token.
    await page.goto(link)
    terminal = await TerminalPage.on(page)
    await terminal.at_prompt(seconds)
    await page.evaluate("location.hash = '/settings/secrets'")
    await fill_in("GitHub token", "Save", Token=forge.token)
    await fill_in("Git identity", "Save", Name="Ada", Email="ada@example.com")
    await go("Chat")
    await page.get_by_label("API key").fill(model.key)
    await button(name="Check and save").click()
    await expect(page.get_by_label("API key")).to_be_hidden(**patiently)

    # Start from a repository.
    await fill_in("Repository", "Use this repository", Repository="ada/app", Branch="mend")
    (listing,) = await ask("What is here?", call("bash", command="ls; echo in $PWD"))
    assert "test_add.py" in listing
    assert model.key in str(model.requests[0].headers)
    folder, chat = listing.split()[-1], page.url

    # Install with pip and npm, from hosts that are tunnelled.
    await go("Terminal")
    await terminal.at_prompt(seconds)
    await run("pip install greeting")
    await run("npm i -g greeting")
    assert "hello from npm" in await run("greeting")
    await run(f"cd {folder}; (python3 -m http.server 8000 >/dev/null 2>&1 &)")

    # The agent mends the test, with both packages.
    await page.goto(chat)
    edit = call("edit", path="add.py", old="a - b", new="a + b")
    failed, _, passed = await ask("Mend the test", call("bash", command=TEST), edit, call("bash", command=TEST))
    assert "AssertionError" in failed
    assert passed.splitlines() == ["hello from npm", "hello from pip", "PASSED"]

    # Read the diff, and push.
    await button(name="Changes").click()
    await expect(page.get_by_text("return a + b").last).to_be_visible(**patiently)
    await page.goto(chat)
    await ask("Push it", call("bash", command="git commit -am Mend && git push -u origin HEAD"))
    assert forge.git("ada/app", "log", "--format=%an %s", "main..mend") == "Ada Mend\n"
    assert "a + b" in forge.git("ada/app", "show", "mend:add.py")

    # Open a preview.
    await page.evaluate("location.hash = '/previews'")
    async with page.context.expect_page() as tab:
        await button(name="Port 8000").click()
    preview = await tab.value
    await expect(preview.get_by_role("heading")).to_have_text("Adding machine", **patiently)
    assert preview.url == "http://127.0.0.1:7800/"

    # Sleep, and wake with every program as it was.
    await page.evaluate("location.hash = '/settings/machine'")
    state = page.get_by_role("region", name="State")
    await expect(state).to_contain_text(driver.partition("-")[0])
    await state.get_by_role("button", name="Sleep").click()
    await expect(state.get_by_text("Asleep", exact=True)).to_be_visible(**patiently)
    await state.get_by_role("button", name="Wake").click()
    await expect(state.get_by_text("Awake", exact=True)).to_be_visible(**patiently)
    assert await preview.evaluate("fetch('add.py').then(answer => answer.text())") == PROJECT["add.py"].replace(
        "-", "+"
    )
    await go("Terminal")
    await terminal.at_prompt(seconds)
    assert "PASSED" in await run(TEST)
    await page.goto(chat)
    assert "Mend" in (await ask("What did we do?", call("bash", command="git log -1 --format=%s")))[0]
