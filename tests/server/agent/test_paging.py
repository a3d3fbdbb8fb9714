"""The list of conversations, a page at a time."""

import pytest
from sqlalchemy import update

from roost_server.conversations.shapes import NewConversation
from roost_server.conversations.tables import ConversationRow

LIST = "/api/v1/conversations"


@pytest.fixture
async def ids(server, ada):
    """Of 230 conversations, last active first. Many were last active at the same moment."""

    def fill(change):
        for number in range(230):
            server.parts.chat.conversations.open(change, ada.id, NewConversation(id=f"c{number:03}"))

    def date(session):
        for number in range(230):
            moment = 1_700_000_000 + number // 7 / 3
            session.execute(update(ConversationRow).filter_by(id=f"c{number:03}").values(updated_at=moment))

    await server.parts.chat.log.run(fill)
    await server.parts.db.run(date)
    return [f"c{number:03}" for number in reversed(range(230))]


async def test_pages_give_each_once_though_their_last_is_deleted_and_no_limit_gives_all(server, ada, ids):
    assert [each["id"] for each in await ada.get(LIST)] == ids
    assert await (await server.user("bob")).get(LIST, params={"limit": 5, "after": "2e9,x"}) == []
    seen, query = [], {"limit": 50}
    while page := await ada.get(LIST, params=query):
        assert len(page) == min(50, len(ids) - len(seen))
        seen += [each["id"] for each in page]
        query["after"] = f"{page[-1]['updated_at']},{page[-1]['id']}"
        await ada.delete(f"{LIST}/{page[-1]['id']}")
    assert seen == ids


async def test_a_bad_limit_or_place_is_refused(ada):
    for query in ("limit=0", "limit=-1", "limit=x", "after=c1", "after=1.5", "after=nan,c1", "after=1,%00"):
        assert query.partition("=")[0] in (await ada.refused("GET", f"{LIST}?{query}")).message


@pytest.mark.e2e
async def test_the_command_lists_all_or_the_latest(server, ada, ids):
    for options, expected in (([], ids), (["--limit", "120"], ids[:120])):
        listed = await server.cli("conversations", *options, user=ada)
        assert [line.split()[0] for line in listed.stdout.splitlines()] == expected
