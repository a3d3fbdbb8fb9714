"""The help of the `tools` command, written from the namespaces for one role."""

from collections.abc import Iterable, Mapping

import msgspec

from roost_harness.text import headline, printable
from roost_server.tools.actions import Action, Namespace, Use
from roost_server.tools.command.arguments import Option, options_of
from roost_server.tools.context import Role

SUMMARY_CHARS = 120
MAX_NAMED_ACTIONS = 16
_AGENTS = {"main": "the main agent", "task": "a task agent"}
_HOW_TO_DELEGATE = {
    "main": "Start a task agent to do it.",
    "task": "Ask the main agent to do it, in your report or with `tools agent-message send`.",
}
_USAGE = """\
tools NAMESPACE ACTION [--option VALUE]...   Run an action on the host. The result is JSON
tools help NAMESPACE [ACTION]                Show its actions, or an action's options
tools async list | wait [ID]                 Calls that run in the background or wait for an approval

Repeat an option to give a list. The VALUE - reads stdin. --json OBJECT gives several options at once.
* may wait for the user's approval, so allow it a long timeout."""
ASYNC = """\
tools async list                       Calls that have not ended, and recent ones that ran unattended
tools async wait [ID] [--seconds N]    Wait for a call and print its result; without ID, for all that have not ended
"""


def use_of(namespace: Namespace, action: Action, role: Role) -> Use:
    return Use.UNAVAILABLE if namespace.unavailable else action.traits.use(role)


def obstacle(namespace: Namespace, action: Action, role: Role) -> str | None:
    """Why this role cannot run the action, if it cannot."""
    path = f"`{namespace.name} {action.name}`"
    match use_of(namespace, action, role):
        case Use.EXECUTABLE:
            return None
        case Use.DELEGATED:
            return f"{path} is delegated: {_AGENTS[role]} does not run it. {_HOW_TO_DELEGATE[role]}"
        case Use.UNAVAILABLE if namespace.unavailable:
            return f"{path} is unavailable. {namespace.unavailable}"
        case Use.UNAVAILABLE:
            return f"{path} is unavailable to {_AGENTS[role]}."


def overview(namespaces: Mapping[str, Namespace], role: Role) -> str:
    lines = [_USAGE, "", f"Namespaces, for {_AGENTS[role]}:"]
    for namespace in namespaces.values():
        lines.append(f"  {namespace.name}: {_summary(namespace.description)}")
        for use, actions in _grouped(namespace, role):
            names = [_marked(action) for action in actions[:MAX_NAMED_ACTIONS]]
            more = f" and {len(actions) - len(names)} more" if len(actions) > len(names) else ""
            lines.append(f"      {use.value}: {', '.join(names)}{more}")
        if namespace.unavailable:
            lines.append(f"      {namespace.unavailable}")
    return _text(lines)


def of_namespace(namespace: Namespace, role: Role) -> str:
    lines = [f"tools {namespace.name} ACTION [--option VALUE]...", "", namespace.description]
    if namespace.unavailable:
        lines.append(namespace.unavailable)
    for use, actions in _grouped(namespace, role):
        advice = f" {_HOW_TO_DELEGATE[role]}" if use is Use.DELEGATED else ""
        lines += ["", f"{use.value.capitalize()} for {_AGENTS[role]}:{advice}"]
        lines += _columns([(_marked(action), _summary(action.description)) for action in actions])
    return _text([*lines, "", f"* may wait for the user's approval. Options: tools help {namespace.name} ACTION"])


def of_action(namespace: Namespace, action: Action, role: Role) -> str:
    options, traits = options_of(action.schema), action.traits
    usage = [_usage(option) if option.required else f"[{_usage(option)}]" for option in options]
    lines = [" ".join(["tools", namespace.name, action.name, *usage]), "", action.description]
    if options:
        lines += ["", *_columns([(_usage(option), _explained(option)) for option in options])]
    if any((option.item or option).kind in ("object", None) for option in options):
        lines += ["", f"Schema: {msgspec.json.encode(action.schema).decode()}"]
    lines += ["", obstacle(namespace, action, role) or f"Executable for {_AGENTS[role]}."]
    if traits.approval or traits.asks:
        lines.append("It waits for the user's approval, unless a rule of theirs allows it.")
    if traits.background:
        lines.append("It runs in the background and prints an id for `tools async wait`.")
    return _text(lines)


def _grouped(namespace: Namespace, role: Role) -> list[tuple[Use, list[Action]]]:
    groups = [(use, [each for each in namespace.actions if use_of(namespace, each, role) is use]) for use in Use]
    return [(use, actions) for use, actions in groups if actions]


def _marked(action: Action) -> str:
    return action.name + ("*" if action.traits.approval or action.traits.asks else "")


def _summary(description: str) -> str:
    return headline(description.strip().partition("\n")[0], SUMMARY_CHARS)


def _usage(option: Option) -> str:
    if option.kind == "boolean":
        return option.flag.replace("--", "--no-", 1) if option.schema.get("default") is True else option.flag
    value = option.item or option
    named = {"string": "TEXT", "integer": "N", "number": "N"}.get(value.kind or "", "JSON")
    return f"{option.flag} {'|'.join(map(str, value.choices)) or named}{'...' if option.item else ''}"


def _explained(option: Option) -> str:
    default = option.schema.get("default")
    shown = f" Default: {default}." if default not in (None, "", []) and not isinstance(default, bool) else ""
    return headline(f"{option.schema.get('description', '')}{shown}", 1000)


def _columns(rows: list[tuple[str, str]]) -> list[str]:
    width = min(max(len(left) for left, _ in rows), 32)
    return [f"  {left:<{width}}  {right}".rstrip() for left, right in rows]


def _text(lines: Iterable[str]) -> str:
    return printable("\n".join(lines)) + "\n"
