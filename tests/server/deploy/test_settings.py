"""What the HTTPS settings imply, which of them contradict each other, and what a phone makes of an address."""

import pytest

from roost_server.cli.address import obstacles
from roost_server.http.reach import phone_reach
from roost_server.http.settings import GatewaySettings, split_address


@pytest.mark.parametrize("typed", ["roost.test", " Roost.Test. ", "https://roost.test/"])
def test_a_domain_gives_the_address_and_the_port(typed):
    settings = GatewaySettings(domain=typed)
    assert (settings.domain, settings.public_url) == ("roost.test", "https://roost.test")
    assert split_address("listen", settings.listen) in (("::", 443), ("0.0.0.0", 443))


def test_another_port_shows_in_the_address_unless_one_is_given():
    assert GatewaySettings(domain="bücher.test", listen=":8443").public_url == "https://xn--bcher-kva.test:8443"
    assert GatewaySettings(domain="a.test", listen=":8443", public_url="https://a.test").public_url == "https://a.test"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"domain": name}, "must be a host name") for name in ("roost", "192.0.2.1", "a.test:443", "*.a.test")),
        ({"domain": "a.test", "public_url": "https://b.test"}, "different hosts"),
        ({"domain": "a.test", "public_url": "http://a.test"}, "must start with https"),
        ({"domain": "a.test", "tailscale": True}, "its own name"),
        ({"tailscale": True, "listen": "192.0.2.1:7700"}, "passes requests to 127.0.0.1"),
        ({"tls_key": "key.pem"}, "needs tls_cert"),
    ],
)
def test_a_contradiction_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        GatewaySettings(**given)


def test_advice_for_each_kind_of_address():
    assert "cannot reach" in phone_reach("http://127.0.0.1:7700").advice
    assert "cannot install" in phone_reach("http://192.0.2.1:7700").advice
    assert phone_reach("https://roost.test").advice is None
    assert "`--listen :7700`" in obstacles(GatewaySettings(), "http://192.0.2.1:7700")[0]
    assert not obstacles(GatewaySettings(trusted_proxies=["127.0.0.1"]), "https://roost.test")
