"""A fork that takes many transactions, and what happens between them."""

import asyncio

import pytest
from sqlalchemy import func, select

from roost_server.conversations import forking
from roost_server.conversations.archive_shapes import NewFork
from roost_server.conversations.tables import ConversationRow, EventRow, PassageRow
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.link.messages.agent_events import Message, Reply, Usage
from tests.support.clients.chat import CONVERSATIONS, Chat

PAIRS = 6


@pytest.fixture
async def chat(server, ada):
    """It fills a few pages of events, and of passages."""
    chat = await Chat.start(ada, id="long")

    def fill(change):
        row = change.conversation(ada.id, chat.id)
        for number in range(PAIRS):
            change.append(row, Message(str(number), f"needle{number} " + "x" * 50_000))
            change.append(row, Reply([{"type": "text", "text": "Yes"}], "end_turn", "m", Usage(10, 1)))

    await server.parts.chat.log.run(fill)
    return chat


async def stored(server):
    counts = [select(func.count()).select_from(table) for table in (ConversationRow, EventRow, PassageRow)]
    return await server.parts.db.run(lambda session: [session.scalar(each) for each in counts])


class Interrupted:
    """The log, on which something else happens once some passages are copied, and not all."""

    def __init__(self, server, happen):
        self._server, self._happen = server, happen

    async def run(self, work):
        result = await self._server.parts.chat.log.run(work)
        if self._happen and 2 * PAIRS < (await stored(self._server))[2] < 4 * PAIRS:
            happen, self._happen = self._happen, None
            await happen()
        return result


async def test_others_go_on_meanwhile_and_see_nothing_until_the_copy_is_whole(server, ada, chat):
    async def found():
        return [each["conversation_id"] for each in (await ada.get("/api/v1/conversation-search?q=needle0"))["hits"]]

    seen = []

    async def look():
        seen.append(([each["id"] for each in await ada.get(CONVERSATIONS)], await found()))
        await server.parts.chat.log.run(lambda change: change.append(change.find(ada.id, "long"), Message("late", "!")))

    events = await chat.events()
    row = await forking.fork(Interrupted(server, look), ada.id, chat.id, NewFork(id="copy"))
    assert seen == [(["long"], ["long"])]
    assert (await Chat(ada, "copy").events())[:-1] == events
    assert (await found(), row.input_tokens) == (["copy", "long"], 10 * PAIRS)


@pytest.mark.parametrize("error", [NotFoundError, ConflictError, asyncio.CancelledError])
async def test_a_fork_that_cannot_be_finished_leaves_nothing(server, ada, chat, error):
    async def happen():
        if error is asyncio.CancelledError:
            raise error
        await (ada.delete(chat.path) if error is NotFoundError else Chat.start(ada, id="copy"))

    with pytest.raises(error):
        await forking.fork(Interrupted(server, happen), ada.id, chat.id, NewFork(id="copy"))
    whole = [1 + (error is ConflictError), 2 * PAIRS, 2 * PAIRS]
    assert await stored(server) == ([0, 0, 0] if error is NotFoundError else whole)


async def test_what_a_crash_leaves_of_a_fork_goes_at_the_next_start(server, ada, chat, monkeypatch):
    before = await stored(server)
    with monkeypatch.context() as patch:
        patch.setattr(forking, "_dropping", lambda _: lambda change: None)
        with pytest.raises(ZeroDivisionError):
            await forking.fork(Interrupted(server, lambda: 1 / 0), ada.id, chat.id, NewFork())
    assert await stored(server) != before
    await server.restart()
    assert await stored(server) == before
