"""Screening and metering in OpenAI's formats, and addresses as people paste them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.inference.formats import CHAT_COMPLETIONS, FORMATS, RESPONSES
from roost_server.inference.metering import Meter, Tokens
from roost_server.inference.provider import parse_url
from roost_server.inference.screening import UNSTATED_OUTPUT_TOKENS, screen_request
from roost_vm.errors import ForbiddenError, RoostError


def screen(wire, may_fetch=True, **request):
    return screen_request(json.dumps(request).encode(), wire=wire, may_fetch=may_fetch)


def user_says(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        (CHAT_COMPLETIONS, {"messages": user_says({"type": "file", "file": {"file_id": "file-1"}})}),
        (CHAT_COMPLETIONS, {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]}),
        (CHAT_COMPLETIONS, {"messages": user_says({"type": "image_url", "image_url": {"url": "http://a.test/x"}})}),
        (CHAT_COMPLETIONS, {"id_slot": 0}),
        (CHAT_COMPLETIONS, {"chat_template_kwargs": {"chat_template": "{{ messages }}"}}),
        (CHAT_COMPLETIONS, {"plugins": [{"id": "web"}]}),
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (RESPONSES, {"conversation": "conv_1"}),
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}),
        (RESPONSES, {"background": True}),
        (RESPONSES, {"input": [{"id": "msg_1"}]}),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        (RESPONSES, {"input": user_says({"type": "input_file", "file_id": "file-1"})}),
        (RESPONSES, {"input": user_says({"type": "input_image", "image_url": "https://a.test/x"})}),
        (RESPONSES, {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": "https://a.test"}]}),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
    ],
)
def test_what_reaches_past_one_user_is_refused_on_a_shared_key(wire, fields):
    with pytest.raises(ForbiddenError, match="shared key"):
        screen(wire, **fields)


def test_an_agents_request_passes_under_any_policy_and_a_live_search_does_not():
    request = {
        "input": [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}, *user_says()],
        "tools": [
            {"type": "function", "name": "t", "parameters": {"properties": {"file_id": {"type": "string"}}}},
            {"type": "web_search", "external_web_access": False},
        ],
        "client_metadata": {"container": "mine"},
        "store": False,
    }
    assert json.loads(screen(RESPONSES, may_fetch=False, **request).body) == request
    with pytest.raises(ForbiddenError, match="egress policy"):
        screen(RESPONSES, may_fetch=False, tools=[{"type": "web_search"}])


def test_nothing_is_stored_or_looked_up_and_a_stream_is_asked_for_its_count():
    amended = screen(RESPONSES, input=[{"type": "reasoning", "id": "rs_1", "summary": []}]).body
    assert json.loads(amended) == {"input": [{"type": "reasoning", "summary": []}], "store": False}
    amended = screen(CHAT_COMPLETIONS, store=True, stream=True, stream_options={"include_usage": False}).body
    assert json.loads(amended) == {"stream": True, "stream_options": {"include_usage": True}}


def test_a_request_is_reserved_at_its_most_and_a_picture_not_by_its_encoding():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    request = screen(CHAT_COMPLETIONS, messages=user_says(picture), n=3, max_completion_tokens=100)
    assert (request.max_tokens, request.characters < 10_000) == (300, True)
    assert screen(RESPONSES, input="hi").max_tokens == UNSTATED_OUTPUT_TOKENS


def measure(wire, *events, size=7, raw=b""):
    data = raw + "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()
    meter = Meter("asked", 400, streamed=True, wire=wire)
    for start in range(0, len(data), size):
        meter.feed(data[start : start + size])
    return meter.finish()


CHUNK = {"choices": [{"delta": {"content": "x" * 40}}], "usage": None}
DELTA = {"type": "response.output_text.delta", "delta": "x" * 40}


def test_cached_input_is_counted_apart_and_reasoning_that_only_the_total_shows_is_output():
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
    assert measure(CHAT_COMPLETIONS, CHUNK, {"choices": [], "usage": usage}) == Tokens(40, 7, 0, 60)
    assert measure(CHAT_COMPLETIONS, CHUNK, {"usage": usage | {"total_tokens": 150}}) == Tokens(40, 50, 0, 60)
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": details}
    assert measure(RESPONSES, DELTA, {"type": "response.incomplete", "response": {"usage": usage}}) == Tokens(
        10, 7, 30, 60
    )


def test_a_count_that_is_missing_or_zero_is_estimated():
    call = {"choices": [{"delta": {"reasoning": "x" * 20, "tool_calls": [{"function": {"arguments": "x" * 20}}]}}]}
    zero = {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}
    assert measure(CHAT_COMPLETIONS, CHUNK, call) == measure(CHAT_COMPLETIONS, CHUNK, call, zero) == Tokens(100, 20)
    assert measure(RESPONSES, DELTA, DELTA) == Tokens(100, 20)


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_a_stream_that_cannot_be_read_is_never_free(wire):
    assert measure(wire, {"candidates": "x" * 400}).output >= 100
    assert measure(wire, raw=b'{"message": "%s"}\n' % (b"x" * 400)).output >= 100


NAMES = st.sampled_from(["type", "choices", "delta", "usage", "response", "prompt_tokens", "total_tokens", "model"])
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner, max_size=2),
    max_leaves=6,
)


@given(st.sampled_from([CHAT_COMPLETIONS, RESPONSES]), st.lists(JSON, max_size=3))
def test_garbage_gives_sane_counts(wire, events):
    tokens = measure(wire, *events)
    assert (tokens.input > 0, tokens.output >= 0) == (True, True)


@pytest.mark.parametrize(
    ("api", "pasted", "meant"),
    [
        ("openai", " http://Box.test:11434/ ", "http://box.test:11434/v1"),
        ("openai", "https://a.test/api/v1/chat/completions", "https://a.test/api/v1"),
        ("openai", "https://a.test/v1beta/openai/", "https://a.test/v1beta/openai"),
        ("openai-responses", "http://[::1]:8080/v1/responses", "http://[::1]:8080/v1"),
        ("anthropic", "https://a.test/v1/messages", "https://a.test/v1"),
        ("anthropic", "https://a.test/v1/me/anthropic", "https://a.test/v1/me/anthropic/v1"),
    ],
)
def test_an_address_is_taken_as_manuals_give_it(api, pasted, meant):
    assert parse_url(pasted, api) == meant


@pytest.mark.parametrize("pasted", ["", "a.test", "ftp://a.test", "http://a.test:x", "https://k@a.test", "http://a b"])
def test_what_is_no_address_is_refused(pasted):
    with pytest.raises(RoostError, match=r"address|host name"):
        parse_url(pasted, "openai")
