"""Whatever a guest asks of the host's services, it gets an answer or a refusal, and never another user's things."""

import asyncio
import contextlib
import json
import logging
import random

import msgspec
import pytest

from roost_vm.errors import RoostError
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.links import linked
from tests.support.stand_ins.model import call

pytestmark = pytest.mark.e2e
ODD = [None, True, -1, 0, 2**63, 1e308, "", "\x00", "../../x", "\ud800", "é" * 3000, [], {}, [[["x"]]], "0" * 40]
PRIVATE = "ada-private"


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def reply_to(link, request, payload):
    """What the host says before it closes the stream or starts to wait."""
    heard = bytearray()
    with contextlib.suppress(RoostError, TimeoutError), link.open(json.dumps(request).encode()) as stream:
        await stream.write(payload)
        stream.write_eof()
        async with asyncio.timeout(1):
            async for data in stream:
                heard += data
    return bytes(heard)


async def test_mutated_requests_with_another_users_ids_find_nothing_and_break_nothing(server, ada, model, caplog):
    model.script(call("bash", command=f"echo {PRIVATE}"))
    chat = await Chat.start(ada, mode="ask")
    await chat.send(PRIVATE)
    approval = await chat.approval()
    await ada.post("/api/v1/terminals", {"name": PRIVATE})
    before = await chat.events()
    stolen = [chat.id, approval["id"], ada.id, (await server.parts.machines.of(ada.id)).id]
    machine = await server.parts.machines.of((await server.user("mallory")).id)
    await machine.wake("test")
    chance, services = random.Random(7), server.parts.machines.host.services

    def plausible(field):
        kind = str(field.type)
        return True if "bool" in kind else chance.choice(stolen) if "str" in kind else 1 if "int" in kind else []

    def requests(kind):
        for _ in range(25):
            fields = {field.encode_name: plausible(field) for field in msgspec.structs.fields(kind)}
            if fields and chance.random() < 0.6:
                fields[chance.choice(list(fields))] = chance.choice(ODD)
            record = json.dumps(chance.choice(ODD)).encode()
            payload = chance.choice([b"", chance.randbytes(40), len(record).to_bytes(4) + record])
            yield fields | {"service": kind.__struct_config__.tag}, payload

    async with linked(host_services=services.for_peer(machine)) as (_, guest):
        assert len(services.kinds) > 10
        replies = [
            await asyncio.gather(*(reply_to(guest, *each) for each in requests(kind))) for kind in services.kinds
        ]
        assert not guest.is_closed
    assert PRIVATE.encode() not in b"".join(reply for batch in replies for reply in batch)
    assert any(reply for batch in replies for reply in batch)
    assert await chat.events() == before
    assert [record.exc_text or record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
