"""`roost agent`: the agents that can answer in a conversation."""

import shlex
from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.cli.printing import print_table
from roost_server.conversations.shapes import Agent, NewAgent

AGENTS = "/api/v1/agents"


@click.group()
def agent() -> None:
    """List, add and remove the agents that can answer you."""


@agent.command("list")
def list_agents() -> None:
    """Show your agents, and how each is started."""
    rows = [
        (each.name, "yes" * each.default, shlex.join(each.command) or "(built in)")
        for each in Client.from_environment().request("GET", AGENTS, reply=list[Agent])
    ]
    print_table(("NAME", "DEFAULT", "COMMAND"), rows)


@agent.command()
@click.argument("name")
@click.argument("command", nargs=-1, required=True)
@click.option("--asking-mode", default="", metavar="ID", help="Its own mode in which it asks before it acts.")
def add(name: str, command: tuple[str, ...], asking_mode: str) -> None:
    """Add a program in your machine that speaks the Agent Client Protocol. Put `--` before its COMMAND."""
    Client.from_environment().request("POST", AGENTS, NewAgent(name, list(command), asking_mode))
    click.echo(f"Added {name}. Talk to it with: roost send --agent {name} TEXT")


@agent.command()
@click.argument("name")
def default(name: str) -> None:
    """Let NAME answer in new conversations."""
    Client.from_environment().request("PATCH", "/api/v1/agent", {"agent": name})
    click.echo(f"{name} answers in new conversations.")


@agent.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove one that you added. Its conversations and its files stay."""
    Client.from_environment().request("DELETE", f"{AGENTS}/{quote(name, safe='')}")
    click.echo(f"Removed {name}.")
