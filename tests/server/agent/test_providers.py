"""roost's own loop at providers that speak OpenAI's formats, and conversations that move between providers."""

import pytest

from tests.support.clients.chat import Chat
from tests.support.stand_ins.model import Answer, Refusal, call, say, text, thinking, tool_use

pytestmark = pytest.mark.e2e

SHARED = "/api/v1/admin/providers"
BOTH_FORMATS = pytest.mark.parametrize("api", ["openai", "openai-responses"])


@pytest.fixture
async def root(server):
    return await server.user("root", admin=True)


@pytest.mark.slow
@pytest.mark.parametrize("placement", ["guest", "host"])
async def test_a_conversation_with_tool_calls_moves_through_every_format(
    server, root, ada, model, openai_model, placement
):
    await root.put(f"{SHARED}/chat", openai_model.provider("openai"))
    await root.put(f"{SHARED}/responses", openai_model.provider("openai-responses"))
    await ada.patch("/api/v1/agent", {"placement": placement})

    def work(word):
        calls = [tool_use("bash", command=f"echo {word}-{number}") for number in (1, 2)]
        calls[0]["id"] = f"functions.bash:{word}" if word == "chat" else f"{word}_{'x' * 60}"
        return Answer([thinking(f"{word}-thought"), text("On it."), *calls], "tool_use"), say(f"Done in {word}.")

    model.script(*work("messages"), say("Back."))
    openai_model.script(*work("chat"), *work("responses"))
    for name, answer in (
        ("claude-sonnet-5-6", "Done in messages."),
        ("chat/org/large", "Done in chat."),
        ("responses/small", "Done in responses."),
        ("anthropic/claude-haiku-5-5", "Back."),
    ):
        sent = await server.cli("send", "--model", name, "go", user=ada)
        assert (sent.returncode, answer in sent.stdout) == (0, True), sent.stderr

    assert [each.body["model"] for each in openai_model.requests] == ["org/large"] * 2 + ["small"] * 2
    in_chat, in_responses, back = (str(each.body) for each in (*openai_model.requests[1::2], model.requests[-1]))
    assert model.requests[-1].body["model"] == "claude-haiku-5-5"
    assert all(f"{word}-2\\n" in back for word in ("messages", "chat", "responses"))
    assert "functions.bash:" not in back
    # Each model gets its own thinking back, and no other's.
    assert ("chat-thought" in in_chat, "messages-thought" in in_chat) == (True, False)
    assert (in_responses.count("'encrypted_content':"), "chat-thought" in in_responses) == (1, False)
    assert "-thought" not in back


async def test_without_a_key_a_new_conversation_takes_the_first_provider_and_stays_there(
    start_server, model, openai_model
):
    server = await start_server(inference_url=model.url, agent_placement="host")
    root = await server.user("root", admin=True)
    chat = await Chat.start(root)
    await chat.send("hello")
    assert (await chat.finish())["cause"] == "no_model_key"

    await root.put(f"{SHARED}/home", openai_model.provider())
    assert (await root.get("/api/v1/agent"))["model"] == "home/small"
    openai_model.fallback, model.fallback = say("from home"), say("from afar")
    assert await chat.turn("again") == "from home"
    await root.patch(chat.path, {"model": "org/large"})
    assert (await chat.turn("a name with a slash"), (await chat.info())["model"]) == ("from home", "home/org/large")

    await root.put("/api/v1/admin/model-key", {"key": model.key})
    other = await Chat.start(root)
    assert (await chat.turn("private"), await other.turn("public")) == ("from home", "from afar")

    # Neither goes to the other provider when its own is taken away.
    await root.delete("/api/v1/admin/model-key")
    await other.send("more")
    assert (await other.finish())["cause"] == "no_model_key"
    await root.put("/api/v1/admin/model-key", {"key": model.key})
    await root.delete(f"{SHARED}/home")
    await chat.send("more")
    assert "no provider named 'home'" in (await chat.finish())["detail"]
    assert (len(model.requests), len(openai_model.requests)) == (1, 3)


@BOTH_FORMATS
async def test_faults_and_limits_end_or_resume_a_turn_as_in_messages(root, ada, openai_model, api):
    await root.put(f"{SHARED}/home", openai_model.provider(api))
    chat = await Chat.start(ada, model="home/small")
    openai_model.script(*(say("half an answer", fault=fault) for fault in ("error", "end", "cut")), say("whole"))
    assert (await chat.turn("go"), len(await chat.events("retrying"))) == ("whole", 3)

    too_large = Refusal(400, "max_tokens is too large: 32000. This model supports at most 16384 completion tokens.")
    openai_model.script(too_large, say("first", stop_reason="max_tokens"), say("word " * 80, input_tokens=None))
    await chat.turn("go on")
    assert not {"max_completion_tokens", "max_output_tokens"} & set(openai_model.requests[-1].body)
    usage = (await chat.events("reply"))[-1]["usage"]
    assert (usage["input_tokens"] > 500, usage["output_tokens"] >= 100) == (True, True)

    openai_model.script(Refusal(400, "the request exceeds the available context size"), say("summary"), say("fits"))
    assert (await chat.turn("more"), len(await chat.events("compacted"))) == ("fits", 1)

    openai_model.script(say("no", stop_reason="refusal"))
    await chat.send("something else")
    assert (await chat.finish())["outcome"] == "refused"

    await root.put(f"/api/v1/admin/users/{ada.id}/budget", {"tokens": 1})
    openai_model.script(call("bash", command="true"))
    await chat.send("once more")
    ended = await chat.finish()
    assert (ended["cause"], ended["detail"].startswith("Your budget of 1 tokens")) == ("budget_spent", True)
