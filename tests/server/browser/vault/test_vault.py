"""The vault through its routes and its namespace."""

from unittest.mock import ANY

import pytest

from roost_server.browser.vault import requests
from tests.support.stand_ins.shop import PASSWORD

ENTRIES = "/api/v1/vault/entries"
ASK = ("vault", "request", "--name", "shop", "--site")


async def test_values_go_in_and_only_names_come_out(server, ada):
    await ada.put(f"{ENTRIES}/shop", {"sites": ["HTTP://Shop.test/login?a=b"], "password": PASSWORD})
    await ada.put(f"{ENTRIES}/shop", {"sites": ["shop.test", "*.shop.test"], "username": "ada"})
    shown = {"name": "shop", "sites": ["shop.test", "*.shop.test"], "fields": ["username", "password"], "senders": []}
    assert await ada.get(ENTRIES) == [shown | {"username": "ada", "version": ANY}]
    assert await server.parts.tools.masks.apply(ada.id, f"is {PASSWORD}.") == "is [hidden]."
    bob = await server.user("bob")
    assert await bob.get(ENTRIES) == []
    assert (await bob.refused("DELETE", f"{ENTRIES}/shop")).status == 404

    for name, entry, problem in [
        ("shop", {"sites": []}, "at least one site"),
        ("shop", {"sites": ["*.com"]}, "not a site"),
        ("shop", {"sites": ["shop.test"], "totp": "123456!"}, "authenticator key"),
        ("My Shop", {"sites": ["shop.test"]}, "small letters"),
    ]:
        assert problem in (await ada.refused("PUT", f"{ENTRIES}/{name}", entry)).message
    assert (await server.parts.browser.vault.entry(ada.id, "shop")).password == PASSWORD


async def test_a_field_can_be_cleared(server, ada):
    await ada.put(f"{ENTRIES}/shop", {"sites": ["shop.test"], "username": "ada", "password": PASSWORD, "text": "1234"})
    cleared = await ada.put(f"{ENTRIES}/shop", {"sites": ["shop.test"], "clear": ["username", "text"]})
    assert (cleared["fields"], cleared["username"]) == (["password"], "")
    assert (await server.parts.browser.vault.entry(ada.id, "shop")).password == PASSWORD


async def test_a_write_from_another_version_changes_nothing(server, ada):
    path, login = f"{ENTRIES}/shop", {"sites": ["shop.test"], "password": "the first"}
    first = await ada.put(path, login | {"version": ""})
    assert "already an entry" in (await ada.refused("PUT", path, login | {"version": ""})).message
    await ada.put(path, login | {"password": "the second", "version": first["version"]})
    assert (await ada.refused("PUT", path, login | {"version": first["version"]})).status == 409
    assert (await server.parts.browser.vault.entry(ada.id, "shop")).password == "the second"


async def test_an_import_replaces_nothing_and_can_be_repeated(ada):
    await ada.put(f"{ENTRIES}/shop", {"sites": ["shop.test"], "password": "old"})
    export = b"name,url,username,password\nShop,https://shop.test/,ada,new\nNote,,,\n"
    problems = {"problems": [{"line": 3, "message": "Left out: it has no password."}], "more_problems": 0}
    assert await ada.post("/api/v1/vault/import", data=export) == {"added": 1, "already_there": 0, **problems}
    assert await ada.post("/api/v1/vault/import", data=export) == {"added": 0, "already_there": 1, **problems}
    assert [entry["name"] for entry in await ada.get(ENTRIES)] == ["shop", "shop-2"]


@pytest.mark.e2e
async def test_a_request_is_answered_once_and_only_by_its_user(server, ada, bridge, monkeypatch):
    assert "is delegated" in (await bridge.refused(*ASK, "shop.test", role="task")).message
    assert "in full" in (await bridge.refused(*ASK, "*.shop.test")).message
    await ada.put(f"{ENTRIES}/shop", {"sites": ["bank.test"], "password": "for the bank"})
    asked = await bridge.call(*ASK, "shop.test", "--field", "username")
    assert asked["link"] == f"{server.parts.site.url}/#/settings/vault/{asked['id']}"
    path = f"/api/v1/vault/requests/{asked['id']}"

    await server.restart()
    assert (await server.anonymous.refused("POST", path, {"username": "x"})).status == 401
    assert (await (await server.user("bob")).refused("POST", path, {"username": "x"})).status == 404
    assert "authenticator key" in (await ada.refused("POST", path, {"totp": "!"})).message
    seen = await ada.get(path)
    assert seen["drops_sites"] == ["bank.test"]
    await ada.put(f"{ENTRIES}/shop", {"sites": ["bank.test"], "password": "changed meanwhile"})
    assert (await ada.refused("POST", path, {"username": "ada", "version": seen["version"]})).status == 409
    await ada.post(path, {"username": "ada"})
    assert "used already" in (await ada.refused("POST", path, {"username": "again"})).message
    assert (await bridge.call("vault", "wait", "--id", asked["id"]))["state"] == "saved"
    moved_without_its_password = {"name": "shop", "sites": ["shop.test"], "fields": ["username"], "username": "ada"}
    assert await bridge.call("vault", "list", "--site", "www.shop.test") == [moved_without_its_password]

    monkeypatch.setattr(requests, "REQUEST_SECONDS", 0)
    late = await bridge.call(*ASK, "shop.test")
    assert "expired" in (await ada.refused("POST", f"/api/v1/vault/requests/{late['id']}", {"password": "x"})).message
    await bridge.approved("vault", "remove", "--name", "shop")
    assert await ada.get(ENTRIES) == []
