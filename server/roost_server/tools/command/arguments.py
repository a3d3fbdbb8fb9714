"""Reads an action's options from its JSON Schema, and a command line by those options.

A schema may come from any MCP server. So only its top level is looked at, and none of its patterns is run.
"""

import difflib
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from roost_harness.text import headline
from roost_server.tools.actions import Json
from roost_vm.errors import RoostError

MAX_SCHEMA_HOPS = 4
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a JSON array"),
    "object": ((dict,), "a JSON object"),
}


class UsageError(RoostError):
    code = "usage"


@dataclass(frozen=True)
class Option:
    name: str
    schema: Json
    required: bool = False
    item: "Option | None" = None
    """What it is a list of, if it is one."""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def kind(self) -> str | None:
        """None if it may have several types."""
        kinds = [kind for kind in _listed(self.schema.get("type")) if kind != "null"]
        if not kinds and self.choices and all(isinstance(choice, str) for choice in self.choices):
            return "string"
        return kinds[0] if len(kinds) == 1 and isinstance(kinds[0], str) and kinds[0] in _TYPES else None

    @property
    def choices(self) -> list[Any]:
        return _listed(self.schema.get("enum"))

    def read(self, text: str) -> object:
        if self.kind == "string":
            return text
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            value = text
        return [self.item.read(text)] if self.item and not isinstance(value, list) else value

    def check(self, value: object) -> None:
        shown = headline(str(value), 40)
        if value is None and not self.required:
            return
        if self.kind and type(value) not in _TYPES[self.kind][0]:
            raise UsageError(f"{self.flag} takes {_TYPES[self.kind][1]}, not {shown!r}.")
        if self.choices and value not in self.choices:
            raise UsageError(f"{self.flag} takes one of {', '.join(map(str, self.choices))}, not {shown!r}.")
        if self.item and isinstance(value, list):
            for each in value:
                self.item.check(each)


def options_of(schema: Json) -> list[Option]:
    required = _listed(schema.get("required"))
    options = []
    for name, each in _object(schema.get("properties")).items():
        plain = _plain(each, schema)
        is_list = Option(name, plain).kind == "array"
        item = Option(name, _plain(plain.get("items"), schema), required=True) if is_list else None
        options.append(Option(name, plain, name in required, item))
    return options


def parse(schema: Json, argv: Sequence[str], stdin: str = "") -> Json:
    """`--name VALUE` or `--name=VALUE`. A VALUE of `-` in a word of its own stands for `stdin`."""
    options = {option.flag: option for option in options_of(schema)}
    arguments: Json = {}
    words = deque(argv)
    while words:
        word = words.popleft()
        flag, joined, text = word.partition("=")
        flag = flag.replace("_", "-")
        option, negated = options.get(flag), options.get(flag.replace("--no-", "--", 1))
        if not option and not joined and negated and negated.kind == "boolean":
            option, text = negated, "false"
        elif not option and flag != "--json":
            if not word.startswith("--"):
                raise UsageError(f"{headline(word, 40)!r} follows no option. Write --name VALUE, and quote spaces.")
            raise UsageError(f"There is no option {headline(flag, 40)}.{nearest(flag, options)}")
        elif not joined and option and option.kind == "boolean":
            text = words.popleft() if words and words[0] in ("true", "false") else "true"
        elif not joined:
            if not words or words[0] in options:
                raise UsageError(f"{flag} needs a value.")
            text = stdin if (text := words.popleft()) == "-" else text
        if option:
            _put(arguments, option, option.read(text))
        else:
            arguments |= _whole(text)
    _check(options.values(), arguments, open_ended=schema.get("additionalProperties") is not False)
    return arguments


def nearest(word: str, known: Iterable[str]) -> str:
    found = difflib.get_close_matches(word[:100], list(known), n=1)
    return f" Did you mean {found[0]}?" if found else ""


def _put(arguments: Json, option: Option, value: Any) -> None:
    if option.name not in arguments:
        arguments[option.name] = value
    elif option.item and isinstance(arguments[option.name], list):
        arguments[option.name] += value
    else:
        raise UsageError(f"{option.flag} is given twice.")


def _whole(text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"--json takes a JSON object: {error}.") from None


def _check(options: Iterable[Option], arguments: Json, open_ended: bool) -> None:
    named = {option.name: option for option in options}
    if missing := [option.flag for name, option in named.items() if option.required and name not in arguments]:
        raise UsageError(f"This needs {' and '.join(missing)}.")
    for name, value in arguments.items():
        if name in named:
            named[name].check(value)
        elif not open_ended:
            raise UsageError(f"There is no option {headline(name, 40)}.{nearest(name, named)}")


def _plain(schema: object, root: Json) -> Json:
    """With local references followed, and "this or null" taken as "this"."""
    plain = dict(_object(schema))
    for _ in range(MAX_SCHEMA_HOPS):
        if isinstance(reference := plain.pop("$ref", None), str):
            section, _slash, name = reference.removeprefix("#/").partition("/")
            plain = _object(_object(root.get(section)).get(name)) | plain
        elif len(kept := [each for each in _listed(plain.get("anyOf")) if each != {"type": "null"}]) == 1:
            del plain["anyOf"]
            plain = _object(kept[0]) | plain
    return plain


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
