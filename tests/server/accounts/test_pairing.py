"""Pairing, device tokens and their revocation."""

import asyncio

import jwt
import pytest

from roost_server.http.throttle import MAX_FAILURES, Throttle
from roost_vm.errors import LimitError
from tests.support.clients.api import Api, next_message


async def test_a_code_pairs_one_device_once(server, ada):
    code = await ada.post("/api/v1/pairing-codes")
    assert code["url"] == f"{server.url}/#pair={code['code']}"
    paired = await server.anonymous.post("/api/v1/pair", {"code": code["code"], "device_name": "Phone"})
    phone = Api(server.session, server.url, paired["token"])
    assert (await phone.get("/api/v1/me"))["name"] == "ada"
    assert [(d["name"], d["current"]) for d in await phone.get("/api/v1/devices")] == [("test", False), ("Phone", True)]
    assert (await server.anonymous.refused("POST", "/api/v1/pair", {"code": code["code"]})).status == 401


async def test_a_code_works_as_people_type_it(server, ada):
    for typed in (
        str.lower,
        lambda code: f" {code.replace('-', ' ')}\n",
        lambda code: code.replace("-", "–").replace("0", "O").replace("1", "l"),
        lambda code: f"{server.url}/#pair={code}",
    ):
        code = await server.parts.accounts.new_code(ada.id)
        assert (await server.anonymous.post("/api/v1/pair", {"code": typed(code)}))["user"]["name"] == "ada"


async def test_an_expired_code_is_refused(server, ada):
    code = await server.parts.accounts.new_code(ada.id, seconds=-1)
    assert "expired" in (await server.anonymous.refused("POST", "/api/v1/pair", {"code": code})).message


async def test_guesses_are_limited_even_when_made_at_once(server):
    guesses = [server.anonymous.refused("POST", "/api/v1/pair", {"code": f"guess{n}"}) for n in range(30)]
    refusals = await asyncio.gather(*guesses)
    assert sorted(refusal.status for refusal in refusals) == [401] * 10 + [429] * 20
    assert "10 failed logins a minute" in max(refusals, key=lambda refusal: refusal.status).message


def test_the_limit_lifts_after_a_minute_and_covers_a_whole_ipv6_network():
    now = 0
    throttle = Throttle(lambda: now)
    for host in range(MAX_FAILURES):
        throttle.attempt(f"2001:db8::{host + 1}")
    with pytest.raises(LimitError):
        throttle.attempt("2001:db8::ffff")
    throttle.attempt("2001:db8:0:1::1")
    now = 61
    throttle.attempt("2001:db8::1")


async def test_revoking_a_device_closes_its_sockets_and_voids_its_codes(server, ada):
    phone = await server.user("ada")
    code = await phone.post("/api/v1/pairing-codes")
    phone_id = next(device["id"] for device in await phone.get("/api/v1/devices") if device["current"])
    async with phone.feed() as socket, ada.feed() as other:
        await ada.delete(f"/api/v1/devices/{phone_id}")
        assert "revoked" in (await next_message(socket, "error"))["message"]
        await socket.receive()
        assert socket.close_code == 4401
        await other.send_json({"type": "ping"})
        await next_message(other, "pong")
    assert (await phone.refused("GET", "/api/v1/me")).status == 401
    assert (await server.anonymous.refused("POST", "/api/v1/pair", {"code": code["code"]})).status == 401


async def test_a_token_signed_otherwise_is_refused(server, ada):
    claims = jwt.decode(ada.token, options={"verify_signature": False})
    for forged in (jwt.encode(claims, "k" * 32, "HS256"), jwt.encode(claims, None, "none"), "nonsense"):
        assert (await Api(server.session, server.url, forged).refused("GET", "/api/v1/me")).status == 401


async def test_an_admin_invites_suspends_and_removes_a_user(server):
    owner = await server.user("owner", admin=True)
    user = await owner.post("/api/v1/admin/users", {"name": " Grace "})
    assert user["name"] == "grace"
    assert (await owner.refused("POST", "/api/v1/admin/users", {"name": "grace"})).status == 409
    assert "32 letters" in (await owner.refused("POST", "/api/v1/admin/users", {"name": "../x"})).message
    invitation = await owner.post(f"/api/v1/admin/users/{user['id']}/invitations")
    paired = await server.anonymous.post("/api/v1/pair", {"code": invitation["code"]})
    grace = Api(server.session, server.url, paired["token"])
    async with grace.feed() as socket:
        await owner.patch(f"/api/v1/admin/users/{user['id']}", {"suspended": True})
        await next_message(socket, "error")
    assert "suspended" in (await grace.refused("GET", "/api/v1/me")).message
    await owner.patch(f"/api/v1/admin/users/{user['id']}", {"suspended": False})
    assert (await grace.get("/api/v1/me"))["name"] == "grace"
    await owner.delete(f"/api/v1/admin/users/{user['id']}")
    assert (await grace.refused("GET", "/api/v1/me")).status == 401
    assert (await owner.refused("DELETE", f"/api/v1/admin/users/{owner.id}")).status == 409
    actions = [entry["action"] for entry in await owner.get("/api/v1/admin/audit")]
    assert actions[::-1] == ["user.add", "user.invite", "device.pair", "user.change", "user.change", "user.remove"]


async def test_a_time_zone_must_exist(ada):
    assert (await ada.patch("/api/v1/me", {"time_zone": "Asia/Kolkata"}))["time_zone"] == "Asia/Kolkata"
    for zone in ("Mars/Olympus", "../etc/passwd", "", "Europe"):
        assert "not a time zone" in (await ada.refused("PATCH", "/api/v1/me", {"time_zone": zone})).message


@pytest.mark.parametrize("change", [{"suspended": True}, {"admin": False}])
async def test_an_admin_who_is_suspended_or_demoted_cannot_use_their_invitations(server, change):
    owner, leaver = await server.user("owner", admin=True), await server.user("leaver", admin=True)
    theirs = await leaver.post(f"/api/v1/admin/users/{owner.id}/invitations")
    others = await owner.post("/api/v1/pairing-codes")
    await owner.patch(f"/api/v1/admin/users/{leaver.id}", change)
    assert (await server.anonymous.refused("POST", "/api/v1/pair", {"code": theirs["code"]})).status == 401
    assert (await server.anonymous.post("/api/v1/pair", {"code": others["code"]}))["user"]["name"] == "owner"
