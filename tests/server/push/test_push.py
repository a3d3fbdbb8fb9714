import pytest

from roost_server.http.notices import Notice
from roost_server.push.message import TOKEN_SECONDS, Vapid
from roost_server.push.settings import PushSettings
from tests.support.clients.api import next_message
from tests.support.common.waiting import eventually

PUSH = "/api/v1/push"
NOTICE = Notice("Approval needed", "Run `make`?", "/approvals", tag="a1")


@pytest.fixture
def server_settings(push_service):
    return push_service.settings


async def subscribe(user, push_service):
    subscription = push_service.subscribe()
    assert (await user.put(f"{PUSH}/subscription", subscription.json))["subscribed"]
    return subscription


async def test_a_notice_reaches_each_device_of_its_user_once_and_signed(server, ada, push_service):
    phone, laptop = await subscribe(ada, push_service), await subscribe(await server.user("ada"), push_service)
    bobs = await subscribe(await server.user("bob"), push_service)
    key = (await ada.get(PUSH))["public_key"]
    await server.restart()
    async with ada.feed() as feed:
        await feed.send_json({"type": "presence", "visible": True, "place": "/chat/1"})
        await feed.send_json({"type": "ping"})
        await next_message(feed, "pong")
        server.parts.notifier.notify(ada.id, Notice("Done", "Already on screen", "/chat/1"))
        server.parts.notifier.notify(ada.id, NOTICE)
        await eventually(lambda: phone.pushes and laptop.pushes)
    sent = {"version": 1, "title": "Approval needed", "body": "Run `make`?", "place": "/approvals", "tag": "a1"}
    assert (phone.payloads, laptop.payloads, bobs.payloads) == ([sent], [sent], [])
    assert (phone.pushes[0].sender_key, phone.pushes[0].claims["sub"]) == (key, "mailto:admin@example.com")


async def test_the_longest_notice_still_fits_in_a_push(server, ada, push_service):
    phone = await subscribe(ada, push_service)
    await server.parts.notifier.senders[0](ada.id, Notice(*["😀" * 5000] * 4))
    assert phone.payloads[0]["body"] == "😀" * 499 + "…"


async def test_a_403_shows_until_a_push_gets_through(server, ada, push_service):
    phone = await subscribe(ada, push_service)
    phone.refusal = (403, '{"reason":"BadJwtToken"}')
    await server.parts.notifier.senders[0](ada.id, NOTICE)
    assert phone.attempts == 1
    status = await ada.put(f"{PUSH}/subscription", phone.json)
    assert "403" in status["problem"]
    assert "BadJwtToken" in status["problem"]
    assert await ada.post(f"{PUSH}/test") == {"delivered": False, "problem": status["problem"]}
    phone.refusal = None
    assert await ada.post(f"{PUSH}/test") == {"delivered": True, "problem": None}
    status = await ada.get(PUSH)
    assert (status["problem"], status["last_delivered"] > 0) == (None, True)


@pytest.mark.parametrize(("status", "attempts", "kept"), [(410, 1, False), (503, 3, True), (307, 1, True)])
async def test_a_410_drops_the_subscription_and_only_an_outage_is_retried(
    server, ada, push_service, status, attempts, kept
):
    phone = await subscribe(ada, push_service)
    phone.refusal = (status, "")
    await server.parts.notifier.senders[0](ada.id, NOTICE)
    assert (phone.attempts, (await ada.get(PUSH))["subscribed"]) == (attempts, kept)


async def test_nothing_goes_to_a_browser_that_is_no_longer_the_users(server, ada, push_service):
    revoked = await subscribe(ada, push_service)
    [device] = await server.parts.accounts.devices(ada.id)
    await server.parts.accounts.revoke(ada.id, device.id)
    second = await server.user("ada")
    turned_off = await subscribe(second, push_service)
    await second.delete(f"{PUSH}/subscription")
    handed_on = await subscribe(second, push_service)
    await (await server.user("bob")).put(f"{PUSH}/subscription", handed_on.json)
    await server.parts.notifier.senders[0](ada.id, NOTICE)
    assert revoked.attempts == turned_off.attempts == handed_on.attempts == 0
    assert "Turn them on" in (await second.post(f"{PUSH}/test"))["problem"]


async def test_an_endpoint_on_a_private_address_is_not_called(start_server, upstreams, push_service):
    calls = []

    async def private(request):
        calls.append(request)

    port = await upstreams.serve(private, "private.test")
    ada = await (await start_server(named_upstreams_only=False)).user("ada")
    await ada.put(f"{PUSH}/subscription", push_service.subscribe().json | {"endpoint": f"https://127.0.0.1:{port}/"})
    outcome = await ada.post(f"{PUSH}/test")
    assert (outcome["delivered"], calls) == (False, [])
    assert "its address is loopback" in outcome["problem"]


async def test_a_subscription_that_cannot_work_is_refused(ada, push_service):
    good = push_service.subscribe().json
    for change, words in [
        ({"endpoint": "http://push.test/1"}, "https"),
        ({"endpoint": "https://push.test:x/"}, "https"),
        ({"keys": good["keys"] | {"p256dh": "B" * 87}}, "keys"),
        ({"keys": good["keys"] | {"auth": "é"}}, "keys"),
    ]:
        assert words in (await ada.refused("PUT", f"{PUSH}/subscription", good | change)).message


async def test_without_a_contact_a_refusal_names_the_setting(start_server, push_service):
    server = await start_server(**push_service.settings | {"push_contact": None})
    ada = await server.user("ada")
    phone = await subscribe(ada, push_service)
    phone.refusal = (403, "")
    assert "set push_contact" in (await ada.post(f"{PUSH}/test"))["problem"]
    await server.restart(public_url="https://roost.example.com")
    phone.refusal = None
    await ada.post(f"{PUSH}/test")
    assert phone.pushes[0].claims["sub"] == "https://roost.example.com"


@pytest.mark.parametrize("contact", ["mailto:a@localhost", "a@box.local", "https://10.0.0.1", "http://a.com", "me"])
def test_a_contact_that_apple_refuses_is_a_clear_error(contact):
    with pytest.raises(ValueError, match="push_contact must be like mailto:you@example"):
        PushSettings(contact)


@pytest.mark.parametrize("contact", ["a@example.com", "mailto: a@example.com", "mailto:<a@example.com>"])
def test_a_contact_is_tidied(contact):
    assert PushSettings(contact).contact == "mailto:a@example.com"


async def test_a_push_service_is_shown_one_token_for_hours(server, ada, push_service):
    phone = await subscribe(ada, push_service)
    for _ in range(2):
        await ada.post(f"{PUSH}/test")
    assert phone.pushes[0].token == phone.pushes[1].token

    vapid = Vapid(b"seed", None)
    first = vapid.headers("https://one.test/a", 0)
    assert first == vapid.headers("https://one.test/b", 3600) != vapid.headers("https://two.test/a", 3600)
    assert first != vapid.headers("https://one.test/a", TOKEN_SECONDS - 3600)
