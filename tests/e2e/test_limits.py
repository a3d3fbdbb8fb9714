"""Each limit's refusal, and a hostile guest, against a real server process whose memory is watched.

A server that waited for the endless input here would run into the test's time limit, and one that kept it would pass
the cap on memory.
"""

import asyncio
import contextlib
import itertools
import os

import aiohttp
import pytest

from roost_vm.errors import RoostError
from roost_vm.link import Link, Services
from roost_vm.link.frames import Frame, Kind
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.link.messages.core import Exec, Greet, Greeted, Load, Loaded
from roost_vm.link.messages.dial import LINK_PATH
from roost_vm.tasks import Tasks
from tests.support.clients.api import Api
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.usage import memory_mib
from tests.support.common.waiting import eventually

pytestmark = pytest.mark.e2e
MAX_GROWTH_MIB = 120


@pytest.fixture
async def capped(start_server_process, model):
    server = await start_server_process(**model_settings(model))
    before = memory_mib(server.process.pid)
    yield server
    assert memory_mib(server.process.pid, "VmHWM") - before < MAX_GROWTH_MIB
    assert "Traceback" not in server.output


async def refusal_of_huge_body(user, method, path):
    """Declare a terabyte, send a little, and read the answer."""
    reader, writer = await asyncio.open_connection(*user.url.removeprefix("http://").split(":"))
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {user.token}\r\n"
    writer.write(f"{head}Content-Length: {2**40}\r\n\r\n{{".encode())
    with contextlib.closing(writer):
        return (await reader.readuntil(b"}}")).decode()


async def test_each_limit_is_refused_by_name(capped, attach):
    owner = await capped.user()
    chat = await Chat.start(owner)

    too_long = await owner.refused("POST", f"{chat.path}/messages", {"text": "x" * (256 * 1024 + 1)})
    assert (too_long.status, "256 KiB" in too_long.message) == (413, True)
    assert " 413 " in await refusal_of_huge_body(owner, "POST", f"{chat.path}/messages")
    assert "2 GiB" in await refusal_of_huge_body(owner, "PUT", "/api/v1/files/content?path=big")

    async with owner.feed() as socket:
        # Only a text frame's header. A payload left unread would end in a reset, which can cost the close code.
        header = b"\x81\xff" + (1024 * 1024 + 1).to_bytes(8) + b"mask"
        os.write(socket.get_extra_info("socket").fileno(), header)
        assert (await socket.receive()).data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG

    for size in ({"cols": 1001}, {"rows": 501}):
        refused = await (await attach(owner, wait=False, **size)).gets("error")
        assert str(next(iter(size.values())) - 1) in refused["message"]
    viewers = [await attach(owner) for _ in range(16)]
    assert "16 viewers" in (await (await attach(owner, wait=False)).gets("error"))["message"]
    for viewer in viewers[1:]:
        await viewer.socket.close()

    viewer = viewers[0]
    await viewer.run(
        'head -c 300M /dev/zero | curl -s -T - -X POST -H "x-api-key: $ANTHROPIC_API_KEY" '
        "https://api.anthropic.com/v1/messages"
    )
    assert "32 MB" in "".join(viewer.lines)
    await viewer.run("seq 30000")
    assert 9000 < len((await owner.get("/api/v1/terminals/main/screen?history=10000"))["text"].splitlines()) < 10_500

    for number in range(31):
        await owner.post("/api/v1/terminals", {"name": f"t{number}"})
    assert "32 terminals" in (await owner.refused("POST", "/api/v1/terminals", {"name": "more"})).message

    guesses = [await capped.anonymous.refused("POST", "/api/v1/pair", {"code": "guess"}) for _ in range(11)]
    assert "10 failed logins a minute" in guesses[-1].message


@contextlib.asynccontextmanager
async def hostile_guest(user, name):
    """A machine that dials in, greets as it should, and answers every command without end."""
    token = (await user.post("/api/v1/machines", {"name": name}))["token"]

    async def endless(_, stream):
        while True:
            await stream.send_record(b"\x01" + bytes(30_000))

    services = Services()
    services.call(Greet, lambda _: asyncio.sleep(0, Greeted("boot", "/")))
    services.call(Load, lambda _: asyncio.sleep(0, Loaded(0)))
    services.stream(Exec, endless)
    async with Api(user.session, user.url, token).socket(LINK_PATH) as socket, Tasks() as tasks:
        await socket.receive_json()
        pipe = MessagePipe()

        async def carry():
            with contextlib.suppress(ConnectionError):
                await pipe.carry((frame.data async for frame in socket), socket.send_bytes)

        tasks.spawn(carry())
        link = await Link.answer(pipe, services)

        async def awake():
            return (await user.get(f"/api/v1/machine?machine={name}"))["state"] == "awake"

        await eventually(awake)
        with contextlib.closing(link):
            yield link


async def test_a_hostile_guest_harms_no_one_else(capped, attach):
    owner, mallory = await capped.user(), await capped.user("mallory")
    viewer = await attach(owner)
    unharmed = itertools.count()

    async def owner_still_works():
        await viewer.run(f"echo {next(unharmed)}")

    async with hostile_guest(mallory, "flood") as link:
        for _ in range(20):
            link.pipe.write(Frame(Kind.EOF, 99_999).encode() * 10_000)
        await owner_still_works()

    async with hostile_guest(mallory, "streams") as link:
        own = await Chat.start(mallory)
        follow = f'{{"service": "agent.chat.say", "conversation_id": "{own.id}", "message_id": "m"}}'.encode()
        streams = [link.open(follow) for _ in range(300)]
        with pytest.raises(RoostError):
            await streams[-1].read()
        await owner_still_works()

    async with hostile_guest(mallory, "frames") as link:
        link.pipe.write(Frame(Kind.DATA, 2, bytes(100_000)).encode())
        await link.closed()
        await owner_still_works()

    async with hostile_guest(mallory, "endless") as link, mallory.socket("/api/v1/exec?machine=endless") as socket:
        await socket.send_json({"type": "run", "argv": ["true"]})
        assert (await socket.receive()).type is aiohttp.WSMsgType.BINARY  # From here on nobody reads.
        for _ in range(5):
            await owner_still_works()
