"""Small arrivals skip a task's wake-up, and still come once and in order."""

import asyncio
import contextlib
import random
import socket

import pytest

from roost_vm.guest.init.transports import DescriptorPipe
from roost_vm.link import Link, LinkLostError, Request, Services, SocketPipe
from roost_vm.link.frames import Frame, Kind
from roost_vm.link.link import WINDOW_BYTES
from roost_vm.link.pipe import SHORTCUT_BYTES
from tests.support.common.links import linked
from tests.support.common.waiting import eventually


class Listen(Request, tag="listen"):
    pass


class Listener:
    """Takes by the shortcut all but records that start with a zero."""

    def __init__(self):
        self.records, self.at_once, self.services = [], 0, Services()
        self.services.stream(Listen, self.listen)

    async def listen(self, _, stream):
        await stream.send_record(b"listening")
        while (record := await stream.receive_record(shortcut=self.take)) is not None:
            self.records.append(record)
            await asyncio.sleep(0)

    def take(self, record):
        if record == b"fail":
            raise OSError("No such luck")
        if taken := record[:1] != b"\0":
            self.records.append(record)
            self.at_once += 1
        return taken

    async def open(self, link):
        stream = link.open(Listen())
        assert await stream.receive_record() == b"listening"
        return stream


async def socket_pipe(end):
    return SocketPipe(*await asyncio.open_connection(sock=end))


async def descriptor_pipe(end):
    return DescriptorPipe(end.detach())


@pytest.mark.parametrize("guest_pipe", [socket_pipe, descriptor_pipe])
async def test_records_of_any_size_and_timing_arrive_once_and_in_order(guest_pipe):
    chance, listener, (near, far) = random.Random(1), Listener(), socket.socketpair()
    host, guest = await asyncio.gather(
        Link.dial(await socket_pipe(near), Services(), window=4096),
        Link.answer(await guest_pipe(far), listener.services),
    )
    sizes = chance.choices([1, 18, 500, SHORTCUT_BYTES, 5000], [20, 20, 5, 1, 1], k=2000)
    records = [bytes([chance.randrange(4)]) + chance.randbytes(size) for size in sizes]
    with contextlib.closing(host), contextlib.closing(guest):
        stream = await listener.open(host)
        for record in records:
            await stream.send_record(record)
            for _ in range(chance.choice([0, 0, 1, 2, 5])):
                await asyncio.sleep(0)
        await eventually(lambda: len(listener.records) >= len(records))
    await asyncio.gather(host.closed(), guest.closed())
    assert listener.records == records
    assert listener.at_once > 100


async def test_a_failing_shortcut_fails_its_reader_and_not_the_link(caplog):
    listener = Listener()
    async with linked(listener.services) as (host, _):
        stream = await listener.open(host)
        await stream.send_record(b"fail")
        await stream.closed()
        assert "No such luck" in caplog.text
        await listener.open(host)


async def test_a_small_damaged_frame_ends_the_link():
    listener = Listener()
    async with linked(listener.services) as (host, guest):
        stream = await listener.open(host)
        host.pipe.write(Frame(Kind.DATA, stream.id, b"\0\0\0\1a").encode()[:-1] + b"b")
        assert "damaged" in await guest.closed()
    assert listener.records == []


async def test_an_offer_is_refused_in_the_middle_of_a_write_without_credit_and_after_a_close():
    table = Services()
    table.stream(Listen, lambda *_: asyncio.Event().wait())
    async with linked(table) as (host, _):
        stream = host.open(Listen())
        assert stream.offer_record(b"a")
        writing = asyncio.create_task(stream.write(bytes(WINDOW_BYTES)))
        await asyncio.sleep(0)
        assert not stream.offer_record(b"b")
        stream.close()
        assert not stream.offer_record(b"c")
        with pytest.raises(LinkLostError):
            await writing

        stream = host.open(Listen())
        await stream.write(bytes(WINDOW_BYTES - 5))
        await eventually(lambda: not host.pipe.buffered)
        assert [stream.offer_record(record) for record in (b"de", b"f", b"")] == [False, True, False]
