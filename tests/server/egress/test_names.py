"""Names that are not ASCII mean what they mean to a browser."""

import pytest

from roost_server.browser.vault.sites import covers, parse_site, writes_for
from roost_server.egress.names import parse_pattern
from roost_server.egress.settings import EgressSettings
from roost_server.settings import read_settings
from roost_server.tools.mail.letters import addresses


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("*.Straße.de", "*.xn--strae-oqa.de"),
        ("βόλος.com", "xn--nxasmm1c.com"),
        ("_a.bu\u0308cher\u3002test\u3002", "_a.xn--bcher-kva.test"),
        ("i❤.ws", "xn--i-7iq.ws"),
    ],
)
def test_a_pattern_has_the_spelling_that_a_browser_dials(typed, name):
    assert parse_pattern(typed) == name


def test_a_login_is_for_its_own_domain_only():
    sites = [parse_site("https://straße.de/login")]
    assert covers(sites, "https://xn--strae-oqa.de/")
    assert not covers(sites, "https://strasse.de/")


@pytest.mark.parametrize("sender", ["straße.de", "codes@straße.de", "xn--strae-oqa.de"])
def test_a_stored_sender_matches_in_either_spelling(sender):
    assert writes_for("codes@xn--strae-oqa.de", "shop.test", [sender])
    assert writes_for("codes@straße.de", "shop.test", [sender])
    assert not writes_for("codes@strasse.de", "shop.test", [sender])


def test_mail_goes_to_the_domain_that_was_named():
    assert addresses(["ada@straße.de"])[0].domain == "xn--strae-oqa.de"


def test_a_policy_list_may_have_one_name_to_a_line(tmp_path):
    environment = {"ROOST_STATE_DIR": str(tmp_path), "ROOST_EGRESS_DENY": "straße.de \r\n*.b.test,\n\nc.test\n"}
    denied = read_settings([EgressSettings], {}, environment).section(EgressSettings).egress_deny
    assert list(map(parse_pattern, denied)) == ["xn--strae-oqa.de", "*.b.test", "c.test"]
