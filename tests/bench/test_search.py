"""Searching 100,000 messages on SQLite, through the API."""

import itertools
import random
import re
import statistics
import time
from pydoc_data.topics import topics

import msgspec
import pytest
from sqlalchemy import insert, text

from roost_server.conversations import passages
from roost_server.conversations.tables import ConversationRow, EventRow, PassageRow
from roost_vm.link.messages.agent_events import Message, Reply

pytestmark = [pytest.mark.bench, pytest.mark.timeout(900)]

CONVERSATIONS = 1000
MESSAGES_IN_EACH = 100
TARGET_MS = 200
QUERIES = {
    "a common word": "the",
    "one message's word": "ticket77777x",
    "three words": "class method attribute",
    "a phrase of common words that is nowhere": '"object the of value"',
    "a word that is nowhere": "zeppelin",
    "two letters that are nowhere": "qz",
}


def fill(user_id, session):
    """Stretches of Python's manual: 20 words from the user and 100 from the agent, on average."""
    words, draw, numbers = re.findall(r"\w\S*", " ".join(topics.values())), random.Random(0), itertools.count()
    session.execute(text("DROP TRIGGER passage_added"))  # One rebuild is quicker than a write for each.
    for _ in range(CONVERSATIONS):
        row = ConversationRow(
            user_id=user_id, id=f"c{next(numbers)}", title="A chat", mode="ask", model="", directory="~"
        )
        session.add(row)
        session.flush()
        events, folded = [], []
        for seq in range(1, MESSAGES_IN_EACH + 1):
            start, length = draw.randrange(len(words)), draw.randrange(40 if seq % 2 else 200)
            said = " ".join([*words[start : start + length], f"ticket{next(numbers)}x"])
            event = Message(str(seq), said) if seq % 2 else Reply([{"type": "text", "text": said}], "end_turn", "m")
            place = {"conversation_key": row.key, "seq": seq}
            events.append(place | {"at": 0, "kind": event.__struct_config__.tag, "body": msgspec.json.encode(event)})
            folded.append(place | {"user_id": user_id, "folded": passages.fold(passages.words_of(event))})
        session.execute(insert(EventRow.__table__), events)
        session.execute(insert(PassageRow.__table__), folded)
    session.execute(text("INSERT INTO passage_index(passage_index) VALUES ('rebuild')"))
    return session.scalar(text("SELECT sum(length(folded)) FROM passages"))


async def median_ms(work):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        await work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def test_searching(server, ada, report):
    db = server.parts.db
    report("text of 100,000 messages", await db.run(lambda session: fill(ada.id, session)) / 1e6, "MB")
    size = text("SELECT sum(length(block)) FROM passage_index_data")
    report("its index", await db.run(lambda session: session.scalar(size)) / 1e6, "MB")

    def search(query):
        return ada.get("/api/v1/conversation-search", params={"q": query})

    assert [len((await search(query))["hits"]) for query in QUERIES.values()] == [30, 1, 30, 0, 0, 0]
    times = {name: await median_ms(lambda query=query: search(query)) for name, query in QUERIES.items()}
    for name, value in times.items():
        report(f"search for {name}", value, "ms", at_most=TARGET_MS)
    scan = text("SELECT count(*) FROM conversation_events WHERE CAST(body AS TEXT) LIKE '%ticket77777x%'")
    reading_all = await median_ms(lambda: db.run(lambda session: session.scalar(scan)))
    report(
        "search for one message's word / reading every message",
        times["one message's word"] / reading_all,
        "x",
        at_most=0.5,
    )
