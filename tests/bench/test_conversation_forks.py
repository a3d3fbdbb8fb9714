"""How long forking a large conversation keeps another user waiting."""

import asyncio
import random
import re
import time
from pydoc_data.topics import topics

import pytest

from roost_vm.link.messages.agent_events import Message, Reply
from tests.support.clients.chat import CONVERSATIONS, Chat

pytestmark = [pytest.mark.bench, pytest.mark.timeout(900)]

ENTRIES = 10_000
WORDS = 300


async def test_forking(server, ada, report):
    chat, other = await Chat.start(ada), await server.user("bob")
    words, draw = re.findall(r"\w\S*", " ".join(topics.values())), random.Random(0)

    def fill(change):
        row = change.conversation(ada.id, chat.id)
        change.append(row, Message("first", "Hello"))
        for _ in range(ENTRIES):
            start = draw.randrange(len(words) - WORDS)
            said = " ".join(words[start : start + WORDS])
            change.append(row, Reply([{"type": "text", "text": said}], "end_turn", "m"))
        return row.size_bytes

    report("the conversation", await server.parts.chat.log.run(fill) / 1e6, "MB")
    waits, begun = [], time.perf_counter()
    forking = asyncio.create_task(ada.post(f"{chat.path}/fork", {}))
    while not forking.done():
        asked = time.perf_counter()
        await other.get(CONVERSATIONS)
        waits.append(time.perf_counter() - asked)
    await forking
    report("forking it", seconds := time.perf_counter() - begun, "s")
    report("another user's longest wait", max(waits) * 1000, "ms")
    report("that wait / the fork", max(waits) / seconds, "x", at_most=0.2)
