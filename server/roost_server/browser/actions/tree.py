"""Writes a page's accessibility tree as indented lines.

Nothing is escaped or cut here, so that a secret in it keeps the spelling by which it is found.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from roost_server.browser.vault.hiding import HIDDEN
from roost_vm.errors import UnavailableError

_STATES = ("checked", "disabled", "expanded", "invalid", "pressed", "selected")
_FIELDS = ("textbox", "searchbox", "spinbutton", "combobox")


class Node(msgspec.Struct):
    role: str = "generic"
    name: str = ""
    ref: str = ""
    text: str = ""
    url: str = ""
    placeholder: str = ""
    cursor: str = ""
    level: int | None = None
    checked: bool | str = False
    disabled: bool = False
    expanded: bool = False
    invalid: bool | str = False
    pressed: bool | str = False
    selected: bool = False
    children: list["Node | str"] = []


def outline(snapshot: object, secret_values: Collection[str]) -> str:
    """`snapshot` is Playwright's. A field that holds one of `secret_values`, however short, shows as hidden."""
    try:
        nodes = msgspec.convert(snapshot, list[Node | str])
        return "\n".join(_lines(nodes, 0, {" ".join(value.split()) for value in secret_values}))
    except (msgspec.ValidationError, RecursionError):
        raise UnavailableError("This page's structure cannot be read. Try a screenshot.") from None


def _lines(nodes: Sequence[Node | str], depth: int, secret_values: Collection[str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield f"{'  ' * depth}{node}"
        elif node.role == "generic" and not (node.name or node.text or node.cursor):
            yield from _lines(node.children, depth, secret_values)
        else:
            yield f"{'  ' * depth}{_line(node, secret_values)}"
            yield from _lines(node.children, depth + 1, secret_values)


def _line(node: Node, secret_values: Collection[str]) -> str:
    states = {name: getattr(node, name) for name in _STATES}
    words = [
        node.ref and f"[{node.ref}]",
        "clickable" if node.role == "generic" and node.cursor else node.role,
        node.name and f'"{node.name}"',
        node.level and f"level={node.level}",
        *(name if state is True else f"{name}={state}" for name, state in states.items() if state),
        node.placeholder and f'placeholder="{node.placeholder}"',
        node.url and f"-> {node.url}",
    ]
    is_secret = node.role in _FIELDS and " ".join(node.text.split()) in secret_values
    return " ".join(word for word in words if word) + (node.text and f": {HIDDEN if is_secret else node.text}")
