"""Share links: who gets in, what they reach, how much they may use, and how a link ends."""

import asyncio
import gzip
import hashlib
import json
import time

import aiohttp
import pytest
from yarl import URL

from roost_server.previews import budget, carrier, origins
from roost_server.previews.budget import Budget, SpentError
from roost_server.previews.reach import warning_for
from tests.support.clients.access import BOTH_WAYS, Tab
from tests.support.clients.api import Api
from tests.support.common.waiting import eventually

SHARES = "/api/v1/preview-shares"
PAGE = {"Accept": "text/html,*/*"}


class Stranger(Tab):
    """Has a public link, and no cookie."""

    def __init__(self, user, link):
        super().__init__(user, {"origin": URL(link["url"]).origin(), "url": link["url"]})
        self.id, self.folder, self.expires_at = link["id"], URL(link["url"]).path, link["expires_at"]

    @classmethod
    async def invited(cls, user, port, **wish):
        return cls(user, await user.post(SHARES, {"port": port, "public": True, **wish}))

    def _aim(self, path, headers):
        return super()._aim(self.folder + path, headers)

    async def browse(self, path=""):
        return await Tab(self, {"origin": self.origin, "url": self.entrance + path}).enter(PAGE)


async def visit(user, link):
    answer = await user.post("/api/v1/preview-visits", {"token": link["url"].rpartition("/")[2]})
    return await Tab(user, {"origin": URL(answer["url"]).origin(), "url": answer["url"]}).enter()


async def is_cut(socket):
    return (await socket.receive()).type in (aiohttp.WSMsgType.CLOSED, aiohttp.WSMsgType.ERROR)


@pytest.mark.e2e
@BOTH_WAYS
async def test_a_public_link_carries_a_webhook_wakes_the_machine_and_reaches_one_port(server, box, ada):
    port = await box.start_site()
    link, elsewhere = await Stranger.invited(ada, port), await Stranger.invited(ada, port + 1)
    await box.machine.sleep()
    signed = {"X-Hub-Signature-256": "sha256=ab", "Authorization": "Bearer theirs", "Content-Type": "text/odd"}
    seen = await link.json("POST", "/echo/hook?a=%20", signed, data=b"\xff\r\n{ }")
    assert (seen["target"], seen["sha256"]) == ("/echo/hook?a=%20", hashlib.sha256(b"\xff\r\n{ }").hexdigest())
    assert signed.items() <= seen["headers"].items()
    packed = gzip.compress(b"signed as it is sent")
    seen = await link.json("POST", "/echo", {"Content-Encoding": "gzip", "Referer": link.entrance + "/a"}, data=packed)
    assert (seen["headers"]["Content-Encoding"], seen["headers"]["Content-Length"]) == ("gzip", str(len(packed)))
    assert link.id not in json.dumps(seen)
    assert await link.status("") == 200
    from_java = {"Accept": "text/html, image/gif, image/jpeg, */*; q=0.2"}
    assert (await link.json("GET", "/echo?challenge=1", from_java))["target"] == "/echo?challenge=1"
    async with link.request("GET", "/headers?Location=/next") as response:
        assert response.headers["Location"] == f"{link.folder}/next"

    assert (await link.browse("/docs")).lands_at == "/docs"
    tab = await link.browse(f"/.roost/port/{port + 1}/")
    assert (tab.lands_at, await tab.status()) == ("/", 200)
    assert await tab.status(f"/.roost/port/{port + 1}/") == await tab.status(Origin=str(elsewhere.origin)) == 403
    await server.restart()
    other = Tab(ada, {"origin": elsewhere.origin, "url": ""})
    assert (await other.status(Cookie=tab.cookie), await other.status(link.folder)) == (401, 404)
    assert (await tab.status(Cookie=""), await tab.status(link.folder[:-1]), await link.status()) == (401, 404, 200)


@pytest.mark.e2e
async def test_a_link_for_signed_in_users_needs_one_and_ends_with_their_suspension(server, box, ada):
    link = await ada.post(SHARES, {"port": await box.start_site()})
    token = link["url"].removeprefix(f"{server.url}/#/previews/shared/")
    assert (await server.anonymous.refused("POST", "/api/v1/preview-visits", {"token": token})).status == 401
    bob = await server.user("bob")
    tab = await visit(bob, link)
    assert (await tab.status(), await tab.status("/.roost/port/22/")) == (200, 403)
    assert await tab.status(f"/.roost/share/{token}/", Cookie="") == 404
    assert await bob.get(SHARES) == []
    async with tab.socket() as socket:
        await socket.receive_str()
        await server.parts.suspend_user(bob.id)
        assert await is_cut(socket)
    assert await tab.status() == 401


@pytest.mark.e2e
async def test_each_end_of_a_link_cuts_its_connections_and_not_the_owners(server, box, ada):
    port = await box.start_site()
    code = (await ada.post("/api/v1/pairing-codes"))["code"]
    paired = await server.anonymous.post("/api/v1/pair", {"code": code})
    laptop = Api(server.session, server.url, paired["token"])
    device = f"/api/v1/devices/{paired['device']['id']}"

    async def ends(link, ending):
        tab = await link.browse()
        async with link.socket() as socket, tab.request("GET", "/stream") as download:
            await socket.receive_str()
            await ending()
            assert await is_cut(socket)
            with pytest.raises(aiohttp.ClientPayloadError):
                await download.read()
        assert (await link.status(), await tab.status()) == (404, 404)
        assert await server.parts.previews.shares.of_user(ada.id) == []

    async with (await Tab.open(ada, port)).socket() as own:
        await own.receive_str()
        link = await Stranger.invited(ada, port)
        await ends(link, lambda: ada.delete(f"{SHARES}/{link.id}"))
        laptops = await Stranger.invited(laptop, port)
        assert await ada.get(f"{device}/grants") == [f"A public link to port {port}"]
        await ends(laptops, lambda: ada.delete(device))
        brief = await Stranger.invited(ada, port, expires_in_seconds=5)
        await ends(brief, lambda: eventually(lambda: time.time() > brief.expires_at))  # The cut can be 1 ms early.
        await own.send_str("still here")
        assert await own.receive_str() == "still here"
    await ends(await Stranger.invited(ada, port), lambda: server.parts.suspend_user(ada.id))
    admin = await server.user("root", admin=True)
    audit = json.dumps(await admin.get("/api/v1/admin/audit"))
    assert all(each in audit for each in ("preview.share", "preview.unshare", f"port {port} of", link.id))
    assert link.folder.rpartition("/")[2] not in audit


@pytest.mark.e2e
async def test_a_reset_ends_the_machines_links(ada):
    link = await Stranger.invited(ada, 3000)
    await ada.post("/api/v1/machine/reset", {})
    assert (await ada.get(SHARES), await link.status()) == ([], 404)


@pytest.mark.e2e
@pytest.mark.slow
async def test_removing_a_user_ends_their_links(server, ada):
    link = await Stranger.invited(ada, 3000)
    await server.parts.remove_user(ada.id)
    assert await server.parts.previews.shares.of_user(ada.id) == []
    with pytest.raises(aiohttp.ClientConnectorError):
        await link.status()


@pytest.mark.e2e
async def test_the_api_refuses_bad_wishes_and_makes_no_link(ada):
    for wish in ({}, {"port": 0}, {"port": 65536}, {"port": 80, "expires_in_seconds": 0}, {"port": 80, "publik": True}):
        assert (await ada.refused("POST", SHARES, wish)).status == 400
    packed = await ada.refused("POST", SHARES, {"port": 80}, headers={"Content-Encoding": "gzip"})
    assert "no compressed body" in packed.message
    assert await ada.get(SHARES) == []


@pytest.mark.e2e
async def test_strangers_meet_each_limit_while_the_owner_goes_on(server, box, ada, monkeypatch):
    port = await box.start_site()
    own = await Tab.open(ada, port)

    async def refused(link, limit):
        async with link.request("GET", "/") as response:
            assert (response.status, limit in await response.text()) == (429, True)
        assert await own.status() == 200

    async def limited(**limits):
        with monkeypatch.context() as patch:
            for name, value in limits.items():
                patch.setattr(budget, name, value)
            link = await Stranger.invited(ada, port)
            assert await link.status() == 200
        return link

    await refused(await limited(REQUESTS_AT_ONCE=2, REQUESTS_PER_SECOND=0.001), "requests a second")

    link = await limited(BYTES_PER_DAY=10_000)
    async with link.socket() as socket:
        await socket.receive_str()
        await socket.send_bytes(bytes(20_000))
        assert await is_cut(socket)
    await refused(link, "GiB a day")

    link = await limited(WAKES_PER_HOUR=1)
    await box.machine.sleep()
    assert await asyncio.gather(*(link.status() for _ in range(5))) == [200] * 5
    await box.machine.sleep()
    await refused(link, "wakes of the machine")
    assert await link.status() == 200

    monkeypatch.setattr(carrier, "MAX_CONNECTIONS_PER_LINK", 1)
    await server.restart()
    async with link.request("GET", "/stream"):
        await refused(link, "open connections on one link")


@pytest.mark.e2e
@pytest.mark.parametrize("server_settings", [{"preview_ports": "any", "trusted_proxies": ["127.0.0.1"]}])
async def test_one_stranger_cannot_use_up_a_link_but_several_can(server, box, ada, monkeypatch):
    monkeypatch.setattr(budget, "REQUESTS_AT_ONCE", 4)
    monkeypatch.setattr(budget, "REQUESTS_PER_SECOND", 0.001)
    link = await Stranger.invited(ada, await box.start_site())

    async def status(address):
        async with link.request("GET", "/", {"X-Forwarded-For": address}) as response:
            return response.status

    assert [await status(f"2001:db8::{number}") for number in range(1, 6)] == [200, 200, 429, 429, 429]
    assert [await status(f"192.0.2.{number}") for number in range(1, 4)] == [200, 200, 429]


@pytest.mark.e2e
async def test_an_operator_can_forbid_public_links_and_shut_those_that_exist(server, box, ada):
    port = await box.start_site()
    link = await Stranger.invited(ada, port)
    browser = await link.browse()
    assert (await ada.get("/api/v1/ports"))["public_links"]
    await server.restart(preview_public_links=False)
    assert not (await ada.get("/api/v1/ports"))["public_links"]
    assert (await link.status(), await browser.status()) == (403, 403)
    assert "preview_public_links" in (await ada.refused("POST", SHARES, {"port": port, "public": True})).message
    assert "preview_public_links" in (await ada.get(SHARES))[0]["warning"]
    assert await (await visit(await server.user("bob"), await ada.post(SHARES, {"port": port}))).status() == 200


def test_a_budget_paces_bytes_and_fills_again():
    now = 0
    spending = Budget(lambda: now)
    assert spending.transfer("a", budget.BYTES_AT_ONCE // 2) == 0
    assert spending.transfer("a", budget.BYTES_PER_SECOND) == 2
    assert spending.transfer("b", budget.BYTES_AT_ONCE // 2) == 1
    for _ in range(budget.WAKES_PER_HOUR):
        spending.wake()
    with pytest.raises(SpentError) as spent:
        spending.wake()
    now += spent.value.retry_seconds
    spending.wake()
    assert spending.transfer("a", 1) == 0


@pytest.mark.e2e
async def test_a_shared_host_port_is_not_given_to_another_preview(ada, monkeypatch):
    monkeypatch.setattr(origins, "MAX_PORTS_PER_USER", 2)
    link = await Stranger.invited(ada, 3000)
    first, second = await Tab.open(ada, 3001), await Tab.open(ada, 3002)
    assert link.origin != first.origin == second.origin
    await Stranger.invited(ada, 3002)
    assert "Revoke one" in (await ada.refused("POST", "/api/v1/previews", {"port": 3003})).message


@pytest.mark.parametrize(
    ("origin", "words"),
    [
        ("http://127.0.0.1:7800", "own computer"),
        ("http://80-a.preview.localhost:7700", "own computer"),
        ("http://192.168.1.4:7800", "own network"),
        ("http://[fd00::1]:7800", "own network"),
        ("https://nas.local:7800", "own network"),
        ("https://box.tail1.ts.net:7800", "tailnet"),
        ("http://roost.example.com:7800", "no HTTPS"),
    ],
)
def test_an_address_that_others_cannot_use_is_named(origin, words):
    assert words in warning_for(origin, public=True)
    assert warning_for("https://roost.example.com:7800", public=True) is None


@pytest.mark.e2e
@pytest.mark.slow
async def test_the_commands_print_only_links_and_refuse_bad_input(server, box, ada):
    async def roost(*arguments):
        return await server.cli("preview", *arguments, user=ada)

    port, machine = await box.start_site(), ("--machine", box.machine.record.row.name)
    (own,) = (await roost(*machine, port)).stdout.splitlines()
    assert await (await Tab(ada, {"origin": URL(own).origin(), "url": own}).enter()).status() == 200
    shared = await roost("share", port, "--public", "--for", "2h", *machine)
    (url,) = shared.stdout.splitlines()
    assert "Only the server's own computer can reach 127.0.0.1" in shared.stderr
    async with server.session.post(url + "/echo", data=b"x", allow_redirects=False) as response:
        assert response.status == 200
    (listed,) = json.loads((await roost("list", "--json", *machine)).stdout)
    assert (listed["url"], round((listed["expires_at"] - time.time()) / 3600)) == (url, 2)
    for arguments, words in (
        ((70000,), "1 to 65535"),
        (("share", "http"), "1 to 65535"),
        (("share", port, "--for", "soon"), "like 15m"),
        (("share", port, "--for", "91d"), "up to 90d"),
        (("share", port, "--machine", "none"), "no such machine"),
        (("revoke", "../me"), "no such link"),
    ):
        result = await roost(*arguments)
        assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True), result.stderr
    assert (await roost("revoke", listed["id"], *machine)).returncode == 0
    assert "No share links" in (await roost("list")).stdout
