"""The CPU that the harness spends on a request, as the conversation grows."""

import asyncio
import statistics
import threading
import time

import pytest

from roost_harness.history import History
from roost_harness.lazy_model import Models
from roost_harness.loop import Loop
from roost_vm.link.messages import agent_events as events
from roost_vm.link.messages.agent import Assignment
from tests.support.stand_ins.model import ScriptedModel, say, text, tool_use

pytestmark = pytest.mark.bench

ROUNDS = 15
ASSIGNMENT = Assignment("bench", "bench", "main", "scripted", "~")


class ListTranscript:
    def __init__(self, turns):
        self.entries = []
        self.add(events.Briefed("You are an agent.", []))
        for number in range(turns):
            self.open_turn()
            call = tool_use("bash", command=f"pytest -q tests/test_{number}.py") | {"id": f"call{number}"}
            self.add(events.Delivered([self.entries[-2].event.id]))
            self.add(events.Reply([text("Let me look. " * 5), call], "tool_use", "scripted"))
            self.add(events.ToolFinished(call["id"], "ok", "a line of output\n" * 30))
            self.add(events.Reply([text("That passed. " * 10)], "end_turn", "scripted"))
            self.add(events.TurnEnded("done"))

    def add(self, event):
        self.entries.append(events.Entry(len(self.entries) + 1, 0, event))
        return self.entries[-1]

    def open_turn(self):
        self.add(events.Message(f"m{len(self.entries)}", "Please run the next test."))
        self.add(events.TurnStarted())

    async def read(self, after):
        return self.entries[after:]

    async def append(self, event):
        return self.add(event)

    async def show(self, delta):
        pass


@pytest.fixture
def model_elsewhere():
    """On a thread of its own, so that its CPU is not counted."""
    loop, model = asyncio.new_event_loop(), ScriptedModel()
    model.fallback = say("It passed too.")
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    asyncio.run_coroutine_threadsafe(model.__aenter__(), loop).result()
    yield model
    asyncio.run_coroutine_threadsafe(model.__aexit__(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


async def test_cpu_per_request_byte(model_elsewhere, report):
    models = Models()
    model = await models.load(model_elsewhere.url, "key")

    async def nanoseconds_per_byte(turns, cold):
        transcript, history, costs = ListTranscript(turns), History(), []
        for _ in range(ROUNDS):
            transcript.open_turn()
            started = time.thread_time()
            await Loop(ASSIGNMENT, model, transcript, None, History() if cold else history).run()
            costs.append((time.thread_time() - started) * 1e9 / model_elsewhere.requests.pop().size)
            assert transcript.entries[-1].event == events.TurnEnded("done")
        return statistics.median(costs)

    for cold, name in ((False, "history in memory"), (True, "history read anew")):
        short, long = [await nanoseconds_per_byte(turns, cold) for turns in (100, 1000)]
        note = f"{short:.0f} and {long:.0f} ns a byte"
        report(f"CPU per request byte, 1,000 turns / 100, {name}", long / short, "x", at_most=1.1, note=note)
    await models.close()
