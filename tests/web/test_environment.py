"""Variables and dotfiles, from a phone."""

import pytest
from playwright.async_api import expect

from tests.support.app.chat_page import button, confirm, edit, fill_sheet, sheet

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def server_settings(upstreams, forge):
    return upstreams.settings


async def test_variables_and_dotfiles_reach_the_machine(ada, box, forge, open_app):
    forge.create("ada/dots", {".vimrc": "set number\n"})
    await ada.put("/api/v1/secrets/github", {"value": forge.token})
    page = await open_app(ada, "/settings/environment")
    await button(page, "Add a variable").click()
    await expect(sheet(page)).to_contain_text("Every program in your machine can read it")
    await fill_sheet(page, "Add", {"Name": "PATH", "Value": "nano"})
    await expect(sheet(page).get_by_role("alert")).to_contain_text("~/.profile")
    await fill_sheet(page, "Add", {"Name": "EDITOR"})
    await edit(page, "EDITOR nano", "Save", {"Value": "vim"})
    await edit(page, "Repository", "Save and apply", {"Repository": "ada/dots"})
    await expect(page.get_by_text("Linked ~/.vimrc")).to_be_visible()
    assert await box.sh("echo $EDITOR; cat .vimrc") == "vim\nset number\n"

    await confirm(page, "Remove EDITOR", "Remove")
    await confirm(page, "Remove the repository", "Remove")
    await expect(page.get_by_text("Pull and apply now")).to_be_hidden()
    assert await box.sh("echo $EDITOR; cat .vimrc") == "\nset number\n"
