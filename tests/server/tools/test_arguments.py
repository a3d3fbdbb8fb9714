"""A command line read by a JSON Schema."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost_server.tools.actions import Action, Namespace
from roost_server.tools.command import manual
from roost_server.tools.command.arguments import UsageError, parse

SCHEMA = {
    "properties": {
        "text": {"type": "string"},
        "page_size": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "draft": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "level": {"$ref": "#/$defs/Level"},
        "filter": {"type": "object"},
        "loop": {"$ref": "#/$defs/Loop"},
    },
    "additionalProperties": False,
    "$defs": {"Level": {"enum": ["1", "high"]}, "Loop": {"$ref": "#/$defs/Loop"}},
}


@pytest.mark.parametrize(
    ("argv", "arguments"),
    [
        (["--text", "007"], {"text": "007"}),
        (["--text", "-"], {"text": "from stdin"}),
        (["--text=-"], {"text": "-"}),
        (["--text", "--not an option"], {"text": "--not an option"}),
        (["--text=--draft"], {"text": "--draft"}),
        (["--page-size", "-3"], {"page_size": -3}),
        (["--page_size=3"], {"page_size": 3}),
        (["--draft", "--level", "1"], {"draft": True, "level": "1"}),
        (["--no-draft"], {"draft": False}),
        (["--draft", "false"], {"draft": False}),
        (["--tags", "1", "--tags", '["b", "c"]'], {"tags": ["1", "b", "c"]}),
        (["--filter", '{"a": 1}', "--loop", "x"], {"filter": {"a": 1}, "loop": "x"}),
        (["--json", '{"page_size": null}', "--text", ""], {"page_size": None, "text": ""}),
    ],
)
def test_values_take_the_schemas_types(argv, arguments):
    assert parse(SCHEMA, argv, "from stdin") == arguments


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["--txt", "a"], "Did you mean --text?"),
        (["--text", "two", "words"], "'words' follows no option"),
        (["--text"], "--text needs a value"),
        (["--text", "--draft"], "--text needs a value"),
        (["--text", "a", "--text", "b"], "given twice"),
        (["--page-size", "true"], "a whole number"),
        (["--level", "low"], "one of 1, high"),
        (["--filter", "{"], "a JSON object"),
        (["--json", "[]"], "a JSON object"),
        (["--json", '{"other": 1}'], "no option other"),
    ],
)
def test_a_mistake_is_named(argv, message):
    with pytest.raises(UsageError, match=message):
        parse(SCHEMA, argv)


def test_required_options_are_all_named():
    with pytest.raises(UsageError, match="needs --text and --page-size"):
        parse(SCHEMA | {"required": ["text", "page_size"]}, [])


WORDS = st.sampled_from(["type", "items", "anyOf", "enum", "$ref", "default", "array", "string", "#/properties/a", "a"])
JSON = st.recursive(WORDS | st.none() | st.integers(), lambda each: st.lists(each) | st.dictionaries(WORDS, each))


@given(JSON, JSON, st.sampled_from(["x", "1", "[1]", "{}"]))
def test_no_schema_breaks_the_help_or_the_parser(option, required, value):
    schema = {"properties": {"a": option}, "required": required}
    action = Action("act", "", schema, dict, None)
    assert "--a" in manual.of_action(Namespace("space", "", [action]), action, "main")
    with contextlib.suppress(UsageError):
        parse(schema, ["--a", value, "--a", value])


VALUES = {
    "string": st.text("a1 -=é") | st.sampled_from(["1", "true", "null"]),
    "integer": st.integers(-(2**63), 2**63),
    "boolean": st.booleans(),
}


@given(st.sampled_from(list(VALUES)), st.sampled_from(["plain", "nullable", "referred", "listed"]), st.data())
def test_a_value_arrives_as_it_was_typed_however_its_type_is_declared(kind, form, data):
    value, plain = data.draw(VALUES[kind]), {"type": kind}
    declared = {
        "plain": plain,
        "nullable": {"anyOf": [plain, {"type": "null"}]},
        "referred": {"$ref": "#/$defs/a"},
        "listed": {"type": "array", "items": plain},
    }
    schema = {"properties": {"a": declared[form]}, "$defs": {"a": plain}}
    typed = value if kind == "string" else json.dumps(value)
    assert parse(schema, [f"--a={typed}"]) == {"a": [value] if form == "listed" else value}
