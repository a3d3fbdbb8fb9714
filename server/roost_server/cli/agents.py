"""`roost agent`: the agents that can answer in a conversation."""

import shlex
from urllib.parse import quote

import click

from roost_server.cli import known_agents
from roost_server.cli.client import Client
from roost_server.cli.options import machine_option
from roost_server.cli.printing import print_table
from roost_server.conversations.shapes import Agent, NewAgent

AGENTS = "/api/v1/agents"


@click.group()
def agent() -> None:
    """Install, sign in, add and remove the agents that can answer you."""


for _command in (known_agents.install, known_agents.sign_in, known_agents.sign_out):
    agent.add_command(_command)


@agent.command("list")
@machine_option
def list_agents(machine: str | None) -> None:
    """Show your agents and how each is started, and those that you can install."""
    client = Client.from_environment()
    known = {each.name: f"({known_agents.standing(each)})" for each in known_agents.listed(client, machine)}
    rows = [
        (each.name, "yes" * each.default, shlex.join(each.command) or known.get(each.name, "(built in)"))
        for each in client.request("GET", AGENTS, reply=list[Agent])
    ]
    rows += [(name, "", standing) for name, standing in known.items() if all(row[0] != name for row in rows)]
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
@machine_option
def remove(name: str, machine: str | None) -> None:
    """Remove one. Its conversations, settings and login stay, and its program too unless roost installed that."""
    client = Client.from_environment()
    theirs = client.request("GET", AGENTS, reply=list[Agent])
    if any(each.name == name and each.added and not each.command for each in theirs):
        client.request("DELETE", known_agents.path_of(name), machine=machine)
    else:
        client.request("DELETE", f"{AGENTS}/{quote(name, safe='')}")
    click.echo(f"Removed {name}.")
