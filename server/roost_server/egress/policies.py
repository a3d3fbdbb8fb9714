"""Reads, changes and joins policies, without I/O."""

from collections.abc import Callable, Iterable

from roost_server.egress.rules import parse_allowances, parse_denials
from roost_server.egress.shapes import MAX_RULES, ListChange, Mode, Policy, PolicyChange
from roost_vm.errors import ConflictError, LimitError

_LEAST_STRICT_FIRST: tuple[Mode, ...] = ("open", "ask", "allowlist")


def parse_policy(policy: Policy) -> Policy:
    return Policy(policy.mode, parse_allowances(policy.allow), parse_denials(policy.deny))


def changed(policy: Policy, change: PolicyChange) -> Policy:
    allow = _changed(policy.allow, change.allow, parse_allowances, "allowed")
    deny = _changed(policy.deny, change.deny, parse_denials, "denied")
    return Policy(change.mode or policy.mode, allow, deny)


def joined(configured: Policy, stored: Policy) -> Policy:
    """The stricter mode, and the hosts of both."""
    allow, deny = (*configured.allow, *stored.allow), (*configured.deny, *stored.deny)
    return Policy(_stricter(configured.mode, stored.mode), tuple(dict.fromkeys(allow)), tuple(dict.fromkeys(deny)))


def require_within(configured: Policy, change: PolicyChange) -> None:
    """Refuse a change to the stored policy that joining it with the settings would undo."""
    if change.mode and _stricter(configured.mode, change.mode) != change.mode:
        raise ConflictError(
            f"The server's operator set the mode `{configured.mode}`. Only they can make it less strict."
        )
    # A denial beats an allowance, so a host that moves to the denied ones may stay among the allowed.
    unlisted = set(parse_allowances(change.allow.remove)) - set(parse_allowances(change.deny.add))
    kept = unlisted.intersection(configured.allow) | set(parse_denials(change.deny.remove)) & set(configured.deny)
    if kept:
        raise ConflictError(f"The server's operator listed {', '.join(sorted(kept))}. Only they can take that off.")


def _stricter(first: Mode, second: Mode) -> Mode:
    return max(first, second, key=_LEAST_STRICT_FIRST.index)


def _changed(
    hosts: tuple[str, ...], change: ListChange, parse: Callable[[Iterable[str]], tuple[str, ...]], kind: str
) -> tuple[str, ...]:
    removed = set(parse(change.remove))
    result = tuple(dict.fromkeys([*(host for host in hosts if host not in removed), *parse(change.add)]))
    if len(result) > MAX_RULES:
        raise LimitError(f"The limit of {MAX_RULES} {kind} hosts is reached. Remove some, or use wildcards.")
    return result
