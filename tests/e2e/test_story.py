"""roost's main job, from a phone, against a real `roost up`."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.chat import model_settings
from tests.support.model import call, say
from tests.support.terminal_page import TerminalPage
from tests.support.vms import QEMU
from tests.support.waiting import eventually

pytestmark = [pytest.mark.e2e, pytest.mark.browser, pytest.mark.timeout(600)]

# Under emulation, a boot and the SDK's import take minutes on a busy host.
BOOT_SECONDS = 600


@pytest.mark.parametrize("driver", ["sandbox", QEMU])
async def test_a_phone_pairs_gets_a_shell_and_chats_with_a_machine_that_was_off(
    driver, start_server_process, model, new_page
):
    server = await start_server_process(driver=driver, vcpus=1, **model_settings(model))
    owner = await server.user()
    page = await new_page()
    status = page.get_by_role("button", name="Machine:")
    conversation = page.get_by_role("log", name="Conversation")

    async def sleep_cold():
        slept = await server.cli("sleep", "--cold", user=owner)
        assert slept.returncode == 0, slept.stderr
        await expect(status).to_have_text("Off")

    async def send(text):
        await page.get_by_role("textbox", name="Message").fill(text)
        await page.get_by_role("button", name="Send", exact=True).tap()

    await page.goto((await eventually(lambda: re.search(r"http\S+#pair=\S+", server.output)))[0])
    terminal = await TerminalPage.on(page, owner)
    await terminal.at_prompt(BOOT_SECONDS)
    await terminal.run("clear; echo from-the-phone > note; cat note")
    await terminal.shows("from-the-phone")
    assert (await owner.get("/api/v1/machine"))["driver"] == driver

    await page.get_by_role("link", name="Chat").tap()
    await sleep_cold()
    rest = asyncio.Event()
    model.script(
        call("bash", command="tr a-z A-Z < ~/note | tee ~/loud"),
        lambda request: say(f"Done: it says {request.last_text.strip()}", gate=rest),
    )
    await send("Shout my note")
    await expect(conversation).to_contain_text("Done:", timeout=BOOT_SECONDS * 1000)
    await expect(conversation).not_to_contain_text("it says")
    rest.set()
    await expect(conversation).to_contain_text("Done: it says FROM-THE-PHONE")
    await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    await expect(status).to_have_text("Awake")

    await sleep_cold()
    await page.reload()
    await expect(conversation).to_contain_text("Done: it says FROM-THE-PHONE")
    await expect(status).to_have_text("Off")
    model.script(call("bash", command="cat ~/loud"), lambda request: say(f"Still there: {request.last_text.strip()}"))
    await send("Is it still there?")
    await expect(conversation).to_contain_text("Still there: FROM-THE-PHONE", timeout=BOOT_SECONDS * 1000)
    assert "Shout my note" in str(model.requests[-1].body["messages"])
