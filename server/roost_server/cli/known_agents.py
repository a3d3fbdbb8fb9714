"""`roost agent install`, `sign-in` and `sign-out`: the agents that roost knows."""

import sys
import time
from urllib.parse import quote

import click

from roost_server.agent.known.shapes import PATH, KnownAgentView, SignInTerminal
from roost_server.cli.attach import attach
from roost_server.cli.client import Client
from roost_server.cli.options import machine_option
from roost_vm.errors import RoostError

POLL_SECONDS = 1


def path_of(name: str) -> str:
    return f"{PATH}/{quote(name, safe='')}"


def listed(client: Client, machine: str | None) -> list[KnownAgentView]:
    return client.request("GET", PATH, reply=list[KnownAgentView], machine=machine)


def standing(view: KnownAgentView) -> str:
    if view.state == "installing":
        return f"{view.title}, being installed"
    if view.state != "installed":
        return f"{view.title}, not installed"
    if view.signed_in or (view.tunnelled and view.signed_in is None):
        return f"{view.title}, on your own sign-in"
    return f"{view.title}, on the provider {view.provider}" if view.provider else f"{view.title}, not signed in"


@click.command()
@click.argument("name")
@machine_option
def install(name: str, machine: str | None) -> None:
    """Install claude, codex, opencode or gemini in your machine, from npm."""
    client, shown = Client.from_environment(), ""
    view = client.request("POST", f"{path_of(name)}/install", reply=KnownAgentView, machine=machine)
    while view.state == "installing":
        if view.detail != shown:
            click.echo(shown := view.detail, err=True)
        time.sleep(POLL_SECONDS)
        view = next(each for each in listed(client, machine) if each.name == name)
    if view.state != "installed":
        raise RoostError(view.detail or f"The server restarted before {view.title} was installed. Try again.")
    if view.signed_in or view.provider:
        click.echo(f"Installed {standing(view)}. Talk to it with: roost send --agent {name} TEXT")
    else:
        click.echo(
            f"Installed {view.title}. Now run `roost agent sign-in {name}`, or add a provider with "
            f"`roost provider add NAME --api {view.apis[0]} --url URL`."
        )


@click.command("sign-in")
@click.argument("name")
@machine_option
@click.pass_context
def sign_in(context: click.Context, name: str, machine: str | None) -> None:
    """Sign an installed agent in to your own account, by its own flow. The login stays in your machine."""
    begun = Client.from_environment().request("POST", f"{path_of(name)}/sign-in", reply=SignInTerminal, machine=machine)
    if sys.stdin.isatty():
        context.invoke(attach, terminal=begun.terminal, machine=machine)
    else:
        click.echo(f"The sign-in has begun. Go on with: roost attach {begun.terminal}")


@click.command("sign-out")
@click.argument("name")
@machine_option
def sign_out(name: str, machine: str | None) -> None:
    """End an agent's login in your machine, so that it uses your providers again."""
    Client.from_environment().request("DELETE", f"{path_of(name)}/sign-in", machine=machine)
    click.echo(f"{name} is signed out.")
