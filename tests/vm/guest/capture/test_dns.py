"""Every name gets an address of its own."""

import socket
from ipaddress import ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from roost_vm.guest.capture import dns
from roost_vm.guest.capture.addresses import MAX_NAMES, NAMELESS_ADDRESS, Addresses

HEADER = b"\x12\x34\x01\x00\x00\x01" + bytes(6)


def answer(query, **options):
    return dns.answer(query, Addresses().address_of, **options)


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return HEADER + labels + b"\x00" + kind.to_bytes(2) + b"\x00\x01"


def test_only_ipv4_questions_get_a_record_and_localhost_stays_local():
    assert socket.inet_ntoa(answer(query("Example.COM"))[-4:]) == Addresses().address_of("example.com")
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
    assert found.split() == [Addresses().address_of("any-name.example")]


def test_a_container_that_is_down_is_not_looked_for_outside():
    asked = [query("db"), query("db", kind=28), query("db.test"), query("localhost")]
    assert [answer(each, from_container=True)[3] & 0xF for each in asked] == [3, 3, 0, 0]
    assert answer(query("db"))[3] & 0xF == 0


def test_a_name_that_is_too_long_gets_no_address():
    assert answer(query(".".join(["a" * 63] * 3 + ["a" * 61])))[3] & 0xF == 0
    assert answer(query(".".join(["a" * 63] * 3 + ["a" * 62])))[3] & 0xF == 1


def test_no_address_is_given_to_a_second_name_even_past_the_limit():
    addresses = Addresses()
    given = {addresses.address_of(name := f"{number}.test"): name for number in range(MAX_NAMES)}
    assert len(given) == MAX_NAMES
    assert (addresses.address_of("one-more.test"), addresses.name_at(NAMELESS_ADDRESS)) == (NAMELESS_ADDRESS, "")
    assert all(addresses.name_at(address) == name for address, name in given.items())
    assert all(given[addresses.address_of(name)] == name for name in list(given.values())[::50])
    assert all(ip_address(each) in ip_network("198.18.0.0/15") for each in (min(given), max(given), NAMELESS_ADDRESS))
