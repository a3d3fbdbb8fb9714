"""The wire format, however its bytes are split or damaged."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_vm.link.frames import MAX_PAYLOAD_BYTES, PADDING, Decoder, Frame, Hello, Kind, ProtocolError, Role
from roost_vm.link.session import Session

frames = st.builds(Frame, st.sampled_from(Kind), st.integers(0, 2**32 - 1), st.binary(max_size=300))
HELLO = Hello(Role.HOST, b"n" * 16, 4096)


def pieces(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def decode(chunks):
    decoder, hello, found = Decoder(), None, []
    for chunk in chunks:
        decoder.feed(chunk)
        if hello := hello or decoder.hello(Role.HOST):
            found += iter(decoder.frame, None)
    return hello, found


@given(st.binary(max_size=200), st.lists(frames, max_size=10), st.lists(st.integers(0), max_size=30))
def test_any_split_gives_the_same_hello_and_frames(noise, sent, cuts):
    wire = noise + HELLO.encode() + b"".join(frame.encode() for frame in sent)
    assert decode(pieces(wire, cuts)) == (HELLO, sent)


@given(st.binary(min_size=13, max_size=400).filter(lambda data: data[0] not in set(Kind)))
def test_garbage_is_a_protocol_error(garbage):
    with pytest.raises(ProtocolError):
        decode([HELLO.encode(), garbage])


@given(frames.filter(lambda frame: frame.payload), st.integers(0), st.integers(0, 7))
def test_a_flipped_bit_in_a_payload_is_never_delivered(frame, position, bit):
    wire = bytearray(frame.encode())
    wire[-1 - position % len(frame.payload)] ^= 1 << bit
    with pytest.raises(ProtocolError, match="damaged"):
        decode([HELLO.encode(), bytes(wire)])


def test_an_oversized_frame_is_refused_from_its_header_alone():
    with pytest.raises(ProtocolError, match=str(MAX_PAYLOAD_BYTES)):
        decode([HELLO.encode(), Frame(Kind.DATA, 1, bytes(MAX_PAYLOAD_BYTES + 1)).encode()[:13]])


@given(st.integers(0, MAX_PAYLOAD_BYTES + 12) | st.integers(0, 14))
def test_a_new_hello_is_found_wherever_the_last_frame_was_cut(cut):
    decoder = Decoder()
    decoder.feed(Frame(Kind.DATA, 1, b"k" * MAX_PAYLOAD_BYTES).encode()[:cut] + PADDING + HELLO.encode())
    with pytest.raises(ProtocolError):
        decoder.frame()
    assert decoder.hello(Role.HOST) == HELLO


def test_a_hello_with_an_old_nonce_is_skipped():
    old, new = Hello(Role.GUEST, b"o" * 16, 1), Hello(Role.GUEST, b"n" * 16, 2)
    decoder = Decoder()
    decoder.feed(old.encode() + Frame(Kind.DATA, 1, b"stale").encode() + new.encode())
    assert decoder.hello(Role.GUEST, new.nonce) == new


@given(st.lists(st.tuples(st.sampled_from([1, 2, 4]), st.integers(1, 40)), min_size=8, max_size=30))
def test_a_session_takes_a_window_of_data_for_each_open_stream_and_no_more(received):
    session, room = Session(Role.HOST, window=64), {1: 64, 2: 64}
    session.open(b"{}")
    session.receive(Frame(Kind.OPEN, 2))
    for stream, size in received:
        frame = Frame(Kind.DATA, stream, bytes(size))
        if stream not in room:
            assert not session.receive(frame)
        elif size <= room[stream]:
            assert session.receive(frame)
            room[stream] -= size
        else:
            break
    for stream, left in room.items():
        assert not left or session.receive(Frame(Kind.DATA, stream, bytes(left)))
        with pytest.raises(ProtocolError, match="no credit"):
            session.receive(Frame(Kind.DATA, stream, b"x"))


@pytest.mark.parametrize(
    "frames",
    [
        [Frame(Kind.OPEN, 3)],  # The host's own numbers are odd.
        [Frame(Kind.OPEN, 2), Frame(Kind.OPEN, 2)],  # It would get a new window.
        [Frame(Kind.OPEN, 2), Frame(Kind.CLOSE, 2), Frame(Kind.OPEN, 2)],
        [Frame(Kind.EOF, 1), Frame(Kind.DATA, 1, b"x")],
        [Frame(Kind.DATA, 1)],
        [Frame(Kind.CREDIT, 1, (1).to_bytes(4))],
        [Frame(Kind.CREDIT, 1, b"\0")],
    ],
)
def test_a_session_refuses_a_frame_that_breaks_its_rules(frames):
    session = Session(Role.HOST, window=64)
    session.open(b"{}")
    assert all(map(session.receive, frames[:-1]))
    with pytest.raises(ProtocolError):
        session.receive(frames[-1])
