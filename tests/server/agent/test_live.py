"""Live text."""

import asyncio
from types import SimpleNamespace

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from roost_server.agent.transcript import StoredTranscript
from roost_server.conversations.live import MAX_CHARS, LiveText
from roost_vm.link import Services
from roost_vm.link.messages.agent import AttachHarness, Show
from roost_vm.link.messages.agent_events import Delta
from tests.support.common.links import linked

pieces = st.tuples(st.sampled_from(["a", "é", "🙂"]), st.sampled_from([1, 3, 20_000]), st.sampled_from(["one", "two"]))


@given(st.lists(pieces, min_size=1, max_size=8))
def test_a_client_that_applies_each_delta_has_the_servers_bounded_text(pieces):
    live, copy = LiveText(), b""
    for character, count, call_id in pieces:
        delta = live.add(Delta("output", character * count, call_id=call_id))
        copy = copy[: 2 * delta.offset] + delta.text.encode("utf-16-le")
    assert copy.decode("utf-16-le") == live.text("output")
    assert 0 < len(live.text("output")) <= MAX_CHARS["output"]


async def test_a_flood_of_deltas_lets_other_tasks_run():
    shown = []
    updates = SimpleNamespace(show=lambda row, delta: shown.append(delta))
    async with linked(host_services=(services := Services())) as (_, guest):
        services.stream(
            AttachHarness, lambda _, stream: StoredTranscript(None, updates, None, None, None).serve(stream)
        )
        record = msgspec.json.encode(Show(Delta("text", "a")))
        with guest.open(AttachHarness()) as stream:
            await stream.write((len(record).to_bytes(4) + record) * 1000)
            while len(shown) < 1000:
                before = len(shown)
                await asyncio.sleep(0)
                assert len(shown) - before <= 1
