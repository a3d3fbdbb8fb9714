"""Keys go where the person sees them go, and the terminal says truly what became of them."""

import re

import pytest
from playwright.async_api import expect

from tests.support.app.browser import set_keyboard
from tests.support.app.terminal_page import ROWS
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.slow]

TERMINALS = "/api/v1/terminals"
FOR_EVER = 10**9


async def machine_shows(user, ending):
    async def shown():
        lines = (await user.get(f"{TERMINALS}/main/screen"))["text"].splitlines()
        return any(line.rstrip().endswith(ending) for line in lines)

    await eventually(shown)


async def test_input_on_a_stalled_connection_is_reported_as_it_fared(open_terminal, start_relay, server, ada):
    relay = await start_relay(server.url)
    terminal = await open_terminal(ada, url=relay.url)
    page, composer = terminal.page, terminal.page.get_by_label("Text to send")

    async def leave_and_hear(words):
        relay.refusals_left = FOR_EVER
        relay.cut()
        await terminal.is_in("reconnecting")
        await page.get_by_role("link", name="Approvals").tap()
        await expect(page.locator(".term")).to_have_count(0)
        relay.refusals_left = 0
        await expect(page.locator(".toast", has_text="What you typed")).to_contain_text(words)
        await page.get_by_role("link", name="Terminal").tap()
        await terminal.is_in("live")

    relay.black_hole(up=False)
    await terminal.run("echo x >> f; echo ran-$((1+1))")
    await machine_shows(ada, "ran-2")
    await leave_and_hear("reached main")
    await expect(composer).to_have_count(0)

    relay.black_hole(up=False)
    await terminal.run("echo y >> f; echo ran-$((1+2))")
    await machine_shows(ada, "ran-3")
    place = page.url
    await page.goto("about:blank")
    relay.cut()  # Or the browser might load the page over a kept connection that is stalled too.
    await page.goto(place)
    await expect(page.get_by_text("What you typed reached main")).to_be_visible()
    await terminal.is_in("live")
    await expect(composer).to_have_count(0)

    relay.black_hole()
    await terminal.run("echo z >> f")
    await leave_and_hear("was not sent")
    await expect(composer).to_have_value("echo z >> f")

    relay.black_hole(up=False)
    await page.get_by_role("button", name="Send", exact=True).tap()
    await machine_shows(ada, "echo z >> f")
    await leave_and_hear("but the Enter after it was not sent")
    assert await terminal.read_file("f") == b"x\ny\n"

    relay.black_hole(up=False)
    await terminal.run("; echo ran-$((1+3))")
    await machine_shows(ada, "ran-4")
    relay.refusals_left = FOR_EVER
    await ada.delete(f"{TERMINALS}/main")
    relay.cut()
    relay.refusals_left = 0
    await expect(page.get_by_text("What you typed may have run")).to_be_visible()
    await expect(composer).to_have_value("; echo ran-$((1+3))")


async def test_the_key_bar_edits_the_field_that_has_the_focus(open_terminal, ada):
    terminal = await open_terminal(ada, permissions=["clipboard-read", "clipboard-write"])
    page = terminal.page
    await page.evaluate("navigator.clipboard.writeText('a—b')")
    await terminal.record_keys()

    await terminal.tap_key("Composer")
    composer = page.get_by_label("Text to send")
    await terminal.tap_key("Paste clipboard")
    await expect(composer).to_have_value("a—b")
    for key in ("Left", "/", "home", "-", "end", "Tab", "Up"):
        await terminal.tap_key(key)
    await expect(composer).to_have_value("-a—/b\t")
    await terminal.field.focus()
    await terminal.tap_key("|")

    await terminal.choose("Find")
    find = page.get_by_label("Find in terminal")
    await expect(find).to_be_focused()
    await terminal.tap_key("Paste clipboard")
    await expect(find).to_have_value("a—b")
    await terminal.tap_key("/")
    await expect(find).to_have_value("a—b/")
    await terminal.tap_key("Ctrl-C")
    await terminal.tap_key("Esc")
    await expect(find).to_have_count(0)
    assert await terminal.recorded() == b"|\x03"


async def test_no_field_of_the_terminal_is_autocorrected(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    await expect(terminal.field).to_have_attribute("autocorrect", "off")
    for item, labels in (("Find", ["Find in terminal"]), ("Snippets", ["Text", "Label"]), ("Rename", ["Name"])):
        await terminal.choose(item)
        for label in labels:
            field = page.get_by_label(label, exact=True)
            await expect(field).to_be_visible()
            assert await field.get_attribute("autocorrect") == "off", label
        await page.keyboard.press("Escape")
    await terminal.tap_key("Composer")
    await expect(page.get_by_label("Text to send")).to_have_attribute("autocorrect", "off")


async def test_a_snippet_replaces_only_the_one_that_was_being_edited(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    sheet, text = page.get_by_role("dialog"), page.get_by_label("Text", exact=True)

    async def save(words, label=""):
        await text.fill(words)
        await page.get_by_label("Label").fill(label)
        await sheet.get_by_role("button", name="Save").tap()

    await terminal.choose("Snippets")
    for words in ("docker compose logs web", "docker compose logs db", "docker compose logs -f db"):
        await save(words)
        await expect(text).to_have_value("")
    assert await sheet.locator("span.mono").count() == 3
    await save("ls", "docker compose l")
    await expect(sheet.get_by_role("alert")).to_contain_text("Another snippet has that label")
    await sheet.get_by_text("docker compose logs web").tap()
    await save("docker compose ps", "ps")
    await expect(sheet.locator("span.mono")).to_have_text(
        ["docker compose ps", "docker compose logs db", "docker compose logs -f db"]
    )
    await page.get_by_role("button", name="Close", exact=True).tap()
    await expect(page.locator(".key-snippet")).to_have_text(["ps", "docker c…logs db", "docker c…s -f db"])


async def test_a_double_tap_on_create_link_revokes_nothing(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    await terminal.choose("Share")
    create, revoke = page.get_by_role("button", name="Create link"), page.get_by_role("button", name="Revoke")
    await create.tap(trial=True)
    # The second tap comes in the very frame in which Revoke appears, however long the server takes.
    await page.evaluate(
        """() => new MutationObserver((_, watch) => {
            const button = [...document.querySelectorAll("button")].find(each => each.textContent === "Revoke");
            if (!button) return;
            watch.disconnect();
            button.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
        }).observe(document.body, { childList: true, subtree: true })"""
    )
    revoked = []
    page.on("request", lambda request: request.method == "DELETE" and revoked.append(request.url))
    await create.tap()
    await expect(revoke.or_(create).and_(page.locator("[aria-busy=false]"))).to_be_enabled()
    assert not revoked
    assert len(await ada.get("/api/v1/terminal-shares")) == 1
    await revoke.tap()
    await expect(revoke).to_have_count(0)


async def test_a_full_screen_program_fits_above_the_keyboard(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page
    resting = len(await terminal.rows())
    await set_keyboard(page, up=True)
    await terminal.run("vi -u NONE -c 'set showmode' notes")
    await terminal.shows("~")
    await page.keyboard.type("ione\ntwo\nthree\nfour\nfive")
    await terminal.shows("five")

    async def all_in_view():
        return await page.evaluate(
            """rows => {
                const { top, bottom } = document.querySelector(".term-frame").getBoundingClientRect();
                const seen = [...document.querySelectorAll(rows)].filter(row => {
                    const box = row.getBoundingClientRect();
                    return box.top >= top - 1 && box.bottom <= bottom + 1;
                }).map(row => row.textContent).join();
                return ["one", "five", "INSERT"].every(text => seen.includes(text));
            }""",
            ROWS,
        )

    await eventually(all_in_view)
    await set_keyboard(page, up=False)
    await terminal.wait_until(lambda rows: len(rows) == resting)
    await set_keyboard(page, up=True)
    await terminal.wait_until(lambda rows: len(rows) < resting)
    await terminal.tap_key("Esc")
    await terminal.run(":q!")
    await terminal.wait_until(lambda rows: len(rows) == resting)


async def test_no_tab_comes_back_as_a_new_shell(open_terminal, ada):
    terminal = await open_terminal(ada)
    page = terminal.page

    async def names():
        return [each["name"] for each in await ada.get(TERMINALS)]

    await terminal.run("echo kept-$((1+1))")
    await terminal.shows("kept-2")
    await page.get_by_role("link", name="Approvals").tap()
    await ada.patch(f"{TERMINALS}/main", {"name": "build"})
    await page.go_back()
    await terminal.is_in("live")
    assert await names() == ["build"]
    await expect(page).to_have_url(re.compile("#/terminal/build$"))

    await terminal.run("exit 3")
    await terminal.is_in("exited")
    await page.reload()
    await terminal.shows("kept-2")
    await expect(page.get_by_text("The shell ended with status 3.")).to_be_visible()
    await page.get_by_role("button", name="New shell").tap()
    await terminal.at_prompt()

    await ada.delete(f"{TERMINALS}/build")
    await expect(page.get_by_text("This terminal was closed.")).to_be_visible()
    await page.reload()
    await expect(page.get_by_text("This terminal was closed.")).to_be_visible()
    assert await names() == []

    await page.get_by_role("button", name="New terminal").tap()
    await terminal.at_prompt()
    await page.go_back()
    await expect(page.get_by_text("The terminal build was closed.")).to_be_visible()
    await expect(page).to_have_url(re.compile("#/terminal/1$"))
    await terminal.is_in("live")
    await terminal.choose("Close terminal")
    await page.get_by_role("dialog", name="Close 1?").get_by_role("button", name="Close terminal").tap()
    await expect(page.get_by_text("This terminal was closed.")).to_be_visible()
    assert await names() == []
