"""Whatever the model's API does ends in a recovery or in a clear sentence, in both placements."""

import asyncio

import pytest

from tests.support.clients.chat import shared_rig_marks
from tests.support.stand_ins.model import Answer, Refusal, call, say, text, thinking, tool_use

pytestmark = shared_rig_marks()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Refusal(429, "slow down"), "rate limit"),
        (Refusal(500), "status 500"),
        (Refusal(529), "overloaded"),
        (say("half an answer", fault="error"), "overloaded"),
        (say("half an answer", fault="end"), "broke off"),
        (say("half an answer", fault="cut"), "connection to the model failed"),
    ],
    ids=["429", "500", "529", "error event", "early end", "broken stream"],
)
async def test_a_passing_failure_is_retried_in_view_and_leaves_no_trace_in_the_history(rig, fault, reason):
    chat = await rig.chat(fault, say("whole"))
    assert await chat.turn("go") == "whole"
    (retry,) = await chat.events("retrying")
    assert reason in retry["reason"]
    assert (retry["attempt"], retry["attempts"]) == (2, 6)
    assert rig.model.requests[0].body == rig.model.requests[1].body


@pytest.mark.parametrize(
    ("fault", "sentence"),
    [
        (Refusal(400, "bad temperature"), "refused the request with status 400 (bad temperature)"),
        (Refusal(401, "invalid x-api-key"), "refused the key (invalid x-api-key)"),
        (Refusal(404, "model: nope"), "Choose another"),
        (Refusal(429, "slow down", {"retry-after": "3600"}), "a pause of 3,600 s"),
    ],
    ids=["400", "401", "404", "long pause"],
)
async def test_a_lasting_failure_ends_the_turn_with_a_sentence_and_the_next_message_works(rig, fault, sentence):
    chat = await rig.chat(fault, say("fine"))
    await chat.send("first")
    ended = await chat.finish()
    assert (ended["outcome"], len(rig.model.requests)) == ("failed", 1)
    assert sentence in ended["detail"]
    assert await chat.turn("second") == "fine"
    assert rig.model.requests[1].last_text.count("first") == 1


async def test_retries_are_bounded(rig):
    rig.model.fallback = Refusal(529, "Overloaded")
    chat = await rig.chat()
    await chat.send("go")
    assert "tried 6 times" in (await chat.finish())["detail"]
    assert len(rig.model.requests) == 6


@pytest.mark.parametrize("fault", [Refusal(413, "too large"), Refusal(400, "prompt is too long")], ids=["413", "400"])
async def test_a_history_that_is_too_large_is_summarised(rig, fault):
    chat = await rig.chat(say("noted"), fault, fault, say("The user likes tea."), say("tea"))
    await chat.turn("I like tea" + "!" * 100_000)
    assert await chat.turn("what do I like?") == "tea"
    larger, smaller, last = rig.model.requests[2:]
    assert smaller.size < larger.size
    assert "I like tea" in smaller.last_text
    assert len(last.body["messages"]) == 1
    assert "The user likes tea." in last.last_text
    assert "what do I like?" in last.last_text


async def test_a_413_that_no_summary_mends_is_said_so(rig):
    rig.model.fallback = Refusal(413, "too large")
    chat = await rig.chat()
    await chat.send("go")
    assert "too large for the model" in (await chat.finish())["detail"]


async def test_a_long_conversation_is_compacted_in_mid_turn_and_keeps_its_to_do_list(rig):
    big = Answer([tool_use("todo", items=[{"text": "paint it"}])], "tool_use", input_tokens=160_000)
    chat = await rig.chat(big, say("So far, planned."), say("painted"))
    assert await chat.turn("paint the shed") == "painted"
    first, summarising, after = rig.model.requests
    assert summarising.body["messages"][0] == first.body["messages"][0]
    assert "tool_choice" not in summarising.body
    assert len(after.body["messages"]) == 1
    assert all(part in after.last_text for part in ("So far, planned.", "[pending] paint it", "paint the shed"))
    assert (await chat.info())["input_tokens"] == 160_020


async def test_thinking_is_replayed_unchanged_and_the_cached_prefix_never_changes(rig):
    blocks = [thinking("Let me see.", "sig=="), {"type": "redacted_thinking", "data": "xyz"}, tool_use("search")]
    gate = asyncio.Event()
    chat = await rig.chat(Answer(blocks, "tool_use", gate=gate), say("one"), say("two"))
    await chat.send("go")
    await chat.live("thinking", "Let me see.")
    gate.set()
    await chat.finish()
    await chat.turn("again")
    first, second, third = (request.body for request in rig.model.requests)
    assert first["thinking"]["type"] == "adaptive"
    assert first["cache_control"] == first["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert second["messages"][1]["content"][:2] == blocks[:2]
    assert third["messages"][:3] == second["messages"]
    assert (third["system"], third["tools"]) == (first["system"], first["tools"])


async def test_a_reply_cut_at_the_output_limit_goes_on_without_running_its_unfinished_call(rig):
    cut = Answer([text("Writing"), tool_use("bash", command="touch ran")], "max_tokens")
    chat = await rig.chat(cut, say("done"))
    assert await chat.turn("go") == "done"
    assert "cut off" in rig.model.requests[1].last_text
    assert not (rig.folder / "ran").exists()


async def test_a_paused_turn_is_sent_back_as_it_is(rig):
    chat = await rig.chat(say("part", stop_reason="pause_turn"), say("rest"))
    assert await chat.turn("go") == "rest"
    assert rig.model.requests[1].body["messages"][-1] == {"role": "assistant", "content": [text("part")]}


async def test_a_full_context_window_is_compacted(rig):
    chat = await rig.chat(say("part", stop_reason="model_context_window_exceeded"), say("summary"), say("rest"))
    assert await chat.turn("go") == "rest"
    assert len(await chat.events("compacted")) == 1


@pytest.mark.parametrize(
    ("reason", "outcome"), [("refusal", "refused"), ("schema_enforcement_failed", "failed")], ids=["refusal", "schema"]
)
async def test_a_discarded_reply_runs_nothing(rig, reason, outcome):
    chat = await rig.chat(Answer([tool_use("bash", command="touch ran")], reason), say("fine"))
    await chat.send("go")
    assert (await chat.finish())["outcome"] == outcome
    assert await chat.turn("again") == "fine"
    assert not (rig.folder / "ran").exists()


async def test_other_endings(rig):
    chat = await rig.chat(say("a", stop_reason="stop_sequence"), say("b", stop_reason="brand_new"))
    assert await chat.turn("say a") == "a"
    await chat.send("say b")
    assert "brand_new" in (await chat.finish())["detail"]


@pytest.mark.parametrize(("limit", "named"), [({"max_steps": 3}, "3 steps"), ({"max_tokens": 40}, "40 tokens")])
async def test_a_turn_ends_at_its_limits(rig, limit, named):
    before = await rig.user.get("/api/v1/agent")
    await rig.user.patch("/api/v1/agent", limit)
    rig.model.fallback = call("todo", items=[])
    chat = await rig.chat()
    await chat.send("go")
    ended = await chat.finish()
    await rig.user.patch("/api/v1/agent", {name: before[name] for name in limit})
    assert (ended["outcome"], len(rig.model.requests)) == ("limit", 3)
    assert named in ended["detail"]
