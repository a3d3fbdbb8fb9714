"""A conversation is summarised before it outgrows the window that its model's provider tells."""

from tests.support.clients.chat import Chat
from tests.support.stand_ins.model import say

SETTING = 150_000


async def test_a_small_model_gets_a_summary_in_time_and_the_meter_says_when(server, openai_model):
    ada = await server.user(admin=True)
    await ada.patch("/api/v1/agent", {"placement": "host"})
    openai_model.described = {"max_model_len": 8000}
    await ada.put("/api/v1/providers/home", openai_model.provider())
    openai_model.script(say("Long", input_tokens=6500), say("A summary"), say("Short"))
    chat = await Chat.start(ada)
    await chat.turn("One")
    assert (await chat.info())["context_limit"] == 6000
    assert await chat.turn("Two") == "Short"
    assert len(await chat.events("compacted")) == 1


async def test_each_servers_way_of_telling_is_read_and_nonsense_is_not(server, openai_model):
    ada, chooser = await server.user(admin=True), server.parts.inference.models

    async def room(provider, model="small"):
        await ada.put(f"/api/v1/providers/{provider}", openai_model.provider())
        return await chooser.room(ada.id, await chooser.choose(ada.id, f"{provider}/{model}"), SETTING)

    told = [
        ({"max_input_tokens": 4000}, 3000),
        ({"context_length": 4000, "meta": None}, 3000),
        ({"meta": {"n_ctx": 4000, "n_ctx_train": 40_000}}, 3000),
        ({"context_length": 1_000_000}, SETTING),
        ({"context_length": "8k", "max_model_len": 0, "max_input_tokens": True, "meta": []}, SETTING),
    ]
    for number, (openai_model.described, wanted) in enumerate(told):
        assert await room(f"p{number}") == wanted

    openai_model.described, openai_model.models = {"meta": {"n_ctx": 4000}}, ["small.gguf"]
    assert await room("lone") == 3000
    openai_model.models = ["small.gguf", "large.gguf"]
    assert await room("several") == SETTING

    openai_model.described, openai_model.models = {}, ["small:latest"]
    assert (await room("other"), openai_model.loaded) == (SETTING, [])
    openai_model.ollama_window = 4096
    assert [await room("ollama"), await room("ollama", "small:latest")] == [3072, 3072]
    assert openai_model.loaded == ["small:latest"]
