"""`roost machine create`, `fork` and `remove`."""

import shlex

import click

from roost_server.cli.client import Client
from roost_server.cli.options import confirm, discard_option, yes_option
from roost_server.machines.shapes import MachineView
from roost_vm.errors import UnsavedError

MACHINE = "/api/v1/machine"


def _welcome(view: MachineView) -> None:
    click.echo(f"Made {view.name} ({view.driver}). `roost attach --machine {shlex.quote(view.name)}` opens it.")


@click.command()
@click.argument("name")
@click.option("--driver", metavar="NAME", help="The default is that of your primary machine.")
@click.option("--profile", metavar="NAME", help="The image that it starts from.")
def create(name: str, driver: str | None, profile: str | None) -> None:
    """Make another hosted machine, with a fresh disk."""
    body = {"name": name, "driver": driver, "profile": profile}
    _welcome(Client.from_environment().request("POST", "/api/v1/hosted-machines", body, reply=MachineView))


@click.command()
@click.argument("name")
@click.option("--machine", metavar="SOURCE", help="The machine to copy. The default is your primary one.")
@click.option("--checkpoint", metavar="NAME", help="Copy this checkpoint of it, in place of its disk as it is now.")
def fork(name: str, machine: str | None, checkpoint: str | None) -> None:
    """Make a machine with a copy of another's files. No program comes along."""
    body = {"name": name, "checkpoint": checkpoint}
    _welcome(Client.from_environment().request("POST", f"{MACHINE}/fork", body, reply=MachineView, machine=machine))


@click.command()
@click.argument("name")
@yes_option
@discard_option
def remove(name: str, yes: bool, discard_memory: bool) -> None:
    """Delete a hosted machine, or disconnect a computer that you added and leave its files alone."""
    client = Client.from_environment()
    view = client.request("GET", MACHINE, reply=MachineView, machine=name)
    if view.hosted and not view.own:
        confirm(yes, f"This deletes {view.name} with all its files and checkpoints. Conversations and memory stay.")
    path = f"/api/v1/machines/{view.id}"
    try:
        client.request("DELETE", path, discard_memory="true" if discard_memory else None)
    except UnsavedError as error:
        confirm(False, str(error), "--discard-memory")
        client.request("DELETE", path, discard_memory="true")
    click.echo(f"Removed {view.name}.")


MAKING_COMMANDS = (create, fork, remove)
