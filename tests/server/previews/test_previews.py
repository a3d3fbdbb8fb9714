import asyncio
import contextlib
import gzip
import hashlib
import random
import re
from urllib.parse import urlencode

import aiohttp
import pytest
from yarl import URL

from roost_server.http.listener import MAX_HEAD_BYTES
from roost_server.previews import origins
from roost_server.previews.cookies import TWIN
from roost_vm.tasks import within
from tests.support.clients.access import BOTH_WAYS, Tab
from tests.support.clients.api import next_message
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e


@pytest.fixture
async def port(box):
    return await box.start_site()


@pytest.fixture
async def tab(ada, port):
    return await Tab.open(ada, port)


async def test_a_port_that_starts_listening_is_announced_and_listed_without_waking(box, ada):
    async with ada.feed() as feed:
        port = await box.start_site("::1")
        event = await next_message(feed, "ports.changed", lambda event: event["opened"])
    listed = [{"port": port, "program": "guest_site"}]
    assert event == {"type": "ports.changed", "machine_id": box.machine.id, "ports": listed, "opened": [port]}
    await box.machine.sleep()
    assert (await ada.get("/api/v1/ports"))["ports"] == listed
    tab = await Tab.open(ada, port)
    with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
        await tab.socket()
    assert box.machine.state == "asleep"
    assert await tab.status() == 200
    await box.machine.sleep(cold=True)
    assert (await ada.get("/api/v1/ports"))["ports"] == []


@BOTH_WAYS
async def test_requests_and_sockets_reach_the_guest_without_the_previews_cookie(server, tab, port):
    assert str(tab.origin) != server.url
    assert "HttpOnly" in tab.set_cookie
    body = random.Random(1).randbytes(1_000_000)
    headers = {"Cookie": f"a=1; {tab.cookie}; b=2", "Origin": str(tab.origin)}
    seen = await tab.json("POST", "/echo/a%2Fb/../c?q=%20+", headers, data=body)
    assert (seen["target"], seen["sha256"]) == ("/echo/a%2Fb/../c?q=%20+", hashlib.sha256(body).hexdigest())
    assert (seen["headers"]["Cookie"], seen["headers"]["Host"]) == ("a=1; b=2", f"localhost:{port}")
    async with tab.socket({"Origin": str(tab.origin)}) as socket:
        assert (socket.protocol, await socket.receive_str()) == ("echo", "no cookie")
        await socket.send_str("é")
        await socket.send_bytes(body)
        assert (await socket.receive_str(), await socket.receive_bytes()) == ("é", body)
        await socket.send_str("close")
        assert (await socket.receive())[1:] == (4321, "as asked")
    assert await tab.status("/api/v1/me") == 404


@BOTH_WAYS
async def test_only_the_owner_gets_in_and_never_from_another_users_preview(server, box, ada, tab, port):
    other = await Tab.open(ada, port + 1)
    bob = await server.user("bob")
    bobs = await Tab.open(bob, port)
    assert len({tab.origin, other.origin, bobs.origin}) == 3
    assert (await Tab.open(ada, port)).origin == tab.origin
    assert await tab.status(URL(tab.entrance).path) == 401
    unused = await bob.post("/api/v1/previews", {"port": port})
    assert await tab.status(URL(unused["url"]).path) == 401
    for cookie in ("", other.cookie, bobs.cookie, tab.cookie[:-8], f"roost_preview_1={ada.token}"):
        assert await tab.status(Cookie=cookie) == 401
    assert await bobs.status() == 502  # The same port, in his own machine.
    assert await tab.status(Origin=str(bobs.origin)) == await tab.status(**{"Sec-Fetch-Site": "same-site"}) == 403
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await tab.socket({"Origin": str(bobs.origin)})
    assert (await ada.refused("GET", "/api/v1/me", headers={"Origin": str(tab.origin)})).status == 403
    assert (await bob.refused("POST", f"/api/v1/previews?machine={box.machine.id}", {"port": port})).status == 404


@BOTH_WAYS
async def test_a_request_may_be_as_large_as_a_browser_sends(ada, tab):
    cookies = "; ".join(f"c{number:03}={'x' * 4090}" for number in range(100))
    path = f"/echo?{'q' * 100_000}"
    seen = await tab.json("GET", path, {"Cookie": f"{cookies}; {tab.cookie}"})
    assert (seen["target"], seen["headers"]["Cookie"]) == (path, cookies)
    assert await ada.get("/api/v1/me", headers={"Cookie": cookies}) == await ada.get("/api/v1/me")


@pytest.mark.parametrize("part", ["head", "trailers"])
async def test_headers_without_end_are_cut_off(server, ada, part):
    start = "POST /api/v1/pair HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    if part == "trailers":
        start += "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"
    lines = "".join(f"X-{number}: {'x' * (MAX_HEAD_BYTES // 4)}\r\n" for number in range(8))
    for port in (URL(server.url).port, (await Tab.open(ada, 3000)).origin.port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write((start + lines).encode())
            assert (await within(reader.read(), 60))[9:12] in (b"", b"400", b"401")


async def test_on_ports_a_server_gets_only_its_own_cookies(ada, box, tab):
    other, browser = await Tab.open(ada, await box.start_site()), {}

    async def visit(preview, *cookies):
        """The cookies that the server got, after it set these."""
        for path in (f"/headers?{urlencode([('Set-Cookie', each) for each in cookies])}", "/echo"):
            sent = {"Cookie": "; ".join([preview.cookie, *browser.values()])}
            async with preview.request("GET", path, sent) as response:
                pairs = [each.partition(";")[0] for each in response.headers.getall("Set-Cookie", ())]
                browser.update({pair.partition("=")[0]: pair for pair in pairs})
                await response.read()
        return (await response.json())["headers"].get("Cookie")

    assert await visit(tab, "id=1; HttpOnly", 'csrf={"a": 1}') == 'id=1; csrf={"a": 1}'
    assert await visit(other) is None
    assert await visit(other, "id=2; HttpOnly", "csrf=2") == "id=2; csrf=2"
    assert await visit(tab) == 'id=1; csrf={"a": 1}'
    assert browser["csrf"] == 'csrf={"a": 1}'


async def test_bodies_stream_and_keep_their_encoding(tab, port):
    async def chunks():
        yield b"one"
        yield b"two"

    packed = {"headers": {"Content-Encoding": "gzip"}, "data": gzip.compress(b"onetwo")}
    for options in ({"data": chunks()}, {"data": b"onetwo", "expect100": True}, packed):
        assert (await tab.json("PUT", "/echo", **options))["sha256"] == hashlib.sha256(b"onetwo").hexdigest()
    async with tab.request("GET", "/packed") as response:
        assert (response.headers["Content-Encoding"], await response.text()) == ("gzip", "squeeze " * 1000)
    async with tab.request("HEAD", "/") as response:
        assert (response.status, response.content_length > 0) == (200, True)
    query = f"Location=http://localhost:{port}/x&Set-Cookie=roost_preview_1=x&Set-Cookie=a=1&Set-Cookie=b=2"
    async with tab.request("GET", f"/headers?{query}") as response:
        cookies = [each for each in response.headers.getall("Set-Cookie") if not each.startswith(TWIN)]
        assert (response.headers["Location"], cookies) == (f"{tab.origin}/x", ["a=1", "b=2"])
    async with tab.request("GET", "/stream") as response:
        assert await response.content.readline() == b"first\n"
        assert await tab.json("GET", "/streams") == 1

    async def given_up():
        return await tab.json("GET", "/streams") == 0

    await eventually(given_up)


async def test_a_guest_that_misbehaves_gets_a_clear_end(ada, tab, port):
    async with tab.request("GET", "/garbage") as response:
        assert (response.status, "did not answer in plain HTTP" in await response.text()) == (502, True)
    async with (await Tab.open(ada, port + 1)).request("GET", "/") as response:
        assert (response.status, "Nothing in the machine listens" in await response.text()) == (502, True)
    with pytest.raises(aiohttp.ClientPayloadError):
        await tab.json("GET", "/stream?cut")


async def test_a_cookie_outlives_a_restart_but_not_its_device(server, ada, tab):
    await server.restart()
    assert await tab.status() == 200
    async with tab.socket() as socket:
        await socket.receive_str()
        [device] = await server.parts.accounts.devices(ada.id)
        await server.parts.accounts.revoke(ada.id, device.id)
        assert (await socket.receive()).type in (aiohttp.WSMsgType.CLOSED, aiohttp.WSMsgType.ERROR)
    assert await tab.status() == 401


async def test_a_host_port_is_never_given_to_another_user(start_server):
    only = free_port()
    server = await start_server(preview_ports=f"{only}-{only}")
    ada, bob = await server.user("ada"), await server.user("bob")
    first, second = await Tab.open(ada, 3000), await Tab.open(ada, 4000)
    assert first.origin.port == second.origin.port == only
    assert await first.status() == 401
    await server.parts.remove_user(ada.id)
    await server.restart()
    error = await bob.refused("POST", "/api/v1/previews", {"port": 3000})
    assert (error.status, "preview_ports" in error.message) == (429, True)


async def test_one_user_cannot_take_every_port(ada):
    tabs = [await Tab.open(ada, 3000 + number) for number in range(origins.MAX_PORTS_PER_USER + 1)]
    assert tabs[-1].origin == tabs[0].origin
    assert len({tab.origin for tab in tabs}) == origins.MAX_PORTS_PER_USER


async def test_a_link_lands_on_its_own_origin_only(ada):
    assert (await Tab.open(ada, 3000, '/docs?a="1"&b')).lands_at == '/docs?a="1"&b'
    assert (await ada.refused("POST", "/api/v1/previews", {"port": 3000, "path": "//other.test"})).status == 400


async def test_behind_an_https_proxy_a_domain_is_asked_for_and_gets_a_secure_cookie(start_server):
    server = await start_server(public_url="https://roost.example.com", preview_ports=None)
    ada = await server.user("ada")
    assert "preview_domain" in (await ada.refused("POST", "/api/v1/previews", {"port": 3000})).message
    await server.restart(preview_domain="preview.example.com")
    link = URL((await ada.post("/api/v1/previews", {"port": 3000}))["url"])
    assert re.fullmatch(r"https://3000-[0-9a-f]{24}\.preview\.example\.com", str(link.origin()))
    async with server.anonymous.raw("GET", link.path, {"Host": link.host}) as response:
        assert re.fullmatch("__Host-roost_preview.*; Secure", response.headers["Set-Cookie"])
