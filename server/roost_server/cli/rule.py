"""`roost rule`."""

from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.cli.options import json_option
from roost_server.cli.printing import print_json, print_table
from roost_server.conversations.shapes import NewRule, Rule

RULES = "/api/v1/rules"


@click.group()
def rule() -> None:
    """What your agent may always do without asking."""


@rule.command("list")
@json_option
def list_rules(as_json: bool) -> None:
    """List them."""
    rules = Client.from_environment().request("GET", RULES, reply=list[Rule])
    if as_json:
        print_json(rules)
    elif rules:
        print_table(
            ("ID", "KIND", "FOR", "PATTERN"), [(each.id, each.kind, each.subject, each.pattern) for each in rules]
        )
    else:
        click.echo("You have no rules.")


@rule.command()
@click.argument("tool", type=click.Choice(["bash", "edit", "write"]))
@click.argument("pattern")
def add(tool: str, pattern: str) -> None:
    """Always allow a command such as 'git status *', or changes at a path such as '~/site/*'."""
    click.echo(Client.from_environment().request("POST", RULES, NewRule("tool", tool, pattern), reply=Rule).id)


@rule.command()
@click.argument("rule_id", metavar="ID")
def remove(rule_id: str) -> None:
    """Be asked about it again."""
    Client.from_environment().request("DELETE", f"{RULES}/{quote(rule_id, safe='')}")
