"""What the lists and the modes say about ports."""

import pytest

from roost_server.egress.policies import changed, parse_policy
from roost_server.egress.shapes import ListChange, Policies, Policy, PolicyChange
from roost_server.egress.verdicts import Destination, PortLimits, Verdict, judge
from roost_vm.errors import RoostError

OPEN = Policy()


def allowing(*rules, mode="open"):
    return Policy(mode, allow=rules)


def verdict(port, user=OPEN, server=OPEN, by_tool=False, any_port=False, **limits):
    return judge(Policies(server, user), Destination("a.test", port, by_tool, any_port), PortLimits(**limits))


@pytest.mark.parametrize(
    ("port", "user", "server", "expected"),
    [
        (80, OPEN, OPEN, Verdict.ALLOWED),
        (80, Policy("ask"), OPEN, Verdict.MUST_ASK),
        (80, OPEN, allowing("a.test", mode="ask"), Verdict.MUST_ASK),
        (80, Policy(deny=("a.test",)), OPEN, Verdict.DENIED_BY_USER),
        (22, OPEN, OPEN, Verdict.MUST_ASK),
        (22, allowing("a.test", "*"), allowing("*"), Verdict.MUST_ASK),
        (22, allowing("a.test:2222", "b.test:22"), OPEN, Verdict.MUST_ASK),
        (22, allowing("*:22"), Policy("ask"), Verdict.ALLOWED),
        (22, allowing("*.test:22", mode="allowlist"), OPEN, Verdict.ALLOWED),
        (22, allowing("a.test", mode="allowlist"), OPEN, Verdict.NOT_ON_USER_LIST),
        (22, allowing("*:22"), allowing("a.test", mode="allowlist"), Verdict.NOT_ON_SERVER_LIST),
        (22, OPEN, allowing("a.test:22", mode="allowlist"), Verdict.ALLOWED),
        (22, Policy("ask"), allowing("a.test:22"), Verdict.MUST_ASK),
        (22, allowing("a.test:22"), Policy(deny=("a.test",)), Verdict.DENIED_BY_SERVER),
        (22, allowing("a.test:22"), Policy(deny=("*:22",)), Verdict.DENIED_BY_SERVER),
        (443, OPEN, Policy(deny=("*:22",)), Verdict.ALLOWED),
        (443, allowing("a.test:22", mode="allowlist"), OPEN, Verdict.NOT_ON_USER_LIST),
        (25, allowing("a.test:25"), allowing("a.test:25"), Verdict.MAIL_PORT),
    ],
)
def test_a_port_must_be_named_or_approved(port, user, server, expected):
    assert verdict(port, user, server) is expected


def test_the_operator_opens_port_25_and_can_close_all_but_443():
    assert verdict(25, allowing("*:25"), allowances=("a.test:25",)) is Verdict.ALLOWED
    assert verdict(25, allowing("*:25"), allowances=("a.test", "b.test:25")) is Verdict.MAIL_PORT
    closed = [verdict(port, allowing("*:22"), https_only=True) for port in (22, 80, 443)]
    assert closed == [Verdict.HTTPS_ONLY, Verdict.HTTPS_ONLY, Verdict.ALLOWED]


def test_tools_still_go_by_name_but_heed_a_rule_for_their_port():
    assert verdict(993, by_tool=True) is Verdict.ALLOWED
    assert verdict(993, by_tool=True, https_only=True) is Verdict.HTTPS_ONLY
    assert verdict(993, by_tool=True, any_port=True, https_only=True) is Verdict.ALLOWED
    for rule in ("a.test", "a.test:993"):
        assert verdict(993, allowing(rule, mode="allowlist"), by_tool=True) is Verdict.ALLOWED
    assert verdict(993, Policy(deny=("*:993",)), by_tool=True) is Verdict.DENIED_BY_USER


def test_each_rule_has_one_spelling():
    typed = (" DB.Example.com.:05432", "a.test:443", "a.test", "*:22", "[2001:DB8::1]:22", "2001:db8::1")
    policy = parse_policy(Policy(allow=typed, deny=typed[1:3]))
    assert policy.allow == ("db.example.com:5432", "a.test", "*:22", "[2001:db8::1]:22", "2001:db8::1")
    assert policy.deny == ("a.test:443", "a.test")
    removal = ListChange(remove=("a.test:443",))
    after = changed(policy, PolicyChange(allow=removal, deny=removal))
    assert ("a.test" in after.allow, after.deny) == (False, ("a.test",))
    assert judge(Policies(OPEN, policy), Destination("2001:db8::1", 22), PortLimits()) is Verdict.ALLOWED


@pytest.mark.parametrize("port", ["0", "65536", "123456", "-1", "ssh", "", "*", "80-90", "٢٢"])
def test_what_is_not_a_port_is_refused(port):
    with pytest.raises(RoostError, match="is not a port"):
        parse_policy(allowing(f"a.test:{port}"))
