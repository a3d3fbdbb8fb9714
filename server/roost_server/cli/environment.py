"""`roost env` and `roost dotfiles`: what you bring to each of your machines."""

import time

import click
import msgspec

from roost_server.cli.client import Client
from roost_server.cli.options import json_option, machine_option
from roost_server.cli.printing import print_json, print_table
from roost_server.environment.shapes import (
    DOTFILES_PATH,
    VARIABLES_PATH,
    DotfilesChoice,
    DotfilesView,
    Variable,
    VariableChange,
)
from roost_vm.errors import RoostError

POLL_SECONDS = 0.5
READABLE = "Every program in your machine can read these, the agent too. Keep tokens in `roost secret`."
_STATES = {
    "none": "is not applied to a machine that dials in",
    "waiting": "is applied when the machine next wakes",
    "applying": "is being applied",
    "applied": "is applied",
    "failed": "was not applied",
}


def _encoded(body: object) -> msgspec.Raw:
    try:
        return msgspec.Raw(msgspec.json.encode(body))
    except UnicodeError:
        raise RoostError("An argument has bytes that are not UTF-8. Nothing was changed.") from None


@click.group()
def env() -> None:
    """Set plain environment variables, which your machine can read."""


@env.command("set")
@click.argument("assignments", metavar="NAME=VALUE...", nargs=-1, required=True)
def set_variables(assignments: tuple[str, ...]) -> None:
    """Set variables for programs that start from now on."""
    if any("=" not in each for each in assignments):
        raise click.UsageError("Write each as NAME=VALUE, with no space around the sign.")
    change = VariableChange(set=dict(each.split("=", 1) for each in assignments))
    Client.from_environment().request("PATCH", VARIABLES_PATH, _encoded(change))
    click.echo(f"Set, for programs that start from now on. {READABLE}")


@env.command("list")
@json_option
def list_variables(as_json: bool) -> None:
    """List variables, with their values."""
    variables = Client.from_environment().request("GET", VARIABLES_PATH, reply=list[Variable])
    if as_json:
        print_json(variables)
        return
    rows = ((each.name, "(a secret's placeholder is used)" if each.overridden else each.value) for each in variables)
    print_table(("NAME", "VALUE"), rows)
    click.echo(READABLE, err=True)


@env.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def unset(names: tuple[str, ...]) -> None:
    """Remove variables."""
    Client.from_environment().request("PATCH", VARIABLES_PATH, _encoded(VariableChange(unset=list(names))))


@click.group()
def dotfiles() -> None:
    """Have a git repository of dotfiles applied to each new machine."""


def _describe(view: DotfilesView) -> None:
    click.echo(view.log, nl=False)
    click.echo(f"{view.repository} {_STATES[view.state]}." if view.repository else "You have no dotfiles repository.")


def _choose(client: Client, repository: str, machine: str | None = None) -> None:
    seen = client.request("GET", DOTFILES_PATH, reply=DotfilesView, machine=machine)
    client.request("PUT", DOTFILES_PATH, _encoded(DotfilesChoice(repository, seen.version)))


def _apply(client: Client, machine: str | None) -> None:
    view = client.request("POST", f"{DOTFILES_PATH}/apply", reply=DotfilesView, machine=machine)
    while view.state == "applying":
        time.sleep(POLL_SECONDS)
        view = client.request("GET", DOTFILES_PATH, reply=DotfilesView, machine=machine)
    _describe(view)
    if view.state != "applied":
        raise SystemExit(1)


@dotfiles.command("set")
@click.argument("repository")
@machine_option
def set_repository(repository: str, machine: str | None) -> None:
    """Name the repository, by its address or as OWNER/NAME on GitHub, and apply it now."""
    if not repository.strip():
        raise click.UsageError("The repository is empty. To have none, run `roost dotfiles unset`.")
    client = Client.from_environment()
    _choose(client, repository, machine)
    _apply(client, machine)


@dotfiles.command()
@machine_option
def apply(machine: str | None) -> None:
    """Pull the repository in a machine, and apply it again."""
    _apply(Client.from_environment(), machine)


@dotfiles.command()
@json_option
@machine_option
def show(as_json: bool, machine: str | None) -> None:
    """Show the repository, and what applying it last printed."""
    view = Client.from_environment().request("GET", DOTFILES_PATH, reply=DotfilesView, machine=machine)
    print_json(view) if as_json else _describe(view)


@dotfiles.command("unset")
def unset_repository() -> None:
    """Apply none from now on. The files in your machines stay."""
    _choose(Client.from_environment(), "")
