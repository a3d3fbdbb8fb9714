"""Host and Origin checks, forwarded addresses, and what bad requests get."""

import asyncio
import contextlib

import aiohttp
import pytest

from roost_server.http.router import MAX_NAMELESS_SOCKETS
from roost_server.http.settings import GatewaySettings
from roost_server.http.site import Site
from tests.support.clients.api import Api, next_message


@pytest.mark.parametrize(
    ("settings", "host", "owned"),
    [
        ({}, "127.0.0.1:7700", True),
        ({}, "LOCALHOST:8000", True),
        ({}, "[::1]:7700", True),
        ({}, "rebound.test:7700", False),
        ({}, "localhost.rebound.test", False),
        ({}, "rebound.test@localhost", False),
        ({}, "", False),
        ({}, "192.0.2.7:7700", False),
        ({"listen": "0.0.0.0:7700"}, "192.0.2.7:7700", True),
        ({"listen": "0.0.0.0:7700"}, "rebound.test:7700", False),
        ({"public_url": "https://Roost.test/"}, "roost.test", True),
        ({"public_url": "https://roost.test"}, "3000.roost.test", False),
        ({"allowed_hosts": ["Box.lan"]}, "box.lan:7700", True),
    ],
)
def test_only_configured_names_are_the_gateways_own(settings, host, owned):
    assert Site(GatewaySettings(**settings)).owns(host) is owned


@pytest.mark.parametrize(
    ("origin", "host", "accepted"),
    [
        ("http://localhost:7700", "localhost:7700", True),
        ("https://roost.test", "127.0.0.1:7700", True),
        ("https://roost.test:8443", "roost.test", False),
        ("http://roost.test", "roost.test", False),
        ("http://localhost:7701", "localhost:7700", False),
        ("https://other.test", "roost.test", False),
        ("null", "roost.test", False),
    ],
)
def test_only_the_apps_own_origin_may_call(origin, host, accepted):
    assert Site(GatewaySettings(public_url="https://roost.test")).accepts_origin(origin, host) is accepted


def test_forwarded_addresses_count_only_from_configured_proxies():
    site = Site(GatewaySettings(trusted_proxies=["10.0.0.0/8"]))
    assert site.client_address("192.0.2.1", ["198.51.100.1"]) == "192.0.2.1"
    assert site.client_address("10.0.0.1", ["203.0.113.9, 198.51.100.1", "10.0.0.2"]) == "198.51.100.1"
    assert site.client_address("10.0.0.1", ["not an address"]) == "10.0.0.1"


async def test_a_foreign_host_or_origin_is_refused_with_a_good_token(server, ada):
    assert "public_url" in (await ada.refused("GET", "/api/v1/me", headers={"Host": "rebound.test"})).message
    assert (await ada.refused("GET", "/api/v1/me", headers={"Origin": "http://127.0.0.1:1"})).status == 403
    with pytest.raises(aiohttp.WSServerHandshakeError):
        async with ada.socket("/api/v1/feed", origin="https://other.test"):
            pass
    assert await ada.get("/api/v1/me", headers={"Origin": server.url})


async def test_a_token_counts_in_neither_a_cookie_nor_a_query(server, ada):
    cookie = {"Cookie": f"token={ada.token}"}
    assert (await server.anonymous.refused("GET", f"/api/v1/me?token={ada.token}", headers=cookie)).status == 401


async def test_bad_tokens_are_limited_without_locking_out_good_ones(server, ada):
    stranger = Api(server.session, server.url, "wrong")
    assert [(await stranger.refused("GET", "/api/v1/me")).status for _ in range(11)] == [401] * 10 + [429]
    assert await ada.get("/api/v1/me")


async def test_bad_bodies_name_their_fault(ada):
    async def refusal(data):
        return (await ada.refused("PATCH", "/api/v1/me", data=data)).message

    assert "not JSON" in await refusal(b"{")
    assert "not JSON" in await refusal(b'{"time_zone": "\xff"}')
    assert "`time_zone`" in await refusal(b'{"time_zone": 3}')
    assert "timezone" in await refusal(b'{"timezone": "UTC"}')
    assert "1024 KiB" in await refusal(b" " * 1_048_577)
    assert await ada.patch("/api/v1/me", data=b'\xef\xbb\xbf{"time_zone": "UTC"}\r\n')


async def test_a_socket_must_open_with_its_token(server):
    async with server.anonymous.socket("/api/v1/feed") as socket:
        await socket.send_json({"type": "ping"})
        assert "first message" in (await next_message(socket, "error"))["message"]


async def test_a_socket_message_may_hold_one_mebibyte_and_no_more(ada):
    async with ada.feed() as socket:
        await socket.send_str('{"type": "ping"}'.ljust(1024 * 1024))
        await next_message(socket, "pong")
        await socket.send_str('{"type": "ping"}'.ljust(1024 * 1024 + 1))
        assert (await socket.receive()).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


async def test_only_so_many_sockets_from_one_address_may_wait_without_a_token(server, ada, monkeypatch):
    monkeypatch.setattr("roost_server.http.router.AUTH_SECONDS", 300)
    async with contextlib.AsyncExitStack() as held:
        for _ in range(MAX_NAMELESS_SOCKETS):
            last = await held.enter_async_context(server.anonymous.socket("/api/v1/feed"))
        refusal = await server.anonymous.refused("GET", "/api/v1/shared-terminal")
        assert (refusal.status, str(MAX_NAMELESS_SOCKETS) in refusal.message) == (429, True)
        await last.send_json({"type": "auth", "token": ada.token})
        await next_message(last, "ready")
        await held.enter_async_context(ada.feed())


async def test_port_0_takes_any_free_port(start_server):
    ada = await (await start_server(listen="127.0.0.1:0")).user()
    assert await ada.get("/api/v1/me", headers={"Origin": ada.url})


async def test_unknown_paths_are_404(server):
    for path in ("/assets/gone-1234.js", "/api/v1/nothing", "/assets/..%2f..%2frouter.py"):
        assert (await server.anonymous.refused("GET", path)).status == 404


async def test_a_body_that_stops_is_given_up(ada, monkeypatch):
    monkeypatch.setattr("roost_server.http.routing.BODY_SILENCE_SECONDS", 0.05)

    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    assert "stopped for" in (await ada.refused("PATCH", "/api/v1/me", data=stalling())).message
