"""A message boots the machine, runs a command and gets a streamed answer."""

import asyncio

import pytest

from tests.support.clients.api import next_message
from tests.support.clients.chat import Chat, model_settings
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.slow


@pytest.fixture
def server_settings(model, placement):
    return model_settings(model) | {"agent_placement": placement}


async def test_a_message_boots_the_machine_and_its_files_and_history_outlive_a_cold_sleep(server, ada, model):
    gate = asyncio.Event()
    model.script(call("bash", command="echo kept > note; cat note"), say("It says kept 🙂 now.", gate=gate))
    async with ada.feed() as feed:
        sending = asyncio.create_task(server.cli("send", "make a note", user=ada))
        first = await next_message(feed, "chat.delta", lambda message: message["delta"]["kind"] == "text")
        assert first["delta"] == {"kind": "text", "text": "It ", "offset": 0, "call_id": None}
        gate.set()
        last = await next_message(feed, "chat.delta", lambda message: message["delta"]["text"] == "now.")
        assert last["delta"]["offset"] == len("It says kept .. ")
    sent = await sending
    assert (sent.returncode, sent.stdout) == (0, "It says kept 🙂 now.\n")
    assert "bash: echo kept" in sent.stderr
    assert model.requests[1].last_text == "kept\n"
    assert model.key in str(model.requests[0].headers)

    await ada.post("/api/v1/machine/sleep", {"cold": True})
    chat = Chat(ada, "cli")
    assert len(await chat.events("reply")) == 2
    assert (await ada.get("/api/v1/machine"))["state"] == "off"
    model.script(call("bash", command="cat note"), lambda request: say(request.last_text))
    assert await chat.turn("what does it say?") == "kept\n"
    assert model.requests[2].body["messages"][:3] == model.requests[1].body["messages"]
    assert model.requests[2].body["system"] == model.requests[0].body["system"]
