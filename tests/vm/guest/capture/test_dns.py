"""Every name leads to the captured address."""

import socket

from hypothesis import given
from hypothesis import strategies as st

from roost_vm.guest.capture.dns import answer

HEADER = b"\x12\x34\x01\x00\x00\x01" + bytes(6)


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return HEADER + labels + b"\x00" + kind.to_bytes(2) + b"\x00\x01"


def test_only_ipv4_questions_get_a_record_and_localhost_stays_local():
    assert socket.inet_ntoa(answer(query("example.com"))[-4:]) == "192.0.2.1"
    assert socket.inet_ntoa(answer(query("app.LOCALHOST"))[-4:]) == "127.0.0.1"
    empty = answer(query("example.com", kind=28))
    assert (empty[3] & 0xF, empty[6:8]) == (0, b"\x00\x00")


@given(st.binary(max_size=80))
def test_garbage_gets_a_reply_with_its_number_and_a_reply_gets_none(garbage):
    reply = answer(HEADER + garbage)
    assert reply[:2] == HEADER[:2]
    assert answer(reply) is None


async def test_the_systems_resolver_in_a_machine_agrees(inside):
    found = await inside.sh("getent ahosts any-name.example | cut -d' ' -f1 | sort -u")
    assert found == "192.0.2.1\n"
