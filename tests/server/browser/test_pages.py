"""Acting on pages, and what needs an approval."""

import asyncio

import pytest
from aiohttp import web

from roost_server.tools.context import MAX_FILE_BYTES
from tests.support.stand_ins.shop import HOST

pytestmark = [pytest.mark.browser, pytest.mark.timeout(600)]

FORM = """<form method=post action=/send enctype=multipart/form-data>
<label>Note <input name=note></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<label><input type=checkbox name=gift> Gift</label>
<input type=file name=file aria-label=Photo> <button>Weiter</button></form>
<a href=/report>Report</a> <a href=/login target=_blank>Elsewhere</a>
<div style="height: 5000px"></div><script>onscroll = () => document.body.append("scrolled")</script>"""


@pytest.fixture
def server_settings(shop, upstreams):
    return upstreams.settings


def attachment(data, name):
    return lambda: web.Response(body=data, headers={"Content-Disposition": f'attachment; filename="{name}"'})


async def test_an_agent_fills_in_a_form_and_moves_files(driver, shop):
    shop.pages |= {"/form": FORM, "/report": attachment(b"a,b\n", "../report.csv")}
    await driver.sh("printf picture > 'my é.png'")
    await driver.call("browser", "acquire")
    await driver.open("/form")
    note = driver.ref('textbox "Note"')

    await driver.call("browser", "type", *note, "--text", "héllo", "--slowly")
    await driver.call("browser", "press", "--key", "!")
    await driver.call("browser", "select", *driver.ref('combobox "Size"'), "--option", "Large")
    await driver.call("browser", "click", *driver.ref('checkbox "Gift"'))
    await driver.call("browser", "upload", *driver.ref('button "Photo"'), "--path", "my é.png")
    saved = await driver.call("browser", "download", *driver.ref('link "Report"'))
    assert saved["path"].startswith("/home/user/")
    assert await driver.sh(f"cat {saved['path']}") == "a,b\n"
    await driver.call("browser", "scroll")
    await driver.call("browser", "wait", "--text", "scrolled", "--seconds", 60)

    _, approval = await driver.approved("browser", "press", *note, "--key", "Enter")
    assert approval["title"] == "Press Enter for “Weiter” on shop.test"
    (form,) = shop.posts["/send"]
    assert (form["note"], form["size"], form["gift"], form["file"].filename) == ("héllo!", "l", "on", "my é.png")
    assert "Read it again" in (await driver.refused("browser", "click", *note)).message


@pytest.mark.slow
async def test_tabs_history_long_pages_and_limits(driver, shop, tmp_path):
    shop.pages |= {"/form": FORM, "/long": "<p>line of text</p>" * 1200 + "<p>the end"}
    shop.pages |= {"/huge": attachment(bytes(MAX_FILE_BYTES + 1), "huge"), "/report": attachment(b"x", "x.txt")}
    (tmp_path / "on-the-host").write_text("private")
    await driver.call("browser", "acquire")
    await driver.open("/form")
    photo = driver.ref('button "Photo"')
    assert (await driver.refused("browser", "upload", *photo, "--path", tmp_path / "on-the-host")).code == "not_found"
    assert (
        "Medium" in (await driver.refused("browser", "select", *driver.ref("combobox"), "--option", "Medium")).message
    )

    await driver.call("browser", "click", *driver.ref('link "Elsewhere"'))
    await driver.call("browser", "wait", "--url", "/login", "--seconds", 60)
    tabs = await driver.call("browser", "tabs", "--select", 1)
    assert [(tab["url"].rpartition("/")[2], tab["current"]) for tab in tabs] == [("form", True), ("login", False)]
    assert len(await driver.call("browser", "tabs", "--close", 2)) == 1

    assert "the end" not in await driver.open("/long")
    assert "the end" in (await driver.call("browser", "read", "--offset", 20_000))["tree"]
    assert (await driver.call("browser", "read", "--find", "THE END"))["tree"].count("\n") == 0
    assert (await driver.call("browser", "navigate", "--go", "back"))["url"].endswith("/form")
    assert (await driver.call("browser", "download", "--url", f"{HOST}/report"))["size"] == 1
    assert "limit of 25 MiB" in (await driver.refused("browser", "download", "--url", f"{HOST}/huge")).message


@pytest.mark.slow
async def test_an_approval_is_for_one_click_on_the_page_as_it_was(driver, shop):
    shop.pages["/cart"] = """<input aria-label=Count>
        <section aria-label=Box style="display: inline-block">
        <button onclick="fetch('/order', {method: 'POST'})">Buy now</button></section>
        <button onclick="confirm('Sure?') && document.body.append('emptied')">Empty</button>"""
    await driver.call("browser", "acquire")
    await driver.open("/cart")

    denied, _ = await asyncio.gather(driver.refused("browser", "click", *driver.ref("region")), driver.decide(False))
    assert denied.code == "denied"

    clicking = asyncio.create_task(driver.refused("browser", "click", *driver.ref('button "Buy now"')))
    await driver.approval()
    await driver.call("browser", "type", *driver.ref("textbox"), "--text", "100")
    await driver.decide()
    assert "page changed" in (await clicking).message

    empty = driver.ref('button "Empty"')
    assert (await driver.call("browser", "click", *empty))["notes"] == ["A dialog was declined: Sure?"]
    await driver.approved("browser", "click", *empty, "--accept-dialog")
    assert "emptied" in await driver.read()
    assert not shop.posts
