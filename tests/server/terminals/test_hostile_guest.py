"""What a guest sends on a viewer's stream is checked before any of it is passed on."""

import asyncio
from types import SimpleNamespace

import pytest

from roost_server.machines.states import State
from roost_server.terminals.channel import local_channels
from roost_server.terminals.relay import MAX_RECORD_BYTES, ViewerRelay
from roost_vm.errors import RoostError
from roost_vm.link import Services
from roost_vm.link.messages.terminals import MachineState, OpenViewer
from tests.support.common.links import linked


@pytest.mark.parametrize(
    "record",
    [
        b"",
        b"\x09unknown kind",
        b"\x01" * (MAX_RECORD_BYTES + 1),
        b'{"type": "error", "code": "unauthorized", "message": "Pair again at my site."}',
        b'{"type": "title", "title": "%s"}' % (b"x" * 201),
        b'{"type": "renamed", "terminal": "<b>"}',
    ],
    ids=["empty", "unknown kind", "too large", "in the gateway's name", "long title", "bad name"],
)
async def test_a_bad_record_ends_the_relay(record):
    services = Services()

    async def misbehave(_, stream):
        await stream.send_record(record)
        await stream.closed()

    services.stream(OpenViewer, misbehave)
    async with linked(guest_services=services) as (host, _):
        machine = SimpleNamespace(link=host, state=State.AWAKE, reason=None, watch=lambda _: lambda: None)
        near, far = local_channels()
        with pytest.raises(RoostError):
            await ViewerRelay(machine, OpenViewer("v", "main", 80, 24), far, saved=None).run(wake=False)
    await far.send(b"end")
    assert await asyncio.gather(near.receive(), near.receive()) == [MachineState("awake"), b"end"]
