"""WebKit, through Debian's WebKitWebDriver on an X server of its own."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess

import aiohttp
import pytest

from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

ENTER = "\ue007"


class WebKit:
    """The few WebDriver commands that the story needs."""

    def __init__(self, http, url):
        self._http, self._url = http, url

    async def command(self, method, path, body=None):
        async with self._http.request(method, self._url + path, json=body) as response:
            value = (await response.json())["value"]
        assert response.ok, value
        return value

    async def open(self, url):
        await self.command("POST", "/url", {"url": url})

    async def evaluate(self, expression):
        return await self.command("POST", "/execute/sync", {"script": f"return {expression}", "args": []})

    async def click(self, selector):
        query = {"using": "css selector", "value": selector}
        found = await eventually(lambda: self.command("POST", "/elements", query))
        (element,) = found[0].values()
        await self.command("POST", f"/element/{element}/click", {})

    async def type(self, text):
        presses = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        await self.command("POST", "/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": presses}]})


@contextlib.asynccontextmanager
async def _running(*argv, **options):
    process = await asyncio.create_subprocess_exec(*argv, stderr=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        await process.wait()


@pytest.fixture
async def webkit(built_app, tmp_path):
    if not (shutil.which("WebKitWebDriver") and shutil.which("Xvfb")):
        pytest.skip("webkit2gtk-driver and xvfb are not installed")
    async with contextlib.AsyncExitStack() as stack:
        screen = await stack.enter_async_context(_running("Xvfb", "-displayfd", "1", stdout=subprocess.PIPE))
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "DISPLAY": f":{int(await screen.stdout.readline())}",
            "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
            "NO_AT_BRIDGE": "1",
        }
        port = free_port()
        await stack.enter_async_context(_running("WebKitWebDriver", f"--port={port}", env=environment))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        driver = WebKit(http, f"http://127.0.0.1:{port}")

        async def ready():
            with contextlib.suppress(aiohttp.ClientConnectionError):
                return await driver.command("GET", "/status")

        await eventually(ready)
        session = await driver.command("POST", "/session", {"capabilities": {}})
        browser = WebKit(http, f"http://127.0.0.1:{port}/session/{session['sessionId']}")
        stack.push_async_callback(browser.command, "DELETE", "")
        await browser.command("POST", "/window/rect", {"width": 480, "height": 880})
        yield browser
