"""Renaming a device, replacing one, and what ends when one is revoked."""

import asyncssh
import pytest

from tests.support.clients.api import Api


async def id_of(device):
    return next(each["id"] for each in await device.get("/api/v1/devices") if each["current"])


@pytest.fixture
async def phone(server, ada, attach, openssh):
    """Another device of ada's, which has made a key, a share link and the webhook's token."""
    phone = await server.user("ada")
    await attach(ada)
    phone.key = asyncssh.generate_private_key("ssh-ed25519", comment="phone")
    await phone.post("/api/v1/ssh/keys", {"public_key": phone.key.export_public_key().decode()})
    phone.link = (await phone.post("/api/v1/terminals/main/shares"))["url"]
    phone.hook = Api(ada.session, ada.url, (await phone.post("/api/v1/webhook"))["token"])
    return phone


async def what_is_left(user):
    keys = [key["name"] for key in (await user.get("/api/v1/ssh"))["keys"]]
    return keys, len(await user.get("/api/v1/terminal-shares")), (await user.get("/api/v1/webhook"))["enabled"]


@pytest.mark.e2e
async def test_what_a_lost_device_made_ends_with_it_even_while_in_use(ada, phone, attach, openssh):
    lost = f"/api/v1/devices/{await id_of(phone)}"
    made = ["A share link to the terminal main", "The SSH key phone", "The webhook's token"]
    assert sorted(await ada.get(f"{lost}/grants")) == made
    visitor = await attach(ada, share=phone.link)
    async with openssh.connect(client_keys=[phone.key]) as connection:
        assert (await connection.run("echo in")).stdout == "in\n"
        await ada.delete(lost)
        await connection.wait_closed()
    await visitor.gets("error")
    assert await what_is_left(ada) == (["test key"], 0, False)
    assert (await phone.hook.refused("POST", "/api/v1/webhook/messages", data="hello")).status == 401


@pytest.mark.parametrize("signing_out", [False, True])
async def test_it_stays_if_the_person_keeps_it_or_the_device_signs_itself_out(ada, phone, signing_out):
    path = f"/api/v1/devices/{await id_of(phone)}"
    await (phone.delete(path) if signing_out else ada.delete(f"{path}?keep=true"))
    assert (await phone.refused("GET", "/api/v1/me")).status == 401
    assert await what_is_left(ada) == (["test key", "phone"], 1, True)


async def test_pairing_again_revokes_the_device_that_it_replaces_but_a_wrong_code_does_not(server, ada):
    bob = await server.user("bob")
    await server.anonymous.refused("POST", "/api/v1/pair", {"code": "wrong", "replaces": ada.token})
    assert (await ada.get("/api/v1/me"))["name"] == "ada"
    code = (await bob.post("/api/v1/pairing-codes"))["code"]
    await server.anonymous.post("/api/v1/pair", {"code": code, "replaces": ada.token})
    assert (await ada.refused("GET", "/api/v1/me")).status == 401


async def test_a_device_that_pairs_again_keeps_what_it_made_until_it_is_revoked(server, ada, phone):
    code = (await ada.post("/api/v1/pairing-codes"))["code"]
    again = await server.anonymous.post("/api/v1/pair", {"code": code, "replaces": phone.token})
    assert await what_is_left(ada) == (["test key", "phone"], 1, True)
    await ada.delete(f"/api/v1/devices/{again['device']['id']}")
    assert await what_is_left(ada) == (["test key"], 0, False)


async def test_a_device_is_renamed_only_by_its_user(server, ada):
    path = f"/api/v1/devices/{await id_of(ada)}"
    assert (await ada.patch(path, {"name": " Work phone\n"}))["name"] == "Work phone"
    assert "cannot be empty" in (await ada.refused("PATCH", path, {"name": " "})).message
    assert (await (await server.user("bob")).refused("PATCH", path, {"name": "mine"})).status == 404
    assert [device["name"] for device in await ada.get("/api/v1/devices")] == ["Work phone"]
