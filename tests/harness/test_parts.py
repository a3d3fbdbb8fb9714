"""The parts of the harness that do no I/O, and what importing it costs."""

import io
import subprocess
import sys
import typing

import pytest

from roost_harness import failures, repositories
from roost_harness.console import Printer
from roost_harness.contract import ModelError
from roost_harness.models import DEFAULT_MODEL, MODELS
from roost_harness.replies import ReplyBuilder
from roost_vm.errors import RoostError
from roost_vm.link.messages.agent_chat import NewDelta, NewEntry
from roost_vm.link.messages.agent_events import Delta, Entry, Reply, Repository, Retrying


def test_pauses_double_obey_the_server_and_stay_bounded():
    overloaded = failures.explain(529, {}, {})
    assert [failures.pause_before(attempt, overloaded, 10, 0) for attempt in range(1, 6)] == [10, 20, 40, 60, 60]
    assert failures.pause_before(1, failures.explain(429, {}, {"retry-after": "7"}), 1, 0) == 7
    assert failures.pause_before(1, failures.explain(429, "<html>", {"retry-after": "nan"}), 1, 0) == 1
    with pytest.raises(ModelError, match="tried 6 times"):
        failures.pause_before(6, overloaded, 1, 0)


def test_a_reply_survives_split_surrogates_bad_arguments_and_unknown_events():
    builder = ReplyBuilder("m")
    for event in [
        {"type": "message_start", "message": {"usage": {"input_tokens": 3, "cache_read_input_tokens": 90}}},
        {"type": "something_new", "what": 1},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "\ud83d"}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "\ude42"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "input": {}}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{oops"}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 2}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    ]:
        builder.feed(event)
    reply = builder.finish()
    assert reply.content == [{"type": "text", "text": "🙂"}, {"type": "tool_use", "input": {"invalid_json": "{oops"}}]
    assert (reply.usage.context_tokens, reply.usage.spent_tokens) == (100, 19)


@pytest.mark.parametrize(
    "typed",
    [
        "ada/app.git",
        " https://github.com/ada/app.git/ ",
        "git@github.com:ada/app.git",
        "ssh://git@github.com/ada/app.git",
    ],
)
def test_repositories_are_spelled_as_https(typed):
    repository = repositories.normalize(Repository(typed))
    assert (repository.url, repositories.name_of(repository)) == ("https://github.com/ada/app.git", "app")


@pytest.mark.parametrize(
    "repository",
    [Repository("--upload-pack=x"), Repository("file:///etc"), Repository("a/b", "-f"), Repository("a/b", "x y")],
)
def test_other_addresses_and_branches_are_refused(repository):
    with pytest.raises(RoostError):
        repositories.normalize(repository)


def test_the_terminal_gets_each_word_once_and_no_control_sequence():
    words = io.StringIO()
    printer = Printer(words, io.StringIO())
    for each in [
        Delta("text", "Half"),
        Retrying("Overloaded.", 2, 6, 1),
        Delta("text", "One "),
        Delta("text", "One two", offset=0),
        Reply([{"type": "text", "text": "One two \x1b]52;c;x\x07"}], "end_turn", "m"),
    ]:
        printer.show(NewDelta("c", each) if isinstance(each, Delta) else NewEntry("c", Entry(1, 0, each)))
    assert words.getvalue() == "Half\nOne two ]52;c;x\n"


@pytest.mark.e2e
def test_the_offered_models_are_the_sdks():
    from anthropic.types import Model

    assert {DEFAULT_MODEL, *MODELS} <= set(typing.get_args(typing.get_args(Model)[0]))


@pytest.mark.e2e
def test_neither_the_server_nor_the_daemon_imports_the_sdk_to_start():
    check = "import sys, roost_server.agent.part, roost_harness.daemon; sys.exit('anthropic' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
