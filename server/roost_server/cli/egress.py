"""`roost egress`: what your machine may reach, where it went, and the tokens it used."""

import time
from collections.abc import Callable

import click
from msgspec.structs import replace

from roost_server.cli.client import Client
from roost_server.cli.options import json_option
from roost_server.cli.printing import print_json
from roost_server.egress.names import parse_patterns
from roost_server.egress.shapes import Budget, LogEntry, Mode, Policies, Policy, UsageReport
from roost_vm.errors import NotFoundError, RoostError

user_option = click.option("--user", metavar="NAME", help="Change the server's policy for this user (admins only).")
hosts_argument = click.argument("hosts", nargs=-1, required=True)


@click.group()
def egress() -> None:
    """See and set what your machine may reach."""


@egress.command("policy")
@click.argument("mode", required=False, type=click.Choice(["open", "ask", "allowlist"]))
@user_option
def set_mode(mode: Mode | None, user: str | None) -> None:
    """Show the policies, or choose what happens to a host on neither list."""
    _edit(user, lambda policy: replace(policy, mode=mode or policy.mode))


@egress.command("allow")
@hosts_argument
@user_option
def allow_hosts(hosts: tuple[str, ...], user: str | None) -> None:
    """Allow hosts, such as example.org or '*.github.com'."""
    _edit(user, lambda policy: _listed(policy, allow=parse_patterns(hosts)))


@egress.command("deny")
@hosts_argument
@user_option
def deny_hosts(hosts: tuple[str, ...], user: str | None) -> None:
    """Deny hosts."""
    _edit(user, lambda policy: _listed(policy, deny=parse_patterns(hosts)))


@egress.command("forget")
@hosts_argument
@user_option
def forget_hosts(hosts: tuple[str, ...], user: str | None) -> None:
    """Take hosts off both lists."""
    _edit(user, lambda policy: _without(policy, parse_patterns(hosts)))


@egress.command("log")
@click.option("--limit", "-n", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def show_log(limit: int, as_json: bool) -> None:
    """Show your latest connections and requests."""
    entries = Client.from_environment().request("GET", "/api/v1/egress/log", reply=list[LogEntry], limit=limit)
    if as_json:
        print_json(entries)
        return
    for entry in reversed(entries):
        details = (
            f"{entry.method} {entry.host}{entry.path}".strip(),
            entry.status,
            (entry.sent_bytes or entry.received_bytes) and f"{entry.sent_bytes:,} B out, {entry.received_bytes:,} B in",
            entry.secret and f"with {entry.secret}",
            entry.reason,
        )
        when = time.strftime("%m-%d %H:%M:%S", time.localtime(entry.at))
        click.echo("  ".join([when, f"{entry.outcome:9}", *(str(detail) for detail in details if detail)]))


@egress.command("usage")
@click.option("--month", metavar="YYYY-MM")
@json_option
def show_usage(month: str | None, as_json: bool) -> None:
    """Show your tokens by model, and your budget."""
    report = Client.from_environment().request("GET", "/api/v1/usage", reply=UsageReport, month=month)
    if as_json:
        print_json(report)
    else:
        _describe(report)


@egress.command("budget")
@click.argument("user")
@click.argument("tokens")
def set_budget(user: str, tokens: str) -> None:
    """Set a user's monthly budget (admins only). TOKENS is a number, `unlimited` or `default`."""
    number = tokens.replace(",", "").replace("_", "")
    if tokens not in ("unlimited", "default") and not (number.isascii() and number.isdigit()):
        raise RoostError(f"{tokens!r} is not a budget. Give a whole number of tokens, `unlimited` or `default`.")
    client = Client.from_environment()
    path = f"{_admin_path(client, user)}/budget"
    if tokens == "default":
        _describe(client.request("DELETE", path, reply=UsageReport))
    else:
        _describe(
            client.request("PUT", path, Budget(None if tokens == "unlimited" else int(number)), reply=UsageReport)
        )


def _describe(report: UsageReport) -> None:
    budget = "no budget" if report.budget_tokens is None else f"a budget of {report.budget_tokens:,}"
    click.echo(f"{report.month}: {report.spent_tokens:,} tokens on the server's key, with {budget}")
    for each in report.models:
        click.echo(
            f"  {each.model} ({each.payer}'s key): {each.requests:,} requests, {each.input_tokens:,} in, "
            f"{each.output_tokens:,} out, {each.cache_write_tokens:,} cached, {each.cache_read_tokens:,} from cache"
        )


def _without(policy: Policy, hosts: tuple[str, ...]) -> Policy:
    allow, deny = (tuple(host for host in listed if host not in hosts) for listed in (policy.allow, policy.deny))
    return Policy(policy.mode, allow, deny)


def _listed(policy: Policy, allow: tuple[str, ...] = (), deny: tuple[str, ...] = ()) -> Policy:
    rest = _without(policy, allow + deny)
    return Policy(rest.mode, rest.allow + allow, rest.deny + deny)


def _edit(user: str | None, edit: Callable[[Policy], Policy]) -> None:
    client = Client.from_environment()
    path = f"{_admin_path(client, user)}/policy" if user else "/api/v1/egress/policy"
    policies = client.request("GET", path, reply=Policies)
    before = policies.server if user else policies.user
    if (after := edit(before)) != before:
        policies = client.request("PUT", path, after, reply=Policies)
    for whose, policy in (("server", policies.server), (user or "yours", policies.user)):
        click.echo(f"{whose}: {policy.mode}")
        for verb, hosts in (("allow", policy.allow), ("deny", policy.deny)):
            if hosts:
                click.echo(f"  {verb:5} {' '.join(hosts)}")


def _admin_path(client: Client, name: str) -> str:
    for user in client.request("GET", "/api/v1/admin/users"):
        if user["name"] == name:
            return f"/api/v1/admin/users/{user['id']}"
    raise NotFoundError(f"There is no user named {name!r}.")
