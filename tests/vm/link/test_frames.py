"""The wire format, however its bytes are split or damaged."""

import contextlib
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


@given(st.lists(st.builds(Frame, st.sampled_from(Kind), st.integers(0, 4), st.binary(max_size=40)), max_size=60))
def test_no_run_of_frames_gets_more_than_a_window_past_a_session(received):
    session, accepted = Session(Role.HOST, window=64), {}
    session.open(b"{}")
    with contextlib.suppress(ProtocolError):
        for frame in [Frame(Kind.OPEN, 2), *received]:
            if session.receive(frame) and frame.kind is Kind.DATA:
                accepted[frame.stream] = accepted.get(frame.stream, 0) + len(frame.payload)
    assert all(size <= 64 for size in accepted.values())
    assert set(accepted) <= {1, 2, 4}
