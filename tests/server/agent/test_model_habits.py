"""What the model's API, and servers that imitate it, really do."""

import pytest

from roost_harness.thinking import thinking_fields
from tests.support.clients.chat import Chat, model_settings
from tests.support.stand_ins.model import Answer, say, thinking, tool_use

pytestmark = pytest.mark.e2e

TODO = tool_use("todo", items=[])


@pytest.fixture
def server_settings(model):
    return model_settings(model) | {"agent_placement": "host", "agent_thinking": False}


async def test_calls_that_share_an_id_get_distinct_ones(ada, model):
    same = TODO | {"id": "call_0"}
    model.script(Answer([same, same], "tool_use"), Answer([same, TODO | {"id": ""}], "tool_use"), say("done"))
    chat = await Chat.start(ada)
    assert await chat.turn("go") == "done"
    assert len({event["call_id"] for event in await chat.events("tool_finished")}) == 4


@pytest.mark.parametrize("named_in", ["data", "event"])
async def test_a_stream_that_names_its_events_once_is_read_and_counted(ada, model, named_in):
    model.script(say("all of it", named_in=named_in))
    assert await (await Chat.start(ada)).turn("go") == "all of it"
    spent = (await ada.get("/api/v1/usage"))["spent_tokens"]
    assert spent == 15 if named_in == "data" else spent > 15


async def test_an_empty_answer_is_a_failure_and_the_next_message_works(ada, model):
    model.script(Answer([]), Answer([thinking("Hm.")]), say("here"))
    chat = await Chat.start(ada)
    for _ in range(2):
        await chat.send("go")
        ended = await chat.finish()
        assert (ended["outcome"], "without an answer" in ended["detail"]) == ("failed", True)
    assert await chat.turn("go on") == "here"


async def test_a_refused_turn_leaves_the_history_and_what_came_before_stays(ada, model):
    refusal = say("", stop_reason="refusal")
    model.script(refusal, say("hello"), Answer([TODO], "tool_use"), refusal, say("fine"))
    chat = await Chat.start(ada)
    for words in ("forbidden", "hi", "forbidden too"):
        await chat.send(words)
        await chat.finish()
    assert await chat.turn("harmless") == "fine"
    last = model.requests[-1]
    assert "forbidden" not in str(last.body["messages"])
    assert last.body["messages"][:2] == model.requests[2].body["messages"][:2]
    assert "tool calls had already run" in last.last_text


async def test_a_summary_is_asked_for_on_the_cached_prefix_and_tools_are_forbidden_only_if_called(ada, model):
    model.script(Answer([TODO], "tool_use", input_tokens=160_000), Answer([TODO], "tool_use"), say("Sum."), say("ok"))
    assert await (await Chat.start(ada)).turn("go") == "ok"
    first, summarising, again, _ = (request.body for request in model.requests)
    assert summarising | {"messages": None} == first | {"messages": None}
    assert again == summarising | {"tool_choice": {"type": "none"}}


async def test_thinking_is_turned_off_as_each_model_allows(ada, model):
    model.script(say("ok"))
    await (await Chat.start(ada, model="claude-haiku-5-5")).turn("go")
    assert model.requests[0].body["thinking"] == {"type": "disabled"}
    for name in ("claude-opus-5", "claude-sonnet-5", "claude-opus-4-8", "qwen3"):
        assert thinking_fields(name, False, 1) == {"thinking": {"type": "disabled"}}
    assert thinking_fields("claude-sonnet-5-5", False, 1) == {"thinking": {"type": "between_tools"}}
    for name in ("claude-sonnet-5-6", "claude-opus-5-5", "claude-fable-5"):
        assert thinking_fields(name, False, 1) == {"output_config": {"effort": "low"}}
