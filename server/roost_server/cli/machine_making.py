"""`roost machine create`, `fork`, `changes`, `merge` and `remove`."""

import shlex
from typing import Any

import click

from roost_harness.text import printable
from roost_server.cli.client import Client
from roost_server.cli.options import confirm, discard_option, json_option, yes_option
from roost_server.cli.printing import print_json
from roost_server.machines.shapes import MachineView
from roost_vm.errors import ConflictError, UnmergedError, UnsavedError
from roost_vm.link.messages.forks import ForkMerge, ForkWork

MACHINE = "/api/v1/machine"
OVERRIDES = {UnsavedError: "discard_memory", UnmergedError: "discard_work"}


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


def _insisting(method: str, path: str, body: object = None, reply: Any = None, **query: Any) -> Any:
    """`--yes` does not answer for a loss that only the server knows of."""
    query = {name: "true" if value is True else value or None for name, value in query.items()}
    while True:
        try:
            return Client.from_environment().request(method, path, body, reply=reply, **query)
        except (UnsavedError, UnmergedError) as error:
            override = OVERRIDES[type(error)]
            confirm(False, printable(str(error)), f"--{override.replace('_', '-')}")
            query[override] = "true"


def _look(name: str) -> tuple[str, ForkWork]:
    client = Client.from_environment()
    path = f"/api/v1/forks/{client.request('GET', MACHINE, reply=MachineView, machine=name).id}"
    return path, client.request("GET", path, reply=ForkWork)


def _show(work: ForkWork) -> None:
    lines = [f"{change.kind:9} ~/{change.path}" for change in work.changes]
    lines += [f"and {more} more" for more in [work.change_count - len(work.changes)] if more]
    lines += [f"commits   {work.commits}"] * bool(work.commits)
    lines += [f"left out  ~/{path}" for path in work.left_out]
    click.echo(printable("\n".join(lines)) or "Nothing in the home folder has changed.")


@click.command()
@click.argument("name")
@json_option
def changes(name: str, as_json: bool) -> None:
    """Show what was done in a conversation's fork, and what a merge would leave out."""
    _, work = _look(name)
    print_json(work) if as_json else _show(work)


@click.command()
@click.argument("name")
@click.option("--machine", metavar="TARGET", help="The machine that gets the work. The default is the fork's source.")
@click.option("--keep-both", is_flag=True, help="Merge despite conflicts, and keep both sides of each.")
@yes_option
@discard_option
def merge(name: str, machine: str | None, keep_both: bool, yes: bool, discard_memory: bool) -> None:
    """Merge the work in a conversation's fork into its source, and remove the fork."""
    path, work = _look(name)
    _show(work)
    confirm(yes, f"After the merge {name} is deleted, with what is left out and all that is outside its home folder.")
    body = {"version": work.version, "keep_both": keep_both}
    done: ForkMerge = _insisting(
        "POST", f"{path}/merge", body, ForkMerge, machine=machine, discard_memory=discard_memory
    )
    for line in (*done.notes, *(f"conflict  ~/{path}" for path in done.conflicts)):
        click.echo(printable(line))
    if not done.merged:
        raise ConflictError("Both machines changed those, so nothing was merged. Add --keep-both to get both sides.")
    click.echo(f"Merged and removed {name}.")


@click.command()
@click.argument("name")
@yes_option
@discard_option
@click.option("--discard-work", is_flag=True, help="Go ahead even if a conversation's fork has unmerged work.")
def remove(name: str, yes: bool, discard_memory: bool, discard_work: bool) -> None:
    """Delete a hosted machine, or disconnect a computer that you added and leave its files alone."""
    view = Client.from_environment().request("GET", MACHINE, reply=MachineView, machine=name)
    if view.hosted and not view.own:
        confirm(yes, f"This deletes {view.name} with all its files and checkpoints. Conversations and memory stay.")
    _insisting("DELETE", f"/api/v1/machines/{view.id}", discard_memory=discard_memory, discard_work=discard_work)
    click.echo(f"Removed {view.name}.")


MAKING_COMMANDS = (create, fork, changes, merge, remove)
