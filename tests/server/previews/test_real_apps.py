"""Gradio and JupyterLab, started with no flag about proxies, in a browser behind a preview."""

import asyncio
import shutil

import pytest
from playwright.async_api import expect

from tests.support.app.browser import DESKTOP
from tests.support.common.programs import python_program
from tests.support.common.waiting import eventually

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.timeout(900)]

PATIENCE_MS = 120_000
GRADIO_APP = """
import gradio, PIL.Image
def answer(name):
    return f"Hello, {name}", PIL.Image.new("RGB", (37, 37))
gradio.Interface(answer, "text", ["text", "image"]).launch()
"""


async def start(box, requirement, command, port):
    await box.sh("true")
    folder = await asyncio.to_thread(python_program, requirement)
    await asyncio.to_thread(shutil.copytree, folder, box.home / "program")
    variables = "PYTHONPATH=$HOME/program JUPYTER_PATH=$HOME/program/share/jupyter JUPYTER_TOKEN=secret"
    variables += " JUPYTERLAB_DIR=$HOME/program/share/jupyter/lab GRADIO_ANALYTICS_ENABLED=0"
    await box.sh(f"{variables} setsid -f /opt/roost/bin/python {command} >log 2>&1")
    await eventually(lambda: box.sh(f"curl -so /dev/null localhost:{port} && echo up || true"), seconds=240)


async def visit(new_page, user, port, path="/"):
    """The page, and the addresses outside the preview that it asked for, none of which is fetched."""
    link, page, strays = await user.post("/api/v1/previews", {"port": port, "path": path}), await new_page(DESKTOP), []

    async def refuse(route):
        strays.append(route.request.url)
        await route.abort()

    await page.route(lambda url: not url.startswith(link["origin"] + "/"), refuse)
    page.set_default_timeout(PATIENCE_MS)
    await page.goto(link["url"])
    return page, strays


async def test_gradio_answers_and_shows_the_files_that_it_made(box, ada, new_page):
    await box.put("app.py", GRADIO_APP.encode())
    await start(box, "gradio==6.31.0", "app.py", 7860)
    page, strays = await visit(new_page, ada, 7860)
    await page.get_by_label("name").fill("Ada")
    await page.get_by_role("button", name="Submit").click()
    await expect(page.get_by_label("output 0")).to_have_value("Hello, Ada", timeout=PATIENCE_MS)
    await page.wait_for_function("() => [...document.images].some(image => image.naturalWidth === 37)")
    assert [url for url in strays if "localhost" in url] == []


async def test_jupyterlab_takes_a_large_output_and_goes_on_after_a_sleep(box, ada, new_page):
    await start(box, "jupyterlab==4.6.6", "-m jupyterlab", 8888)
    page, _ = await visit(new_page, ada, 8888, "/lab?token=secret")
    await page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    await page.get_by_text("| Idle").wait_for()

    async def run(code, shown):
        await page.locator(".jp-Notebook .cm-content").last.fill(code)
        await page.keyboard.press("Shift+Enter")
        await page.locator(".jp-OutputArea").get_by_text(shown).wait_for()

    await run("kept = 6; display({'text/plain': 'large', 'x/y': 'x' * 9_500_000}, raw=True); kept * 111", "666")
    async with page.expect_websocket(lambda socket: "/channels" in socket.url):
        await box.machine.sleep()
    await run("kept * 123", "738")
