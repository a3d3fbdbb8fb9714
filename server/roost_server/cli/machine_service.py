"""`roost machine service`: the programs that a machine keeps running."""

import asyncio
import contextlib
from urllib.parse import quote

import click
import msgspec

from roost_server.cli.client import Client, Problem
from roost_server.cli.options import json_option, machine_option
from roost_server.cli.printing import print_json, print_table
from roost_server.services.shapes import DEFAULT_LINES, PATH, NewService, ServiceOutput, ServiceView
from roost_vm.errors import RoostError, UnavailableError, error_for


def _path(name: str, *rest: str) -> str:
    return "/".join([PATH, quote(name, safe="", errors="replace"), *rest])


def _describe(view: ServiceView) -> None:
    ports = f", on port {' and '.join(map(str, view.ports))}" if view.ports else ""
    click.echo(f"{view.name} is {view.state}{ports}.")


def _order(name: str, verb: str, machine: str | None) -> None:
    _describe(Client.from_environment().request("POST", _path(name, verb), reply=ServiceView, machine=machine))


@click.group("service")
def service_group() -> None:
    """Keep programs running in your machine, through crashes and boots."""


@service_group.command("add")
@click.argument("name")
@click.option("--cwd", metavar="FOLDER", default="~", help="In the machine. The default is the home folder.")
@machine_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def add(name: str, cwd: str, machine: str | None, command: tuple[str, ...]) -> None:
    """Start a command and keep it running. Put `--` before the command."""
    try:
        body = msgspec.Raw(msgspec.json.encode(NewService(name, list(command), cwd)))
    except UnicodeError:
        raise RoostError("The command has bytes that are not UTF-8. Put it in a script in the machine.") from None
    _describe(Client.from_environment().request("POST", PATH, body, reply=ServiceView, machine=machine))


@service_group.command("list")
@json_option
@machine_option
def list_services(as_json: bool, machine: str | None) -> None:
    """List services, without waking the machine."""
    views = Client.from_environment().request("GET", PATH, reply=list[ServiceView], machine=machine)
    rows = (
        (each.name, each.state, ",".join(map(str, each.ports)), each.restarts, each.cwd, each.command) for each in views
    )
    print_json(views) if as_json else print_table(("NAME", "STATE", "PORTS", "RESTARTS", "FOLDER", "COMMAND"), rows)


@service_group.command()
@click.argument("name")
@click.option(
    "--lines", "-n", type=click.IntRange(0), default=DEFAULT_LINES, metavar="N", help="How many, from the end."
)
@click.option("--follow", "-f", is_flag=True, help="Go on printing, and keep the machine awake.")
@machine_option
def logs(name: str, lines: int, follow: bool, machine: str | None) -> None:
    """Print what a service has printed."""
    client = Client.from_environment()
    if follow:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_follow(client, name, lines, machine))
    else:
        output = client.request("GET", _path(name, "log"), reply=ServiceOutput, lines=lines, machine=machine)
        click.echo(output.text, nl=False)


async def _follow(client: Client, name: str, lines: int, machine: str | None) -> None:
    from websockets.exceptions import ConnectionClosed

    with contextlib.suppress(ConnectionClosed):
        async with client.socket(_path(name, "log", "live"), lines=lines, wake="true", machine=machine) as socket:
            async for data in socket:
                message = msgspec.json.decode(data, type=ServiceOutput | Problem)
                if isinstance(message, Problem):
                    raise error_for(message.code, message.message)
                click.echo(message.text, nl=False)
    raise UnavailableError("The connection to the server was lost. Run the command again.")


@service_group.command()
@click.argument("name")
@machine_option
def restart(name: str, machine: str | None) -> None:
    """End a service and start it again."""
    _order(name, "restart", machine)


@service_group.command()
@click.argument("name")
@machine_option
def stop(name: str, machine: str | None) -> None:
    """End a service, until you start it."""
    _order(name, "stop", machine)


@service_group.command()
@click.argument("name")
@machine_option
def start(name: str, machine: str | None) -> None:
    """Start a service that is stopped."""
    _order(name, "start", machine)


@service_group.command()
@click.argument("name")
@machine_option
def remove(name: str, machine: str | None) -> None:
    """End a service, and forget it and its log. Its files stay."""
    Client.from_environment().request("DELETE", _path(name), machine=machine)
