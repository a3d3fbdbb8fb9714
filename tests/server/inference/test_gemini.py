"""Gemini's format: the key, the screening and the meter."""

import json

import pytest

from roost_server.inference.formats import GEMINI
from roost_server.inference.metering import Meter, Tokens
from roost_server.inference.screening import screen_endpoint, screen_query, screen_request
from roost_vm.errors import ForbiddenError
from tests.support.clients.chat import Chat
from tests.support.stand_ins.model import say

HELLO = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}


def screen(may_fetch=True, **fields):
    return screen_request(json.dumps(HELLO | fields).encode(), may_fetch=may_fetch, wire=GEMINI)


@pytest.mark.parametrize(
    "fields",
    [
        {"cachedContent": "cachedContents/1"},
        {"generateContentRequest": {"cached_content": "cachedContents/1"}},
        {"contents": [{"parts": [{"file_data": {"file_uri": "files/1"}}]}]},
        {"tools": [{"fileSearch": {}}]},
        {"tools": [{"urlContext": {}}], "may_fetch": False},
        {"somethingNew": 1},
    ],
)
def test_a_shared_key_reaches_nothing_stored(fields):
    with pytest.raises(ForbiddenError):
        screen(**fields)


def test_a_shared_key_passes_only_inference():
    tools = [{"googleSearch": {}}, {"functionDeclarations": [{"parametersJsonSchema": {"fileData": 1}}]}]
    assert screen(tools=tools, generationConfig={"maxOutputTokens": 70, "candidateCount": 2}).max_tokens == 140
    screen_endpoint("POST", "/v1beta/models/gemini-2.5-pro:streamGenerateContent", GEMINI)
    for path in ("/v1beta/files", "/v1beta/models/m:batchGenerateContent", "/v1beta/tunedModels/m:generateContent"):
        with pytest.raises(ForbiddenError):
            screen_endpoint("POST", path, GEMINI)
    with pytest.raises(ForbiddenError):
        screen_query("alt=sse&fields=candidates", GEMINI)


def test_thoughts_count_as_output_and_a_cut_stream_is_estimated():
    def metered(usage, **candidate):
        meter = Meter("m", 40, streamed=True, wire=GEMINI)
        candidates = [{"content": {"parts": [{"text": "x" * 400}]}, **candidate}]
        meter.feed(b"data: %s\r\n\r\n" % json.dumps({"candidates": candidates, "usageMetadata": usage}).encode())
        return meter.finish()

    counts = {"promptTokenCount": 50, "cachedContentTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 4}
    assert metered(counts, finishReason="STOP") == Tokens(input=30, output=7, cache_read=20)
    assert metered({"promptTokenCount": 50, "candidatesTokenCount": 1}) == Tokens(input=50, output=100)


@pytest.mark.e2e
async def test_the_key_goes_in_and_the_answer_is_metered(server, ada, inside, gemini_model):
    admin = await server.user("root", admin=True)
    (listed,) = await admin.put("/api/v1/admin/providers/google", gemini_model.provider())
    assert listed["model"] == "gemini-small"
    gemini_model.script(say("hello"))
    url = f"{listed['machine_url']}/v1beta/models/gemini-small:streamGenerateContent?alt=sse"
    status, body = await inside.curl(
        url, '-H "x-goog-api-key: $ROOST_MODEL_TOKEN" -d @-', stdin=json.dumps(HELLO).encode()
    )
    assert (status, "hello" in body) == (200, True)
    assert (await ada.get("/api/v1/usage"))["spent_tokens"] == 15

    await (chat := await Chat.start(ada, model="google/gemini-small")).send("Hello")
    assert "Only Gemini CLI" in (await chat.finish())["detail"]
