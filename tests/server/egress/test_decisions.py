"""The decisions that need no I/O: names, policies, injection and what may use the shared key."""

import base64
import json

import pytest

from roost_server.egress.injection import inject, parse_secret
from roost_server.egress.names import matches, parse_host, parse_pattern
from roost_server.egress.shapes import NewSecret, Policies, Policy
from roost_server.egress.verdicts import Destination, PortLimits, Verdict, judge
from roost_server.inference.formats import MESSAGES
from roost_server.inference.screening import screen_request
from roost_vm.errors import ForbiddenError, RoostError, TooLargeError
from tests.support.clients.egress import MESSAGE


@pytest.mark.parametrize(
    ("text", "host"),
    [("Example.COM.", "example.com"), ("bücher.example", "xn--bcher-kva.example"), ("[0:0::1]", "::1"), ("a_b", "a_b")],
)
def test_a_host_has_one_spelling(text, host):
    assert parse_host(text) == host


@pytest.mark.parametrize(
    "text",
    ["", ".", "a..b", "a b", "a\n", "a\0.b", "a/b", "a:1", "u@a", "-a", "127.1", "0x7f000001", "fe80::1%lo", "a" * 64],
)
def test_what_is_not_a_host_is_refused(text):
    with pytest.raises(RoostError, match="not a host name"):
        parse_host(text)


def test_a_wildcard_matches_whole_labels_below_its_name():
    hosts = ["example.com", "a.example.com", "a.b.example.com", "notexample.com", "example.com.evil.test"]
    assert [host for host in hosts if matches(parse_pattern("*.Example.com"), host)] == hosts[1:3]
    assert all(matches("*", host) for host in hosts)


HOST = ("a.test",)


@pytest.mark.parametrize(
    ("server", "user", "verdict"),
    [
        (Policy(), Policy(), Verdict.ALLOWED),
        (Policy(allow=HOST, deny=("*.test",)), Policy(allow=HOST), Verdict.DENIED_BY_SERVER),
        (Policy("allowlist"), Policy(allow=HOST), Verdict.NOT_ON_SERVER_LIST),
        (Policy("allowlist"), Policy("ask"), Verdict.NOT_ON_SERVER_LIST),
        (Policy("allowlist", HOST), Policy(), Verdict.ALLOWED),
        (Policy("allowlist", HOST), Policy(deny=HOST), Verdict.DENIED_BY_USER),
        (Policy("allowlist", HOST), Policy("allowlist"), Verdict.NOT_ON_USER_LIST),
        (Policy("ask"), Policy(), Verdict.MUST_ASK),
        (Policy("ask", HOST), Policy(), Verdict.ALLOWED),
        (Policy("ask"), Policy(allow=HOST), Verdict.ALLOWED),
        (Policy(), Policy("ask"), Verdict.MUST_ASK),
        (Policy(), Policy(allow=HOST, deny=("*",)), Verdict.DENIED_BY_USER),
    ],
)
def test_a_host_must_pass_both_policies(server, user, verdict):
    assert judge(Policies(server, user), Destination("a.test"), PortLimits()) is verdict


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.mark.parametrize(
    ("sent", "passed"),
    [
        ("token roost-placeholder-github", "token real"),
        ("Bearer roost-placeholder-github", "Bearer real"),
        (basic("x:roost-placeholder-github"), basic("x:real")),
        (basic("roost-placeholder-github:"), basic("real:")),
        ("Bearer roost-placeholder-github2", None),
        ("Bearer brought", None),
        (basic("me:brought"), None),
        ("Basic !é", None),
    ],
)
def test_only_the_placeholder_is_swapped_and_only_in_its_own_header(sent, passed):
    echoed = ("user-agent", "roost-placeholder-github")
    headers, used = inject([echoed, ("authorization", sent)], [parse_secret("github", NewSecret("real"))])
    assert headers == [echoed, ("authorization", passed or sent)]
    assert used == (["github"] if passed else [])


@pytest.mark.parametrize(
    ("name", "new", "words"),
    [
        ("My Key", NewSecret("x", hosts=HOST), "name"),
        ("key", NewSecret("x"), "Name the hosts"),
        ("key", NewSecret("x", hosts=("*.com",)), "Name the hosts"),
        ("key", NewSecret("x", hosts=("api.anthropic.com",)), "model key"),
        ("key", NewSecret("x", hosts=HOST, header="Host"), "cannot carry"),
        ("key", NewSecret("x", hosts=HOST, variable="A;B"), "variable"),
        ("github", NewSecret("x", username="a'b"), "user name"),
        ("github", NewSecret(" \n"), "empty"),
        ("github", NewSecret("x\r\nhost: y"), "one line"),
    ],
)
def test_a_bad_secret_is_refused_with_the_cause(name, new, words):
    with pytest.raises(RoostError, match=words):
        parse_secret(name, new)


def test_only_inference_endpoints_pass():
    passing = ["POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/claude-x.1"]
    refused = ["GET /v1/messages", "POST /v1/messages/batches", "GET /v1/models/..", "GET /v1/models/%2e%2e"]
    refused += ["GET /v1/models/a/../../files", "POST /v1/messages/", "POST //v1/messages", "GET /v1/files"]
    assert [line for line in passing + refused if MESSAGES.is_inference(*line.split())] == passing


def body(*blocks, **fields):
    content = {"messages": [{"role": "user", "content": list(blocks)}]} if blocks else {}
    return json.dumps(MESSAGE | content | fields).encode()


STORED = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}


@pytest.mark.parametrize(
    "request_body",
    [
        body(thread={"type": "continue"}),
        body(container="container_1"),
        body(mcp_servers=[{"url": "https://a.test"}]),
        body(resumption={"type": "enabled", "token": "t"}),
        body(invented_next_year=1),
        body(tools=[{"type": "code_execution_20260521", "name": "code_execution"}]),
        body(STORED),
        body({"type": "tool_result", "content": [STORED]}),
        body(thread={"type": "create"}).replace(b"thread", b"\\u0074hread"),
    ],
)
def test_a_body_that_reaches_stored_objects_is_refused(request_body):
    with pytest.raises(ForbiddenError, match="stored at the provider"):
        screen_request(request_body)


def test_the_same_names_pass_in_text_tool_inputs_and_schemas():
    tool = {"name": "t", "input_schema": {"properties": {"file_id": {"type": "string"}}}}
    blocks = {"type": "text", "text": json.dumps(STORED)}, {"type": "tool_use", "input": STORED}
    request = body(*blocks, tools=[tool], thread=None, later=1)
    assert json.loads(screen_request(request, ["later"]).body) == json.loads(request)


def test_diagnostics_about_an_earlier_message_are_dropped():
    assert json.loads(screen_request(body(diagnostics={"previous_message_id": "msg_1"})).body) == MESSAGE


def test_the_provider_gets_what_was_checked_when_a_name_appears_twice():
    assert screen_request(b'{"thread": {"type": "create"}, "thread": null}').body == b'{"thread":null}'


def test_a_body_that_is_too_costly_to_parse_is_refused():
    with pytest.raises(TooLargeError, match="JSON values"):
        screen_request(b'{"messages":[' + b"[]," * 600_000 + b"[]]}")
    with pytest.raises(RoostError, match="not a JSON object"):
        screen_request(b'{"messages":' + b"[" * 100_000 + b"]" * 100_000 + b"}")


@pytest.mark.parametrize("host", ["raw.githubusercontent.com", "gist.github.com", "codeload.github.com"])
def test_a_github_token_goes_to_githubs_other_hosts(host):
    assert host in parse_secret("github", NewSecret("real")).hosts


@pytest.mark.parametrize(
    ("host", "variable"),
    [("octo.ghe.com", "GH_TOKEN"), ("*.octo.ghe.com", "GH_TOKEN"), ("git.notghe.com", "GH_ENTERPRISE_TOKEN")],
)
def test_gh_finds_the_placeholder_in_the_variable_that_it_reads_for_that_host(host, variable):
    assert parse_secret("work", NewSecret("real", "github", [host])).variable == variable
