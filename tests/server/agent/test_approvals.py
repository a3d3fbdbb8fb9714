"""Approvals as the rest of the server asks for them."""

import asyncio

from roost_server.conversations.asking import Ask
from tests.support.common.waiting import eventually

APPROVALS = "/api/v1/approvals"


def mail(to, **options):
    return Ask("action", "mail send", f"Send mail to {to}", {"to": to}, **options)


def asking(server, user, ask):
    return asyncio.create_task(server.parts.chat.approvals.ask(user.id, ask))


async def waiting(user, count):
    async def listed():
        return len(found := await user.get(APPROVALS)) == count and found

    return await eventually(listed)


async def test_three_are_listed_and_announced_once_and_only_the_first_decision_counts(server, ada, notices):
    askers = [asking(server, ada, mail(to)) for to in "abc"]
    first, *others = await waiting(ada, 3)
    await eventually(lambda: len(notices) == 3)
    other_device, bob = await server.user("ada"), await server.user("bob")
    assert (await bob.refused("POST", f"{APPROVALS}/{first['id']}", {"allow": True})).status == 404
    assert await bob.get(APPROVALS) == []
    await ada.post(f"{APPROVALS}/{first['id']}", {"allow": True})
    late = await other_device.refused("POST", f"{APPROVALS}/{first['id']}", {"allow": False})
    assert (late.status, late.message) == (409, "This was already allowed on another device.")
    for each in others:
        await ada.post(f"{APPROVALS}/{each['id']}", {"allow": False})
    assert [each.allowed for each in await asyncio.gather(*askers)] == [True, False, False]
    assert [notice.place for notice in notices] == ["/approvals"] * 3


async def test_one_approval_allows_one_of_two_identical_requests(server, ada):
    askers = [asking(server, ada, mail("a")) for _ in range(2)]
    (first,) = await waiting(ada, 1)
    await ada.post(f"{APPROVALS}/{first['id']}", {"allow": True})
    (second,) = await waiting(ada, 1)
    await ada.post(f"{APPROVALS}/{second['id']}", {"allow": False})
    assert sorted(each.allowed for each in await asyncio.gather(*askers)) == [False, True]


async def test_a_decision_after_a_restart_answers_the_same_request_and_no_other(server, ada):
    server.parts.tasks.spawn(server.parts.chat.approvals.ask(ada.id, mail("a")))
    (approval,) = await waiting(ada, 1)
    await server.restart()
    await ada.post(f"{APPROVALS}/{approval['id']}", {"allow": True})
    other = asking(server, ada, mail("b"))
    assert (await waiting(ada, 1))[0]["arguments"] == {"to": "b"}
    assert (await asking(server, ada, mail("a"))).allowed
    other.cancel()


async def test_always_saves_a_rule_only_where_one_is_offered_and_deleting_it_asks_again(server, ada):
    asker = asking(server, ada, mail("a", rule="*"))
    (approval,) = await waiting(ada, 1)
    await ada.post(f"{APPROVALS}/{approval['id']}", {"allow": True, "always": True})
    assert (await asker).allowed
    assert (await asking(server, ada, mail("b"))).allowed
    (rule,) = await ada.get("/api/v1/rules")
    await ada.delete(f"/api/v1/rules/{rule['id']}")
    asker = asking(server, ada, mail("c"))
    (approval,) = await waiting(ada, 1)
    assert (await ada.refused("POST", f"{APPROVALS}/{approval['id']}", {"allow": True, "always": True})).status == 400
    asker.cancel()


async def test_an_approval_is_withdrawn_with_its_last_asker(server, ada):
    askers = [asking(server, ada, mail("a")) for _ in range(2)]
    await waiting(ada, 1)
    for asker, left in zip(askers, (1, 0), strict=True):
        asker.cancel()
        await asyncio.wait([asker])
        assert len(await ada.get(APPROVALS)) == left


async def test_what_is_settled_from_elsewhere_answers_its_asker_and_says_why(server, ada):
    asker = asking(server, ada, Ask("host", "example.com", "Reach example.com"))
    (approval,) = await waiting(ada, 1)
    await server.parts.chat.approvals.settle(ada.id, "host", "example.com", "denied", "Your policy denies it.")
    assert (await asker).state == "denied"
    late = await ada.refused("POST", f"{APPROVALS}/{approval['id']}", {"allow": True})
    assert late.message == "This was already denied. Your policy denies it."
