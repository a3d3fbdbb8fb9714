"""`roost egress`: what your machine may reach, where it went, and the tokens it used."""

import time

import click

from roost_server.cli.client import Client
from roost_server.cli.options import json_option
from roost_server.cli.printing import print_json
from roost_server.egress.rules import spelled
from roost_server.egress.shapes import ListChange, LogEntryView, Mode, Policies, PolicyChange, ServerPolicyView
from roost_server.inference.shapes import DefaultBudget, NewBudget, UsageReport
from roost_vm.errors import NotFoundError, RoostError

user_option = click.option("--user", metavar="NAME", help="Change the server's policy for this user (admins only).")
server_option = click.option("--server", is_flag=True, help="Change the server's policy for everyone (admins only).")
hosts_argument = click.argument("hosts", nargs=-1, required=True)


@click.group()
def egress() -> None:
    """See and set what your machine may reach."""


@egress.command("policy")
@click.argument("mode", required=False, type=click.Choice(["open", "ask", "allowlist"]))
@user_option
@server_option
def set_mode(mode: Mode | None, user: str | None, server: bool) -> None:
    """Show the policies, or choose what happens to a host on neither list."""
    _change(user, server, PolicyChange(mode) if mode else None)


@egress.command("allow")
@hosts_argument
@user_option
@server_option
def allow_hosts(hosts: tuple[str, ...], user: str | None, server: bool) -> None:
    """Allow hosts, such as example.org, '*.github.com', db.example.org:5432 or '*:22'. No port means 443."""
    _change(user, server, PolicyChange(allow=ListChange(add=hosts), deny=ListChange(remove=hosts)))


@egress.command("deny")
@hosts_argument
@user_option
@server_option
def deny_hosts(hosts: tuple[str, ...], user: str | None, server: bool) -> None:
    """Deny hosts on every port, or on one: example.org, example.org:80, '*:22'."""
    _change(user, server, PolicyChange(allow=ListChange(remove=hosts), deny=ListChange(add=hosts)))


@egress.command("forget")
@hosts_argument
@user_option
@server_option
def forget_hosts(hosts: tuple[str, ...], user: str | None, server: bool) -> None:
    """Take hosts off both lists."""
    _change(user, server, PolicyChange(allow=ListChange(remove=hosts), deny=ListChange(remove=hosts)))


@egress.command("log")
@click.option("--limit", "-n", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def show_log(limit: int, as_json: bool) -> None:
    """Show your latest connections and requests."""
    entries = Client.from_environment().request("GET", "/api/v1/egress/log", reply=list[LogEntryView], limit=limit)
    if as_json:
        print_json(entries)
        return
    for entry in reversed(entries):
        details = (
            f"{entry.method} {spelled(entry.host, entry.port)}{entry.path}".strip(),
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
    number = (
        None if tokens == "default" else _parse_tokens(tokens, "a whole number of tokens, `unlimited` or `default`")
    )
    client = Client.from_environment()
    path = f"{_admin_path(client, user)}/budget"
    version = client.request("GET", path, reply=UsageReport).version
    if tokens == "default":
        _describe(client.request("DELETE", path, reply=UsageReport, version=version))
    else:
        _describe(client.request("PUT", path, NewBudget(number, version), reply=UsageReport))


@egress.command("default-budget")
@click.argument("tokens", required=False)
def set_default_budget(tokens: str | None) -> None:
    """Show or set the monthly budget of users who have none (admins only). TOKENS is a number or `unlimited`."""
    client, path = Client.from_environment(), "/api/v1/admin/budget"
    budget = client.request("GET", path, reply=DefaultBudget)
    if tokens is not None:
        new = NewBudget(_parse_tokens(tokens, "a whole number of tokens or `unlimited`"), budget.version)
        budget = client.request("PUT", path, new, reply=DefaultBudget)
    click.echo(
        f"The default budget is {'unlimited' if budget.tokens is None else f'{budget.tokens:,} tokens a month'}."
    )


def _parse_tokens(text: str, choices: str) -> int | None:
    number = text.replace(",", "").replace("_", "")
    if text != "unlimited" and not (number.isascii() and number.isdigit()):
        raise RoostError(f"{text!r} is not a budget. Give {choices}.")
    return None if text == "unlimited" else int(number)


def _describe(report: UsageReport) -> None:
    budget = "no budget" if report.budget_tokens is None else f"a budget of {report.budget_tokens:,}"
    click.echo(f"{report.month}: {report.spent_tokens:,} tokens on the server's key, with {budget}")
    for each in report.models:
        click.echo(
            f"  {each.model} ({each.payer}'s key): {each.requests:,} requests, {each.input_tokens:,} in, "
            f"{each.output_tokens:,} out, {each.cache_write_tokens:,} cached, {each.cache_read_tokens:,} from cache"
        )


def _change(user: str | None, server: bool, change: PolicyChange | None) -> None:
    if user and server:
        raise RoostError("Give --user for one user's policy or --server for everyone's, and not both.")
    client, method = Client.from_environment(), "PATCH" if change else "GET"
    if server:
        shown = [("server", client.request(method, "/api/v1/admin/policy", change, reply=ServerPolicyView).policy)]
    else:
        path = f"{_admin_path(client, user)}/policy" if user else "/api/v1/egress/policy"
        policies = client.request(method, path, change, reply=Policies)
        shown = [("server", policies.server), (user or "yours", policies.user)]
    for whose, policy in shown:
        click.echo(f"{whose}: {policy.mode}")
        for verb, hosts in (("allow", policy.allow), ("deny", policy.deny)):
            if hosts:
                click.echo(f"  {verb:5} {' '.join(hosts)}")


def _admin_path(client: Client, name: str) -> str:
    for user in client.request("GET", "/api/v1/admin/users"):
        if user["name"] == name:
            return f"/api/v1/admin/users/{user['id']}"
    raise NotFoundError(f"There is no user named {name!r}.")
