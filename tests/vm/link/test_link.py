"""Streams over a real socket pair."""

import asyncio
import random

import pytest

from roost_vm.errors import ForbiddenError, LimitError, NotFoundError, RoostError, TooLargeError, UnauthorizedError
from roost_vm.link import Link, LinkLostError, ProtocolError, Request, Services
from roost_vm.link.frames import Decoder, Frame, Hello, Kind, Role
from roost_vm.link.link import MAX_STREAMS, WINDOW_BYTES
from roost_vm.tasks import within
from tests.support.common.links import linked, pipe_pair
from tests.support.common.waiting import eventually


class Echo(Request, tag="echo"):
    pass


class Stall(Request, tag="stall"):
    pass


class Add(Request, tag="add"):
    numbers: list[int]


def services():
    async def echo(_, stream):
        async for data in stream:
            await stream.write(data)

    async def add(request):
        if not request.numbers:
            raise ForbiddenError("Nothing\x1b to add.")
        return sum(request.numbers) // request.numbers[0] * request.numbers[0]

    table = Services()
    table.stream(Echo, echo)
    table.stream(Stall, lambda *_: asyncio.Event().wait())
    table.call(Add, add)
    return table


async def test_either_end_calls_the_other():
    async with linked(services(), services()) as links:
        for link in links:
            assert await link.call(Add([1, 2, 3]), int) == 6


async def test_many_windows_of_data_arrive_whole_and_in_order():
    data = random.Random(1).randbytes(WINDOW_BYTES * 20 + 7)
    async with linked(services()) as (host, _):
        stream = host.open(Echo())
        writing = asyncio.create_task(stream.write(data))
        writing.add_done_callback(lambda _: stream.write_eof())
        assert b"".join([chunk async for chunk in stream]) == data


async def test_a_stalled_stream_holds_up_only_its_own_writer():
    async with linked(services()) as (host, _):
        stalled = asyncio.create_task(host.open(Stall()).write(bytes(WINDOW_BYTES + 1)))
        assert await host.call(Add([1, 1]), int) == 2
        assert await host.call(Add([1, 2]), int) == 3
        assert not stalled.done()
    with pytest.raises(LinkLostError):
        await stalled


async def test_errors_cross_the_link_with_their_kind_and_without_control_characters(caplog):
    async with linked(services()) as (host, guest):
        with pytest.raises(ForbiddenError, match="Nothing  to add"):
            await host.call(Add([]), int)
        with pytest.raises(NotFoundError, match="no service 'add'"):
            await guest.call(Add([1]), int)
        with pytest.raises(RoostError, match="not valid"):
            await host.call(Add(["x"]), int)
        with pytest.raises(RoostError, match="failed unexpectedly"):
            await host.call(Add([0]), int)
        assert "ZeroDivisionError" in caplog.text
        with pytest.raises(ProtocolError):
            await host.call(Add([1]), str)


async def test_an_oversized_record_is_refused_before_it_is_read():
    async with linked(services()) as (host, _):
        stream = host.open(Echo())
        await stream.write((2**31).to_bytes(4))
        with pytest.raises(TooLargeError):
            await stream.receive_record()


async def test_a_cancelled_receive_loses_nothing():
    async with linked(services()) as (host, _):
        stream = host.open(Echo())
        await stream.write(b"\0\0\0\x05he")
        with pytest.raises(TimeoutError):
            await within(stream.receive_record(), 0.05)
        await stream.write(b"llo")
        assert await stream.receive_record() == b"hello"


async def test_a_guest_gets_a_limited_number_of_streams():
    async with linked(host_services=services()) as (_, guest):
        for _ in range(MAX_STREAMS[Role.HOST]):
            guest.open(Stall())
        with pytest.raises(LimitError, match="256 open streams"):
            await guest.call(Add([1]), int)


async def test_data_beyond_the_credit_ends_the_link():
    async with linked(host_services=services()) as (host, guest):
        stream = guest.open(Stall())
        for _ in range(WINDOW_BYTES // 1024 + 1):
            guest.pipe.write(Frame(Kind.DATA, stream.id, bytes(1024)).encode())
        assert "no credit" in await host.closed()


async def test_another_version_is_named():
    host_pipe, guest_pipe = await pipe_pair()
    dialling = asyncio.create_task(Link.dial(host_pipe, Services()))
    decoder = Decoder()
    while not (hello := decoder.hello(Role.HOST)):
        decoder.feed(await guest_pipe.read())
    guest_pipe.write(Hello(Role.GUEST, hello.nonce, hello.window, version=99).encode())
    with pytest.raises(ProtocolError, match="version 99"):
        await dialling
    guest_pipe.close()


async def test_a_serial_pipe_starts_a_new_epoch_in_the_middle_of_a_frame():
    host_pipe, guest_pipe = await pipe_pair()
    really_close, host_pipe.close = host_pipe.close, lambda: None
    received = []

    async def keep(_, stream):
        async for data in stream:
            received.append(data)

    table, decoder = services(), Decoder()
    table.stream(Echo, keep)

    async def guest():
        while True:
            await (await Link.answer(guest_pipe, table, serial=decoder)).closed()

    serving = asyncio.create_task(guest())
    first = await Link.dial(host_pipe, Services())
    stream = first.open(Echo())
    await stream.write(b"whole")
    await eventually(lambda: received)
    host_pipe.write(Frame(Kind.DATA, stream.id, b"rm -rf half a line").encode()[:20])
    first.close()
    await first.closed()
    second = await Link.dial(host_pipe, Services())
    assert await second.call(Add([1, 2]), int) == 3
    assert received == [b"whole"]
    really_close()
    with pytest.raises(LinkLostError):
        await serving
    guest_pipe.close()


async def test_a_peer_cannot_say_that_a_login_has_ended():
    async def refuse(_):
        raise UnauthorizedError("Pair again.")

    table = Services()
    table.call(Echo, refuse)
    async with linked(table) as (host, _):
        with pytest.raises(RoostError, match="Pair again") as caught:
            await host.call(Echo())
    assert (caught.value.status, caught.value.code) == (400, RoostError.code)
