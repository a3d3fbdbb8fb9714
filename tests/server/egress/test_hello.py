"""The TLS hello parser, on real hellos that are split, fragmented and damaged."""

import contextlib
import ssl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost_server.egress.wire.hello import MAX_HELLO_BYTES, Hello, HelloError, HelloReader


def real_hello(name, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.maximum_version = False, version
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def in_records(message, size):
    return b"".join(b"\x16\x03\x01" + len(piece).to_bytes(2) + piece for piece in pieces(message, size))


HELLO = real_hello("example.com")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("name", ["example.com", None])
def test_the_name_is_found(name, version):
    assert HelloReader().feed(real_hello(name, version)) == Hello(name)


@given(st.integers(1, 600), st.integers(1, 600))
def test_records_and_reads_of_any_size_give_the_name_at_the_last_byte(record_size, read_size):
    data, reader = in_records(HELLO[5:], record_size), HelloReader()
    *early, last = [reader.feed(piece) for piece in pieces(data, read_size)]
    assert (any(early), last, reader.received) == (False, Hello("example.com"), data)


@settings(max_examples=500)
@given(st.dictionaries(st.integers(0, 250), st.integers(0, 255), min_size=1, max_size=4), st.binary(max_size=40))
def test_no_damage_raises_anything_but_a_refusal(damage, tail):
    with contextlib.suppress(HelloError):
        HelloReader().feed(bytes(damage.get(index, byte) for index, byte in enumerate(HELLO)) + tail)


@given(st.binary(min_size=32, max_size=32), st.text("ab.-_ \0", min_size=11, max_size=11), st.binary(max_size=40))
def test_the_name_is_given_as_written_whatever_is_around_it(random, name, tail):
    data = HELLO[:11] + random + HELLO[43:].replace(b"example.com", name.encode()) + tail
    assert HelloReader().feed(data) == Hello(name)


def test_a_hello_whose_lengths_promise_more_than_it_holds_is_refused():
    body = HELLO[9:]
    ciphers_at = 35 + body[34]
    extensions_at = ciphers_at + 2 + int.from_bytes(body[ciphers_at : ciphers_at + 2]) + 2
    for size in set(range(len(body))) - {extensions_at}:  # A hello may have no extensions.
        with pytest.raises(HelloError, match="cut short"):
            HelloReader().feed(in_records(b"\x01" + size.to_bytes(3) + body[:size], 1000))


def test_two_names_are_refused():
    entry = b"\x00\x00\x0bexample.com"
    with pytest.raises(HelloError, match="more than one"):
        HelloReader().feed(HELLO.replace(entry, b"\x00\x00\x04a.io" + b"\x00\x00\x04b.io"))


def test_a_hello_that_never_ends_is_refused_at_the_limit():
    reader = HelloReader()
    with pytest.raises(HelloError, match="limit"):
        list(map(reader.feed, pieces(in_records(b"\x01\xff\xff\xff" + bytes(2**20), 1000), 500)))
    assert len(reader.received) < MAX_HELLO_BYTES + 500
