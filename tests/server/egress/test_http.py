"""The proxy's two HTTP servers, against clients that stall, cancel, pipeline or talk nonsense."""

import asyncio
import contextlib

import h2.connection
import h2.events
import pytest
from h2.settings import SettingCodes

from roost_server.egress.wire.channel import SocketChannel, Turns
from roost_server.egress.wire.http1 import serve_http1
from roost_server.egress.wire.http2 import CONNECTION_WINDOW_BYTES, serve_http2
from roost_vm.errors import RoostError
from roost_vm.tasks import Tasks
from tests.support.common.waiting import eventually

CHUNK = bytes(16384)


class Site:
    def __init__(self):
        self.written, self.cancelled, self.headers = 0, [], []

    async def __call__(self, exchange):
        self.headers.append(exchange.headers)
        try:
            if exchange.path == "/endless":
                await exchange.respond(200, [])
                while True:
                    await exchange.write(CHUNK)
                    self.written += len(CHUNK)
            elif exchange.path == "/echo":
                await exchange.reply(200, [], await exchange.read())
            else:
                await exchange.reply(403, [], b"no")
        except asyncio.CancelledError:
            self.cancelled.append(exchange.path)
            raise


@contextlib.asynccontextmanager
async def served(serve, site):
    async def answer(reader, writer):
        with contextlib.suppress(RoostError), SocketChannel(reader, writer) as channel:
            await serve(channel, site)

    async with Tasks() as tasks:
        listener = await asyncio.start_server(lambda *ends: tasks.spawn(answer(*ends)), "127.0.0.1", 0)
        reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
        with contextlib.closing(listener), contextlib.closing(writer):
            yield reader, writer


class Http2Client:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.state, self.events = reader, writer, h2.connection.H2Connection(), []
        self.state.initiate_connection()

    def request(self, path, end=True):
        number = self.state.get_next_available_stream_id()
        headers = [(":method", "POST"), (":scheme", "https"), (":authority", "a.test"), (":path", path)]
        self.state.send_headers(number, headers, end_stream=end)
        return number

    async def until(self, kind):
        while True:
            self.writer.write(self.state.data_to_send())
            while self.events:
                if isinstance(event := self.events.pop(0), kind):
                    return event
            data = await self.reader.read(2**16)
            assert data, "the connection ended"
            self.events += self.state.receive_data(data)

    async def round_trip(self):
        self.state.ping(bytes(8))
        await self.until(h2.events.PingAckReceived)


async def test_an_http2_client_that_does_not_read_stops_its_own_response_and_no_other():
    async with served(serve_http2, site := Site()) as ends:
        client = Http2Client(*ends)
        client.state.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 2 * len(CHUNK)})
        stalled = client.request("/endless")
        other = client.request("/other")
        assert (await client.until(h2.events.StreamEnded)).stream_id == other
        for _ in range(20):
            await client.round_trip()
        assert site.written == 2 * len(CHUNK)

        client.state.reset_stream(stalled)
        await client.round_trip()
        await eventually(lambda: site.cancelled == ["/endless"])


async def test_uploads_that_were_refused_do_not_use_up_an_http2_connection():
    async with served(serve_http2, Site()) as ends:
        client = Http2Client(*ends)
        await client.round_trip()
        for _ in range(2 * CONNECTION_WINDOW_BYTES // len(CHUNK)):
            number = client.request("/refused", end=False)
            client.state.send_data(number, CHUNK)
            await client.until(h2.events.StreamEnded)
            client.state.send_data(number, CHUNK, end_stream=True)
        client.state.send_data(client.request("/echo", end=False), b"still here", end_stream=True)
        assert (await client.until(h2.events.DataReceived)).data == b"still here"


async def test_pipelined_requests_are_answered_in_order_past_an_unread_body():
    async with served(serve_http1, Site()) as (reader, writer):
        writer.write(b"POST /refused HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n" + bytes(1000000))
        writer.write(b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")
        answers = await reader.read()
    assert answers.startswith(b"HTTP/1.1 403")
    assert answers.endswith(b"hello")


async def test_a_length_beside_chunks_is_not_passed_on():
    async with served(serve_http1, site := Site()) as (reader, writer):
        writer.write(b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n")
        writer.write(b"5\r\nhello\r\n0\r\n\r\n")
        await reader.readuntil(b"hello")
    assert "content-length" not in dict(site.headers[0])


@pytest.mark.parametrize(
    ("sent", "status"),
    [(b"\x00nonsense\r\n\r\n", b"400 Not valid"), (b"GET / HTTP/1.1\r\nA: " + b"a" * 66000, b"431")],
    ids=["nonsense", "long"],
)
async def test_a_malformed_or_oversized_request_is_answered(sent, status):
    async with served(serve_http1, Site()) as (reader, writer):
        writer.write(sent)
        assert status in await reader.readline()


async def test_a_machine_with_many_connections_does_not_go_ahead_of_one_with_few():
    order, busy, quiet = [], Turns(), Turns()

    async def work(turns):
        await turns.take()
        order.append(turns)

    await asyncio.gather(*(work(busy) for _ in range(50)), work(quiet))
    assert order.index(quiet) == 1
