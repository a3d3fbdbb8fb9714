"""Resolve once, classify, dial that address. The resolver and the dialer are injected: nothing outside is dialled."""

import socket
from ipaddress import ip_address

import pytest

from roost_server.egress.addresses import is_on_this_host
from roost_server.egress.dialer import Dialer, SystemResolver
from roost_server.egress.names import parse_upstream
from roost_vm.errors import ForbiddenError, UnavailableError

PUBLIC, OTHER_PUBLIC, PUBLIC_V6 = "93.184.216.34", "93.184.216.35", "2606:2800:220:1::1"


class Network:
    """Each look-up takes the next answer."""

    def __init__(self, *answers):
        self.answers, self.asked, self.dialled = list(answers), [], []

    async def resolve(self, user_id, host):
        self.asked.append(host)
        return [ip_address(text) for text in self.answers.pop(0)]

    async def connect(self, addresses, port):
        self.dialled.append(([str(address) for address in addresses], port))

    def dialer(self, upstreams=(), is_local=lambda address: False, **options):
        named = [parse_upstream(text) for text in upstreams]
        return Dialer(self.resolve, self.connect, upstreams=named, is_local=is_local, **options)


REFUSED = {
    "loopback": ["127.0.0.1", "127.255.0.9", "::1"],
    "unspecified": ["0.0.0.0", "::"],
    "private": ["10.0.0.1", "172.31.255.255", "192.168.1.1", "fd00:ec2::254", "fec0::1"],
    "link-local": ["169.254.169.254", "fe80::1", "168.63.129.16"],
    "shared": ["100.64.0.1", "100.100.100.200"],
    "IPv4-wrapping": ["::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1", "2606::5efe:a00:1"],
    "multicast": ["224.0.0.1", "ff02::1"],
    "reserved": ["192.0.0.192", "192.0.2.1", "198.18.0.1", "255.255.255.255", "2001:db8::1", "100::1"],
}


@pytest.mark.parametrize(("kind", "address"), [(kind, each) for kind, many in REFUSED.items() for each in many])
async def test_an_address_that_is_not_public_is_refused_by_name_or_by_number(kind, address):
    network = Network([address])
    for host in ("example.com", address):
        with pytest.raises(ForbiddenError, match=f"its address is {kind}"):
            await network.dialer().dial("ada", host, 443)
    assert network.dialled == []


async def test_the_addresses_that_were_classified_are_the_ones_dialled():
    network = Network([PUBLIC, "10.0.0.1", PUBLIC_V6], ["127.0.0.1"])
    await network.dialer().dial("ada", "example.com", 443)
    assert (network.asked, network.dialled) == (["example.com"], [([PUBLIC, PUBLIC_V6], 443)])


async def test_the_servers_own_names_and_addresses_are_refused():
    network = Network([PUBLIC], [OTHER_PUBLIC])
    dialer = network.dialer(own_hosts=["roost.example.com", OTHER_PUBLIC], is_local=lambda each: str(each) == PUBLIC)
    for host in ("roost.example.com", "on-an-interface.test", "behind-nat.test"):
        with pytest.raises(ForbiddenError, match="this server's own"):
            await dialer.dial("ada", host, 443)
    assert network.dialled == []


def test_an_interfaces_address_counts_as_this_hosts():
    assert is_on_this_host(ip_address("127.0.0.1"))


async def test_a_named_upstream_may_be_private_but_only_on_its_port():
    network = Network(["10.0.0.5"], ["10.0.0.5"])
    dialer = network.dialer(["*.corp=10.0.0.9:8443", "git.corp", "mail.corp:993=[fd00::1]"])
    for host, port in [("git.corp", 443), ("wiki.corp", 443), ("mail.corp", 993)]:
        await dialer.dial("ada", host, port)
    with pytest.raises(ForbiddenError, match="private"):
        await dialer.dial("ada", "git.corp", 22)
    assert network.dialled == [(["10.0.0.5"], 443), (["10.0.0.9"], 8443), (["fd00::1"], 993)]


async def test_with_named_upstreams_only_no_other_name_is_even_resolved():
    network = Network()
    for trusted in (False, True):
        with pytest.raises(ForbiddenError, match="operator named"):
            await network.dialer(named_only=True).dial("ada", "example.com", 443, trusted=trusted)
    assert network.asked == network.dialled == []


async def test_a_name_with_no_address_is_one_sentence():
    with pytest.raises(UnavailableError, match="does not resolve"):
        await Network([]).dialer().dial("ada", "example.com", 443)


async def test_the_real_resolver_and_dialer_reach_a_named_server_on_loopback():
    resolver = SystemResolver()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert ip_address("127.0.0.1") in await resolver("ada", "localhost")
        dialer = Dialer(resolver, upstreams=[parse_upstream(f"mine.test=127.0.0.1:{port}")])
        with await dialer.dial("ada", "mine.test", 443) as connection:
            assert connection.getpeername() == ("127.0.0.1", port)
    resolver.close()
