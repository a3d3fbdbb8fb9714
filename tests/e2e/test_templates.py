"""Two users whose VMs come from one template, with the harness that was loaded in it."""

import pytest

from roost_server.egress.wire.hello import HelloReader
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.hosts.vms import PATIENCE_SECONDS, VM
from tests.support.stand_ins.model import say

pytestmark = [*VM, pytest.mark.slow]
CLIENT_RANDOM = slice(11, 43)


async def test_each_has_its_own_token_and_its_harness_its_own_randomness(start_server, model, monkeypatch, copied):
    randoms, tokens = [], set()

    def feed(reader, data, real=HelloReader.feed):
        if hello := real(reader, data):
            randoms.append(bytes(reader.received[CLIENT_RANDOM]))
        return hello

    monkeypatch.setattr(HelloReader, "feed", feed)
    server = await start_server(driver="qemu", memory_mib=1024, **model_settings(model))
    await server.parts.templates.look()
    for name in ("ada", "bob"):
        user = await server.user(name)
        model.script(say("Hello."))
        chat = await Chat.start(user)
        await chat.send("Hello?")
        await chat.finish(PATIENCE_SECONDS)
        machine = await server.parts.machines.of(user.id)
        tokens.add(await sh(machine, "echo $ANTHROPIC_API_KEY"))
        await machine.sleep(cold=True)
    assert len(copied) == len(tokens) == len(model.requests) == 2
    assert len(set(randoms)) == len(randoms) == 2
