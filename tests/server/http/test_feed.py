"""The feed, notices and tickets."""

import pytest

from roost_server.http.feed import FeedEvent
from roost_server.http.notices import Notice
from roost_server.http.tickets import Tickets
from roost_vm.errors import UnauthorizedError
from tests.support.clients.api import next_message
from tests.support.common.waiting import eventually


class Said(FeedEvent, tag="said"):
    text: str


async def test_an_event_reaches_only_its_users_pages(server, ada):
    bob = await server.user("bob")
    async with ada.feed() as adas, bob.feed() as bobs:
        server.parts.feed.publish(ada.id, Said("for ada"))
        server.parts.feed.publish(bob.id, Said("for bob"))
        assert (await next_message(adas, "said"))["text"] == "for ada"
        assert (await next_message(bobs, "said"))["text"] == "for bob"


async def test_a_page_that_lags_is_cut_off(server, ada):
    async with ada.feed() as socket:
        for _ in range(100):
            server.parts.feed.publish(ada.id, Said("x" * 100_000))
        assert "behind" in (await next_message(socket, "error"))["message"]


async def test_a_notice_is_held_back_while_a_visible_page_shows_its_place(server, ada):
    sent = []

    async def send(_, notice):
        sent.append(notice.title)

    server.parts.notifier.senders[:] = [send]
    async with ada.feed() as socket:
        for visible, title in ((True, "seen"), (False, "hidden")):
            await socket.send_json({"type": "presence", "visible": visible, "place": "/chat/1"})
            await socket.send_json({"type": "ping"})
            await next_message(socket, "pong")
            server.parts.notifier.notify(ada.id, Notice(title, "", "/chat/1"))
            server.parts.notifier.notify(ada.id, Notice(f"{title} elsewhere", "", "/chat/2"))
    await eventually(lambda: len(sent) >= 3)
    assert sent == ["seen elsewhere", "hidden", "hidden elsewhere"]


def test_a_ticket_works_once_for_its_purpose_and_in_time():
    now = 0
    tickets = Tickets(lambda: now)
    once, misused, late = (tickets.issue("ada", "payload") for _ in range(3))
    assert tickets.redeem(once, str) == "payload"
    for key, kind, now in ((once, str, 0), (misused, int, 0), (late, str, 61)):  # noqa: B007
        with pytest.raises(UnauthorizedError):
            tickets.redeem(key, kind)


async def test_a_write_tells_the_users_pages_which_part_changed_and_an_admins_tells_everyone(server, ada):
    boss = await server.user("boss", admin=True)
    async with ada.feed() as socket:
        await boss.post("/api/v1/pairing-codes")
        await ada.get("/api/v1/devices")
        await ada.refused("DELETE", "/api/v1/devices/none")
        await ada.patch("/api/v1/me", {"time_zone": "Europe/Lisbon"})
        assert (await next_message(socket, "changed"))["paths"] == ["/api/v1/me"]
        await boss.patch(f"/api/v1/admin/users/{ada.id}", {"admin": True})
        assert {"/api/v1/me", "/api/v1/admin"} <= set((await next_message(socket, "changed"))["paths"])


async def test_an_admin_who_looked_hears_once_of_what_other_users_do(server, ada):
    boss = await server.user("boss", admin=True)
    async with boss.feed() as bosses, ada.feed() as adas:
        await boss.get("/api/v1/admin/users")
        await ada.refused("GET", "/api/v1/admin/users")
        await ada.patch("/api/v1/me", {"time_zone": "Europe/Lisbon"})
        assert (await next_message(bosses, "changed"))["paths"] == ["/api/v1/admin"]
        assert (await next_message(adas, "changed"))["paths"] == ["/api/v1/me"]
        await ada.patch("/api/v1/me", {"time_zone": "UTC"})
        await boss.patch("/api/v1/me", {"time_zone": "UTC"})
        assert (await next_message(bosses, "changed"))["paths"] == ["/api/v1/me"]
