"""`roost status`, `sleep`, `reset`, `checkpoint` and `machine`: a user's machines, from anywhere."""

import contextlib
import shlex
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.cli.machine_making import MAKING_COMMANDS
from roost_server.cli.machine_service import service_group
from roost_server.cli.options import confirm, discard_option, json_option, machine_option, yes_option
from roost_server.cli.printing import print_json, print_table
from roost_server.machines.shapes import Checkpoint, HostView, Invitation, MachineView
from roost_vm.errors import NoUndoError, RoostError, UnsavedError

MACHINE = "/api/v1/machine"
undo_option = click.option("--no-checkpoint", is_flag=True, help="Take no checkpoint first, so it cannot be undone.")


def _request(method: str, path: str, body: object = None, reply: Any = MachineView, **query: Any) -> Any:
    return Client.from_environment().request(method, path, body, reply=reply, **query)


def _replace_disk(
    path: str, discard_memory: bool, no_checkpoint: bool, body: object = None, machine: str | None = None
) -> Any:
    """`--yes` does not answer for unsaved memory or a checkpoint that failed: whoever gave it knew of neither."""
    waived = {"discard_memory": discard_memory, "no_checkpoint": no_checkpoint}
    query = {name: "true" for name in waived if waived[name]}
    try:
        return _request("POST", path, body, machine=machine, **query)
    except UnsavedError as error:
        confirm(False, str(error), "--discard-memory")
        return _replace_disk(path, True, no_checkpoint, body, machine)
    except NoUndoError as error:
        confirm(False, f"{error} Without one, it cannot be undone.", "--no-checkpoint")
        return _replace_disk(path, discard_memory, True, body, machine)


def _checkpoints(machine: str | None) -> list[Checkpoint]:
    found: list[Checkpoint] = _request("GET", f"{MACHINE}/checkpoints", reply=list[Checkpoint], machine=machine)
    return found


@contextlib.contextmanager
def _saying_how_to_undo(machine: str | None) -> Iterator[None]:
    before = _checkpoints(machine)
    yield
    for each in _checkpoints(machine):
        if each.automatic and each not in before:
            which = ["--machine", machine] if machine else []
            click.echo(f"To undo this: {shlex.join(['roost', 'checkpoint', 'rollback', each.name, *which])}")


def _mib(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:.1f}"


def _describe(view: MachineView) -> None:
    click.echo(f"{view.name} is {view.state}{', kept awake' if view.keep_awake else ''} ({view.driver})")
    for line in filter(None, (view.reason, view.notice)):
        click.echo(line)


@click.command()
@json_option
@machine_option
def status(as_json: bool, machine: str | None) -> None:
    """Show your machine's state, without waking it."""
    view: MachineView = _request("GET", MACHINE, machine=machine)
    if as_json:
        print_json(view)
        return
    _describe(view)
    if view.hosted:
        given = view.resources
        disk = f", {given.disk_gib} GiB of disk"
        click.echo(f"{given.vcpus} vCPUs, {given.memory_mib} MiB{disk}; sleeps after {view.idle_seconds:g} s idle")
    if view.driver == "sandbox":
        click.echo("It shares the host's kernel, and has no sudo or apt.")
    if view.upgrading:
        click.echo("It is being upgraded to a container, which has both.")
    elif view.upgradable:
        click.echo("`roost machine upgrade` gives it both, and keeps your home folder.")
    if view.driver == "container":
        click.echo("It shares the host's kernel.")
    if view.outdated:
        click.echo("`roost machine restart` would give it a newer roost or new resources.")


@click.command()
@click.option("--cold", is_flag=True, help="Turn it off: its programs end, and its files stay.")
@machine_option
def sleep(cold: bool, machine: str | None) -> None:
    """Put your machine to sleep. Anything sent to it wakes it."""
    _describe(_request("POST", f"{MACHINE}/sleep", {"cold": cold}, machine=machine))


@click.command()
@yes_option
@discard_option
@undo_option
@machine_option
def reset(yes: bool, discard_memory: bool, no_checkpoint: bool, machine: str | None) -> None:
    """Give your machine a fresh disk. Conversations, memory and checkpoints stay."""
    confirm(yes, f"This deletes every file on {machine or 'your machine'}.")
    with _saying_how_to_undo(machine):
        _replace_disk(f"{MACHINE}/reset", discard_memory, no_checkpoint, machine=machine)
        click.echo("The machine has a fresh disk.")


@click.group()
def checkpoint() -> None:
    """Keep named copies of your machine's disk, and go back to one."""


@checkpoint.command("take")
@click.argument("name")
@machine_option
def take_checkpoint(name: str, machine: str | None) -> None:
    """Copy the disk. Programs pause meanwhile, and then carry on."""
    taken: Checkpoint = _request("POST", f"{MACHINE}/checkpoints", {"name": name}, Checkpoint, machine=machine)
    click.echo(
        f"Took {taken.name} ({_mib(taken.size_bytes)} MiB, {_mib(taken.size_bytes - taken.shared_bytes)} of them new)."
    )


@checkpoint.command("list")
@json_option
@machine_option
def list_checkpoints(as_json: bool, machine: str | None) -> None:
    """List checkpoints, newest first."""
    found = _checkpoints(machine)
    rows = (
        (
            each.name,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created_at)),
            _mib(each.size_bytes),
            _mib(each.size_bytes - each.shared_bytes),
            "roost" if each.automatic else "you",
        )
        for each in found
    )
    print_json(found) if as_json else print_table(("NAME", "TAKEN", "MIB", "NEW MIB", "BY"), rows)


@checkpoint.command("rollback")
@click.argument("name")
@yes_option
@discard_option
@undo_option
@machine_option
def roll_back(name: str, yes: bool, discard_memory: bool, no_checkpoint: bool, machine: str | None) -> None:
    """Put the disk back as it was at a checkpoint."""
    before: MachineView = _request("GET", MACHINE, machine=machine)
    too = ", and any later upgrade" if before.driver == "container" else ""
    confirm(yes, f"This ends your programs and undoes every change to files since {name}{too}.")
    path = f"{MACHINE}/checkpoints/{quote(name, safe='')}/rollback"
    with _saying_how_to_undo(machine):
        after: MachineView = _replace_disk(path, discard_memory, no_checkpoint, machine=machine)
        again = f", and the machine is a {after.driver} again" if after.driver != before.driver else ""
        click.echo(f"The disk is back at {name}{again}.")


@checkpoint.command("delete")
@click.argument("name")
@machine_option
def delete_checkpoint(name: str, machine: str | None) -> None:
    """Delete a checkpoint."""
    _request("DELETE", f"{MACHINE}/checkpoints/{quote(name, safe='')}", machine=machine)


@click.group("machine")
def machine_group() -> None:
    """List, create, fork, remove, restart, upgrade and size machines."""


for command in (service_group, *MAKING_COMMANDS):
    machine_group.add_command(command)


@machine_group.command("list")
@click.option("--all", "everyone", is_flag=True, help="Every user's. For admins.")
@json_option
def list_machines(everyone: bool, as_json: bool) -> None:
    """List your machines."""
    if everyone:
        host: HostView = _request("GET", "/api/v1/admin/machines", reply=HostView)
        if as_json:
            print_json(host)
            return
        lines = (
            (m.user_name, m.name, m.driver, m.state, m.resources.memory_mib if m.hosted else "") for m in host.machines
        )
        print_table(("USER", "NAME", "DRIVER", "STATE", "MIB"), lines)
        click.echo(f"{host.memory_used_mib} of {host.memory_budget_mib} MiB in use")
        return
    views: list[MachineView] = _request("GET", "/api/v1/machines", reply=list[MachineView])
    names: dict[str | None, str] = {None: ""} | {view.id: view.name for view in views}
    rows = (
        (
            view.name,
            view.driver,
            view.state,
            view.id,
            names.get(view.forked_from, "(removed)"),
            view.conversation_id or "",
        )
        for view in views
    )
    print_json(views) if as_json else print_table(("NAME", "DRIVER", "STATE", "ID", "FORK OF", "CONVERSATION"), rows)


@machine_group.command()
@machine_option
def wake(machine: str | None) -> None:
    """Wake your machine."""
    _describe(_request("POST", f"{MACHINE}/wake", machine=machine))


@machine_group.command()
@machine_option
def restart(machine: str | None) -> None:
    """Boot your machine cold. Its programs end, and it gets the current roost and resources."""
    _describe(_request("POST", f"{MACHINE}/restart", machine=machine))


@machine_group.command()
@yes_option
@discard_option
@undo_option
@machine_option
def upgrade(yes: bool, discard_memory: bool, no_checkpoint: bool, machine: str | None) -> None:
    """Move your sandbox to a container: Debian with sudo and apt. Your home folder comes along."""
    confirm(yes, "This ends your programs. Your home folder is kept.")
    click.echo("Moving. The first move on a server also builds Debian's image, which takes minutes.", err=True)
    with _saying_how_to_undo(machine):
        while _replace_disk(f"{MACHINE}/upgrade", discard_memory, no_checkpoint, machine=machine).driver != "container":
            pass  # Each request waits for a while.
        click.echo("The machine is a container, with sudo and apt.")


@machine_group.command("keep-awake")
@click.argument("wanted", type=click.Choice(["on", "off"]), default="on")
@machine_option
def keep_awake(wanted: str, machine: str | None) -> None:
    """Keep your machine from sleeping when idle, up to the server's ceiling."""
    _describe(_request("PATCH", MACHINE, {"keep_awake": wanted == "on"}, machine=machine))


@machine_group.command("add")
@click.argument("name")
@click.option("--ws-term", is_flag=True, help="For a ws-term agent, in place of `roost connect`.")
def add_machine(name: str, ws_term: bool) -> None:
    """Add a computer of your own, and print what to run on it."""
    body = {"name": name, "kind": "ws-term" if ws_term else "dial-out"}
    click.echo(_request("POST", "/api/v1/machines", body, Invitation).command)


@machine_group.command("token")
@click.argument("name")
def renew_token(name: str) -> None:
    """Revoke an added machine's token, and print what to run on it with a new one."""
    click.echo(_request("POST", f"/api/v1/machines/{quote(name, safe='')}/token", None, Invitation).command)


@machine_group.command("set")
@click.argument("user")
@click.option("--vcpus", metavar="N")
@click.option("--memory-mib", metavar="N")
@click.option("--disk-gib", metavar="N")
@click.option("--idle-seconds", metavar="N")
@click.option("--profile", metavar="NAME")
@click.option("--max-machines", metavar="N")
@click.option("--machine", metavar="NAME", help="Only this one of theirs. The default is all that are hosted.")
def set_resources(user: str, machine: str | None, **options: str | None) -> None:
    """Set a user's resources; `default` goes back to the server's. For admins."""
    body = {name: _value(name, text) for name, text in options.items() if text is not None}
    if not body:
        raise click.UsageError("Give at least one option.")
    view: MachineView = _request("PATCH", f"/api/v1/admin/machines/{quote(user, safe='')}", body, machine=machine)
    click.echo("Saved. It applies at the machine's next cold boot." if view.outdated else "Saved.")


def _value(name: str, text: str) -> object:
    if text == "default":
        return None
    try:
        return text if name == "profile" else float(text) if name == "idle_seconds" else int(text)
    except ValueError:
        raise RoostError(f"--{name.replace('_', '-')} takes a number or `default`, not {text!r}.") from None


@machine_group.command("move")
@click.argument("user")
@click.argument("driver")
@yes_option
@discard_option
@undo_option
@click.option("--machine", metavar="NAME", help="One of their machines. The default is the primary one.")
def move_machine(
    user: str, driver: str, yes: bool, discard_memory: bool, no_checkpoint: bool, machine: str | None
) -> None:
    """Move a user's machine to another driver, with its home folder. For admins."""
    confirm(yes, "This ends the machine's programs, and may lose whatever is outside its home folder.")
    path = f"/api/v1/admin/machines/{quote(user, safe='')}/move"
    _describe(_replace_disk(path, discard_memory, no_checkpoint, {"driver": driver}, machine))
    host: HostView = _request("GET", "/api/v1/admin/machines", reply=HostView)
    theirs = [each for each in host.machines if user in (each.user_id, each.user_name) and each.hosted]
    if rest := [f"{each.name} ({each.driver})" for each in theirs if each.driver != driver]:
        click.echo(f"Their other machines stay where they are: {', '.join(rest)}. Move each with --machine.")
