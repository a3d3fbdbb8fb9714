"""Counting tokens in responses that are whole, cut or garbage, and holding them against a budget."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost_server.egress.preferences import EgressPreferences
from roost_server.inference.metering import MAX_LINE_BYTES, Meter, Tokens
from roost_server.inference.server_budget import ServerBudget
from roost_server.inference.spending import MAX_MODELS, BudgetError, Spending
from roost_vm.errors import LimitError

USAGE = {"input_tokens": 10, "output_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
START = {"type": "message_start", "message": {"model": "served", "usage": USAGE}}
TEXT = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "é" * 40}}


def counted(**usage):
    return {"type": "message_delta", "delta": {"stop_reason": None}, "usage": usage}


def stream(*events, newline="\n"):
    lines = (f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
    return "".join(lines).replace("\n", newline).encode()


def measure(data, size=2**16, streamed=True):
    meter = Meter("asked", input_characters=400, streamed=streamed)
    for start in range(0, len(data), size):
        meter.feed(data[start : start + size])
    return meter.finish()


WHOLE = (START, TEXT, counted(output_tokens=3), TEXT, counted(output_tokens=7, input_tokens=None))


@given(st.integers(1, 300), st.sampled_from(["\n", "\r\n", "\r"]))
def test_the_last_cumulative_count_stands_however_the_stream_is_split(size, newline):
    assert measure(stream(*WHOLE, newline=newline), size) == Tokens(10, 7, 20, 300)


def test_a_cut_stream_is_estimated_from_what_passed():
    assert measure(stream(START, TEXT, TEXT, TEXT)[:-30]) == Tokens(10, 20, 20, 300)
    assert measure(b"") == Tokens(input=100)


def test_work_on_the_side_is_added():
    iterations = [{"type": "compaction", "input_tokens": 500, "output_tokens": 50}, {"type": "message"} | USAGE]
    assert measure(stream(START, counted(output_tokens=7, iterations=iterations))) == Tokens(510, 57, 20, 300)


@given(st.integers(1, 300))
def test_a_plain_response_is_counted(size):
    assert measure(json.dumps(START["message"]).encode(), size, streamed=False) == Tokens(10, 1, 20, 300)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["message_start", "message_delta"]),
    lambda inner: st.dictionaries(st.sampled_from(["type", "message", "usage", "delta", "text", *USAGE]), inner),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.lists(st.binary() | JSON.map(lambda value: b"data:" + json.dumps(value).encode()), max_size=4), st.booleans())
def test_garbage_gives_sane_counts_and_does_not_hide_the_events_after_it(lines, streamed):
    garbage = b"\n".join(lines)
    tokens = measure(garbage, 7, streamed)
    assert min(tokens.input, tokens.output, tokens.cache_write, tokens.cache_read) >= 0
    assert measure(garbage + b"\n" + stream(*WHOLE), 7) == Tokens(10, 7, 20, 300)


@pytest.mark.parametrize("count", [-1, 10**11, 1.5, "7", True])
def test_a_count_that_cannot_be_right_leaves_the_last_good_one(count):
    assert measure(stream(*WHOLE, counted(output_tokens=count))) == Tokens(10, 7, 20, 300)


def test_an_endless_line_is_not_kept():
    data = stream(START) + b"data: " + bytes(8 * MAX_LINE_BYTES) + b"\n" + stream(counted(output_tokens=7))
    tracemalloc.start()
    try:
        assert measure(data).output == 7
        assert tracemalloc.get_traced_memory()[1] < 2 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()


async def test_open_requests_count_against_the_budget_and_a_new_month_starts_afresh(server, ada):
    now = [0]
    parts = server.parts
    defaults = ServerBudget(parts.egress.sealed, 100)
    spending = Spending(parts.db, EgressPreferences(parts.db), defaults, parts.feed, lambda: now[0])

    async def admit():
        async with spending.reserve(ada.id, 1):
            pass

    async with spending.reserve(ada.id, 100):
        with pytest.raises(LimitError, match="open requests"):
            await admit()
    spending.record(ada.id, "m", "server", Tokens(input=50, cache_read=490))
    spending.record(ada.id, "m", "user", Tokens(input=1000))
    await admit()
    spending.record(ada.id, "m", "server", Tokens(output=1))
    with pytest.raises(BudgetError):
        await admit()
    now[0] = 31 * 86400
    await admit()
    assert [(await spending.report(ada.id, month)).spent_tokens for month in ("1970-01", "1970-02")] == [100, 0]

    for number in range(2 * MAX_MODELS):
        spending.record(ada.id, f"invented-{number}", "server", Tokens(input=1))
    report = await spending.report(ada.id, "1970-02")
    assert (len(report.models), report.spent_tokens) == (MAX_MODELS + 1, 2 * MAX_MODELS)
