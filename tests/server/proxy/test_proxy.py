"""Connections from a real machine: tunnelled, inspected, asked about or refused, and logged."""

import asyncio
import contextlib
import hashlib
import json
import random
import ssl

import aiohttp
import pytest
from aiohttp import web

from roost_server.egress import log as egress_log
from roost_server.proxy import proxy
from roost_vm.errors import ForbiddenError
from tests.support.common.waiting import eventually

BLOB = random.Random(1).randbytes(3_000_000)


async def site(request):
    if request.path == "/socket":
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data.upper())
        return socket
    if request.path == "/moved":
        raise web.HTTPFound(request.query["to"])
    if request.method == "POST":
        return web.Response(text=hashlib.sha256(await request.read()).hexdigest())
    return web.Response(body=BLOB if request.path == "/blob" else b"hello")


@pytest.fixture
async def server_settings(upstreams):
    await upstreams.serve(site, "example.com", "a.example.com", "b.example.com")
    await upstreams.serve(site, "impostor.test", tls=upstreams.tls("elsewhere.test"))
    return upstreams.settings


async def test_a_host_is_tunnelled_with_its_own_certificate_and_logged_without_its_path(inside, ada):
    assert "issuer: CN=Test upstreams" in await inside.sh("curl -sv 'https://example.com/private?key=1' 2>&1")

    async def counted():
        """The counts are stored when the tunnel closes, which may be after curl has ended."""
        [entry] = await ada.get("/api/v1/egress/log")
        return entry["sent_bytes"] > 0 < entry["received_bytes"] and entry

    entry = await eventually(counted)
    assert (entry["host"], entry["outcome"], entry["path"]) == ("example.com", "tunnelled", "")


@pytest.mark.e2e
@pytest.mark.parametrize(("inspect", "version"), [(False, "--http1.1"), (True, "--http1.1"), (True, "--http2")])
async def test_large_bodies_pass_whole_both_ways(server, inside, ada, inspect, version):
    await server.restart(egress_inspect_all=inspect)
    digest = hashlib.sha256(BLOB).hexdigest()
    output = await inside.sh(f"""
        curl -sS {version} -o blob 'https://example.com/blob?key=1'; sha256sum < blob
        curl -sS {version} --data-binary @blob https://example.com/; echo
        curl -sS {version} -X POST -T - https://example.com/ < blob; echo
        curl -sS {version} -I https://example.com/blob https://example.com/blob | grep -ci 'length: 3000000'""")
    assert output.split() == [digest, "-", digest, digest, "2"]
    log = await ada.get("/api/v1/egress/log")
    assert {entry["outcome"] for entry in log} == {"inspected" if inspect else "tunnelled"}
    assert "blob" not in json.dumps(log)


@pytest.mark.e2e
async def test_every_way_of_getting_it_wrong_is_explained(server, inside, ada):
    await ada.put("/api/v1/egress/policy", {"deny": ["*.example.com"]})
    for url, status, words in [
        ("http://example.com/", 403, "only the upstreams that its operator named"),
        ("http://example.com:443/", 400, "carries only TLS"),
        ("https://192.0.2.1/", 403, "no server name"),
        ("https://a.example.com/", 403, "roost refused a.example.com: your egress policy denies it"),
        ("https://unnamed.test/", 403, "only the upstreams that its operator named"),
    ]:
        got, body = await inside.curl(url)
        assert (got, words in body) == (status, True), body
    assert "remote: roost refused a.example.com" in (await inside.run("git clone https://a.example.com/x")).err
    assert {entry["outcome"] for entry in await ada.get("/api/v1/egress/log")} == {"refused"}
    assert await (await server.user("bob")).get("/api/v1/egress/log") == []


@pytest.mark.e2e
async def test_an_inspected_upstream_must_prove_its_name(inside, ada):
    await ada.put("/api/v1/secrets/example", {"value": "real", "hosts": ["impostor.test"]})
    status, body = await inside.curl("https://impostor.test/")
    assert (status, "could not verify the certificate of impostor.test" in body) == (503, True)


@pytest.mark.e2e
async def test_a_user_can_narrow_the_servers_policy_and_only_an_admin_can_widen_it(server, inside, ada):
    async def reachable():
        hosts = ("example.com", "a.example.com", "b.example.com")
        return [host for host in hosts if (await inside.curl(f"https://{host}/"))[0] == 200]

    await server.restart(egress_policy="allowlist", egress_allow="*.example.com")
    await server.cli("egress", "allow", "example.com", user=ada)
    denied = await server.cli("egress", "deny", "B.example.com", user=ada)
    assert denied.stdout.split("yours: ")[1] == "open\n  allow example.com\n  deny  b.example.com\n"
    assert await reachable() == ["a.example.com"]
    await server.cli("egress", "policy", "open", "--user", "ada", user=await server.user("root", admin=True))
    assert await reachable() == ["example.com", "a.example.com"]
    assert "refused    b.example.com" in (await server.cli("egress", "log", user=ada)).stdout
    error = await ada.refused("PUT", "/api/v1/egress/policy", {"allow": ["https://example.com/"]})
    assert "not a host name" in error.message


@pytest.mark.e2e
async def test_a_new_host_becomes_one_approval_and_the_answer_holds(server, inside, ada):
    async def decide(host, verdict):
        [approval] = await eventually(lambda: ada.get("/api/v1/approvals"))
        assert host in json.dumps(approval)
        await ada.post(f"/api/v1/approvals/{approval['id']}", {"allow": verdict == "allow"})

    await ada.put("/api/v1/egress/policy", {"mode": "ask"})
    both = asyncio.gather(inside.curl("https://a.example.com/"), inside.curl("https://a.example.com/"))
    await decide("a.example.com", "allow")
    assert await both == [(200, "hello")] * 2

    declined = asyncio.create_task(inside.curl("https://b.example.com/"))
    await decide("b.example.com", "deny")
    assert "you declined" in (await declined)[1]
    assert "you declined" in (await inside.curl("https://b.example.com/"))[1]

    await server.restart(egress_ask_seconds=0)
    assert await inside.curl("https://a.example.com/") == (200, "hello")
    assert "waiting for your approval" in (await inside.curl("https://example.com/"))[1]
    await eventually(lambda: ada.get("/api/v1/approvals"))
    await server.restart()
    await decide("example.com", "allow")

    async def allowed():
        return (await inside.curl("https://example.com/"))[0] == 200

    await eventually(allowed)


@pytest.mark.e2e
async def test_denying_a_host_cuts_its_open_tunnel(door, ada):
    reader, writer = await door.connect("example.com")
    with contextlib.closing(writer):
        await ada.put("/api/v1/egress/policy", {"deny": ["example.com"]})
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            assert await reader.read() == b""
    assert "denies it" in (await ada.get("/api/v1/egress/log"))[0]["reason"]


@pytest.mark.e2e
async def test_a_websocket_passes_an_inspected_host(door, ada):
    await ada.put("/api/v1/secrets/example", {"value": "real", "hosts": ["example.com"]})
    options = {"ssl": door.tls(), "server_hostname": "example.com", "headers": {"Host": "example.com"}}
    async with aiohttp.ClientSession(f"https://127.0.0.1:{door.port}") as session:
        async with session.ws_connect("/socket", **options) as socket:
            await socket.send_str("hello")
            assert await socket.receive_str() == "HELLO"
        with pytest.raises(aiohttp.WSServerHandshakeError, match="200"):
            await session.ws_connect("/no-socket-here", **options)


@pytest.mark.e2e
async def test_one_connection_too_many_is_refused_by_name(door):
    with contextlib.ExitStack() as held:
        for _ in range(proxy.MAX_CONNECTIONS):
            held.callback((await door.connect("api.anthropic.com"))[1].close)
        answer = await door.send("example.com", b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 429 roost's limit of 192 connections")


async def test_the_hosts_own_session_obeys_the_policy_on_redirects_and_kept_connections(server, ada):
    egress = server.parts.egress.egress
    await ada.put("/api/v1/egress/policy", {"deny": ["b.example.com"]})
    async with egress.session(ada.id) as session, egress.session(None) as unjudged:
        assert await (await session.get("https://a.example.com/")).text() == "hello"
        with pytest.raises(ForbiddenError, match=r"b\.example\.com"):
            await session.get("https://a.example.com/moved?to=https://b.example.com/")
        await ada.put("/api/v1/egress/policy", {"mode": "allowlist"})
        with pytest.raises(ForbiddenError, match="allowlist"):
            await session.get("https://a.example.com/")
        with pytest.raises(ForbiddenError, match="allowlist"):
            await egress.dial(ada.id, "a.example.com", 443)
        assert await (await unjudged.get("https://b.example.com/")).text() == "hello"
        with pytest.raises(ForbiddenError):
            await unjudged.get(f"{server.url}/healthz")


async def test_the_log_keeps_the_newest_entries_for_a_time_and_pages(server, ada, monkeypatch):
    monkeypatch.setattr(egress_log, "MAX_ENTRIES", 20)
    log = egress_log.EgressLog(server.parts.db, server.parts.feed, keep_days=1)
    for number in range(30):
        with log.entry(ada.id, f"{number}.test", "host", "tunnelled") as entry:
            entry.at -= 2 * 86400 * (number < 15)
    first = await log.read(ada.id, None, 10)
    assert [entry.host for entry in first] == [f"{number}.test" for number in range(29, 19, -1)]
    assert len(await log.read(ada.id, first[-1].id, 10)) == 5
    assert len(await ada.get("/api/v1/egress/log")) == 20
    await log.prune()
    assert len(await ada.get("/api/v1/egress/log")) == 15
