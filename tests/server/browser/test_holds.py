"""A signed-in browser changes nothing on a site until the user has allowed that site."""

import asyncio

import pytest
from aiohttp import web

from roost_server.browser.leases import tabs
from tests.support.app.browser import chromium_options
from tests.support.common.waiting import eventually
from tests.support.stand_ins.shop import HOST

pytestmark = [pytest.mark.browser, pytest.mark.timeout(400)]

APPROVALS = "/api/v1/approvals"
FOR_THE_LEASE = "Allow until this browser closes"
WAYS = {
    "fetch": "fetch('/fetch', {method: 'PUT', body: 'x'.repeat(300000)})",
    "beacon": "navigator.sendBeacon('/beacon', 'x')",
    "worker": "work(Worker, `fetch('${origin}/worker', {method: 'DELETE'})`)",
    "shared": "work(SharedWorker, `fetch('${origin}/shared', {method: 'POST'})`)",
    "socket": "window.socket = new WebSocket('wss://' + location.host + '/socket')",
    "working-socket": "work(Worker, `new WebSocket('wss://${location.host}/working-socket')`)",
    "tab": "document.querySelector('[target]').submit()",
}
PAGE = """<!doctype html><title>Basket</title><p>A kettle, $30
<script>const work = (Kind, code) => new Kind(URL.createObjectURL(new Blob([code], {type: "text/javascript"})))</script>
<form method=post action=/tab target=_blank></form><form method=post action=/form id=order></form>
<button onclick="order.submit()">Continue</button>
<button onclick="fetch('https://other.test/aside', {method: 'POST'})">Aside</button>"""


@pytest.fixture
def changes():
    """The paths of the requests that could have changed something, and the messages that came on sockets."""
    return []


@pytest.fixture
async def server_settings(upstreams, changes):
    async def handle(request):
        if request.method != "GET":
            await request.read()
            changes.append(request.path[1:])
        elif "Upgrade" in request.headers:
            changes.append(request.path[1:])
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.send_str("hello")
            async for message in socket:
                changes.append(message.data)
            return socket
        response = web.Response(text=PAGE if request.method == "GET" else "Thank you", content_type="text/html")
        response.set_cookie("session", "ada")
        return response

    chromium_options()
    await upstreams.serve(handle, HOST, "other.test")
    return upstreams.settings


async def test_continue_sends_nothing_unasked(driver, changes):
    await driver.call("browser", "acquire")
    await driver.open("/")
    click = ("browser", "click", *driver.ref('button "Continue"'))
    denied, card = await asyncio.gather(driver.refused(*click), driver.decide(False))
    assert (denied.code, changes) == ("denied", [])
    assert card["title"] == "Let the browser change something on shop.test"
    assert (card["arguments"]["after"], card["arguments"]["sends"]) == ("Click “Continue”", f"POST https://{HOST}/form")
    assert "A kettle, $30" in card["arguments"]["page says"]

    aside = await driver.call("browser", "click", *driver.ref('button "Aside"'))
    notes = aside.get("notes") or await eventually(lambda: _notes(driver))
    assert notes[0].endswith("`tools browser allow --site`: other.test")
    assert (await driver.user.get(APPROVALS), changes) == ([], [])
    await driver.approved("browser", "allow", "--site", "other.test")
    await eventually(lambda: changes == ["aside"])

    await driver.approved(*click)
    assert "Thank you" in await driver.read()
    await driver.open("/")
    again = ("browser", "click", *driver.ref('button "Continue"'))
    await asyncio.gather(driver.call(*again), driver.decide(answer=FOR_THE_LEASE))
    await driver.open("/")
    await driver.call("browser", "click", *driver.ref('button "Continue"'))
    await eventually(lambda: changes == ["aside", "form", "form", "form"])

    await driver.call("browser", "release")
    await driver.call("browser", "acquire", "--mode", "read")
    await driver.open("/")
    clicking = asyncio.create_task(driver.refused("browser", "click", *driver.ref('button "Continue"')))
    await driver.approval()
    assert (await driver.call("browser", "release"))["unsent"] == [HOST]
    await clicking
    assert (await driver.user.get(APPROVALS), len(changes)) == ([], 4)


async def _notes(driver):
    return (await driver.call("browser", "read")).get("notes")


@pytest.mark.slow
async def test_every_way_of_sending_is_held(server, ada, bridge, changes):
    lease = await server.parts.browser.leases.acquire(ada.id, "default", "write")
    await lease.tabs.go(f"https://{HOST}/")
    page = await lease.tabs.current()

    async def held_until_allowed(script, name):
        async with lease.acting():
            await page.evaluate(f"void ({script})")
        await bridge.approval()
        assert name not in changes
        await bridge.decide()
        await eventually(lambda: name in changes)

    for name, script in WAYS.items():
        await held_until_allowed(script, name)
    await held_until_allowed("socket.send('a message')", "a message")


@pytest.mark.slow
async def test_a_click_waits_for_a_slow_user(server, driver, changes):
    await driver.call("browser", "acquire")
    await driver.open("/")
    (lease,) = server.parts.browser.leases.of(driver.user.id)
    lease.tabs.context.set_default_timeout(tabs.ELEMENT_MS / 4)
    clicking = asyncio.create_task(driver.call("browser", "click", *driver.ref('button "Continue"')))
    await driver.approval()
    with pytest.raises(Exception, match="Timeout"):  # By then Playwright has given up on the click too.
        await (await lease.tabs.current()).wait_for_event("download", timeout=tabs.ELEMENT_MS / 4)
    await driver.decide()
    assert (await clicking)["url"] == f"https://{HOST}/form"
    assert changes == ["form"]
