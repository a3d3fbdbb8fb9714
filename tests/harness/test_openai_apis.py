"""The habits of servers that speak OpenAI's formats, and what of a history goes to them."""

import pytest

from roost_harness.contract import ModelError, Prompt, Said
from roost_harness.failures import explain
from roost_harness.openai_apis import chat, responses
from roost_vm.link.messages.agent_events import Usage


def read(*deltas, reason="stop", **last):
    reader = chat.ChatReader("asked")
    for delta in deltas:
        reader.feed({"choices": [{"delta": delta}]})
    reader.feed({"choices": [{"delta": None, "finish_reason": reason}]} | last)
    return reader.finish()


def piece(arguments, name=None, **call):
    return {"content": None, "tool_calls": [call | {"function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece("", "a", index=0, id="1"),
            piece('{"y"', "b", index=1, id="2"),
            piece('{"x":1}', index=0),
            piece(":2}", index=1),
        ],
        [piece('{"x":1}', "a", index=0, id="1"), piece('{"y":2}', "b", index=0, id="2")],
        [piece({"x": 1}, "a", id="1"), piece('{"y"', "b", id="2"), piece(":2}", "b", id="2")],
    ],
    ids=["interleaved", "each at index 0", "no index, an object, and a name said again"],
)
def test_calls_come_apart_however_they_are_streamed(deltas):
    reply = read(*deltas)
    assert reply.stop_reason == "tool_use"
    assert [(each["id"], each["name"], each["input"]) for each in reply.content] == [
        ("1", "a", {"x": 1}),
        ("2", "b", {"y": 2}),
    ]


def test_a_call_that_is_cut_short_is_dropped_and_one_that_is_not_json_is_kept_to_be_refused():
    assert read({"content": "So"}, piece('{"x', "a", id="1"), reason="length").content == [
        {"type": "text", "text": "So"}
    ]
    assert read(piece("{x}", "a", id="1")).content[0]["input"] == {"invalid_json": "{x}"}


def test_a_stream_without_an_end_is_tried_again():
    for reason in (None, "error"):
        with pytest.raises(ModelError, match="broke off") as failure:
            read({"content": "half"}, reason=reason)
        assert failure.value.remedy == "retry"


def test_cached_input_is_counted_apart_and_a_split_character_is_joined():
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
    reply = read({"content": "\ud83d"}, {"content": "\ude00"}, usage=usage, model="served")
    assert (reply.content[0]["text"], reply.usage, reply.model) == ("😀", Usage(40, 7, 60), "served")


def test_a_picture_in_a_result_follows_the_results_in_a_message_of_the_user():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "a.png"}, picture]}
    prompt = Prompt("m", "system", [], [Said("user", [result | {"is_error": False}])], 10)
    _, tool, user = chat.request_body(prompt)["messages"]
    assert (tool["content"], user["content"][0]["image_url"]["url"]) == ("a.png", "data:image/png;base64,AA==")
    output, message = responses.request_body(prompt)["input"]
    assert (output["output"], message["content"][0]["image_url"]) == ("a.png", "data:image/png;base64,AA==")


def test_a_model_without_eyes_gets_a_summary_in_place_of_the_same_request_again():
    assert explain(500, {"error": {"message": "image input is not supported"}}, {}).remedy == "compact"


def test_a_failed_response_says_why_and_a_message_without_deltas_is_kept():
    reader = responses.ResponsesReader("m")
    with pytest.raises(ModelError, match="context window") as failure:
        reader.feed({"type": "response.failed", "response": {"error": {"message": "It exceeds the context window."}}})
    assert failure.value.remedy == "compact"
    reader.feed({"type": "response.output_item.done", "item": {"type": "message", "content": [{"text": "All."}]}})
    reader.feed({"type": "response.completed", "response": {}})
    assert reader.finish().content == [{"type": "text", "text": "All."}]
