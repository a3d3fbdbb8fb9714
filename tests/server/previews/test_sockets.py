"""A relayed WebSocket is as the machine's own server made it."""

import asyncio
import contextlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from roost_server.previews import sockets
from roost_server.previews.frames import PING, PROTOCOL_ERROR, Frames
from tests.support.clients.access import Tab

OPENING = (
    "GET /socket HTTP/1.1\r\nHost: {}\r\nCookie: {}\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@pytest.fixture
async def tab(box, ada):
    return await Tab.open(ada, await box.start_site())


@contextlib.asynccontextmanager
async def raw_socket(tab):
    reader, writer = await asyncio.open_connection("127.0.0.1", tab.origin.port)
    with contextlib.closing(writer):
        writer.write(OPENING.format(tab.origin.raw_authority, tab.cookie).encode())
        await reader.readuntil(b"no cookie")
        yield reader, writer


def text(words, mask=True):
    return Frame(Opcode.TEXT, words.encode()).serialize(mask=mask)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 125, 126, 65535, 65536]), st.booleans()), min_size=1), st.data())
def test_frames_are_found_wherever_the_bytes_are_cut(shapes, data):
    pieces = [Frame(Opcode.BINARY, bytes(length)).serialize(mask=mask) for length, mask in shapes]
    frames, found = Frames(), []
    for piece in pieces:
        cut = data.draw(st.integers(1, min(len(piece) - 1, 20)))
        found += frames.feed(piece[:cut])
        assert not frames.between
        found += frames.feed(piece[cut:])
        assert frames.between
    assert found == Frames().feed(b"".join(pieces)) == [(2, mask, length) for length, mask in shapes]


@pytest.mark.e2e
async def test_a_large_message_passes_both_ways(tab):
    message = random.Random(1).randbytes(9 * 1024 * 1024)
    async with tab.socket() as socket:
        await socket.receive_str()
        await socket.send_bytes(message)
        assert (await socket.receive()).data == message


@pytest.mark.e2e
async def test_a_break_stays_a_break_and_a_close_keeps_its_code_or_its_lack_of_one(tab, box):
    for order, ending in (("break", b""), ("close bare", b"\x88\x00")):
        async with raw_socket(tab) as (reader, writer):
            writer.write(text(order))
            assert await reader.read() == ending
    async with raw_socket(tab) as (reader, _):
        await box.machine.sleep()
        assert await reader.read() == b""


@pytest.mark.e2e
async def test_an_unmasked_frame_is_refused(tab):
    async with raw_socket(tab) as (reader, writer):
        writer.write(text("hello", mask=False))
        assert await reader.read(100) == PROTOCOL_ERROR
        assert await reader.read() == b""


@pytest.mark.e2e
async def test_a_page_that_answers_no_pings_is_dropped(tab, monkeypatch):
    monkeypatch.setattr(sockets, "PING_SECONDS", 0.2)
    async with raw_socket(tab) as (reader, _):
        assert await reader.read() == PING * (sockets.MAX_UNANSWERED_PINGS + 1)
