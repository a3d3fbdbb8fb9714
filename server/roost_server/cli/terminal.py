"""`roost terminal`: list, rename, close, read and share terminals."""

import time

import click

from roost_server.cli.client import Client
from roost_server.cli.options import json_option, machine_option, seconds_of
from roost_server.cli.printing import print_json, print_table, printable
from roost_server.terminals.shapes import MAX_SHARE_SECONDS, NewName, NewShare, NewTerminal, ShareLink, ShareView
from roost_vm.errors import RoostError
from roost_vm.link.messages.terminals import ScreenText, TerminalInfo, checked_name


@click.group()
def terminal() -> None:
    """Manage the terminals on your machine. `roost attach` opens one."""


@terminal.command("list")
@machine_option
@json_option
def list_terminals(machine: str | None, as_json: bool) -> None:
    """List the terminals, without waking the machine."""
    found = Client.from_environment().request("GET", "/api/v1/terminals", reply=list[TerminalInfo], machine=machine)
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.name, _state(each), f"{each.cols}x{each.rows}", each.viewers, each.title) for each in found]
        print_table(("NAME", "STATE", "SIZE", "VIEWERS", "TITLE"), rows)
    else:
        click.echo("No terminals. `roost attach` starts one.")


@terminal.command()
@click.argument("name", required=False)
@machine_option
def new(name: str | None, machine: str | None) -> None:
    """Start a terminal without attaching, and print its name."""
    client = Client.from_environment()
    click.echo(client.request("POST", "/api/v1/terminals", NewTerminal(name), reply=TerminalInfo, machine=machine).name)


@terminal.command()
@click.argument("name")
@click.argument("new_name")
@machine_option
def rename(name: str, new_name: str, machine: str | None) -> None:
    """Rename a terminal."""
    Client.from_environment().request("PATCH", _path(name), NewName(new_name), machine=machine)


@terminal.command()
@click.argument("name")
@machine_option
def close(name: str, machine: str | None) -> None:
    """Hang up on a terminal's programs, and forget it."""
    Client.from_environment().request("DELETE", _path(name), machine=machine)


@terminal.command()
@click.argument("name", default="main")
@click.option("--history", type=click.IntRange(min=0), default=0, metavar="LINES", help="Lines of history to add.")
@machine_option
def read(name: str, history: int, machine: str | None) -> None:
    """Print a terminal's screen as plain text."""
    client = Client.from_environment()
    screen = client.request("GET", f"{_path(name)}/screen", reply=ScreenText, history=history, machine=machine)
    click.echo("\n".join(map(printable, screen.text.split("\n"))))


@terminal.command()
@click.argument("name", default="main")
@click.option("--writable", is_flag=True, help="Let them type, and so do anything that you can in the machine.")
@click.option("--expires", default="1h", show_default=True, metavar="TIME", help="Such as 90s, 15m, 8h or 7d.")
@machine_option
def share(name: str, writable: bool, expires: str, machine: str | None) -> None:
    """Print a link that shows a terminal, with its history, to anyone who has it."""
    wish = NewShare(writable, seconds_of(expires, "--expires", MAX_SHARE_SECONDS))
    link = Client.from_environment().request("POST", f"{_path(name)}/shares", wish, reply=ShareLink, machine=machine)
    click.echo(link.url)
    click.echo(f"It is {_rights(link)} until {_until(link)}. `roost terminal unshare {link.id}` ends it.", err=True)


@terminal.command()
@json_option
def shares(as_json: bool) -> None:
    """List your share links."""
    found = Client.from_environment().request("GET", "/api/v1/terminal-shares", reply=list[ShareView])
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.id, each.terminal, _rights(each), _until(each)) for each in found]
        print_table(("ID", "TERMINAL", "ACCESS", "EXPIRES"), rows)
    else:
        click.echo("No share links.")


@terminal.command()
@click.argument("share_id", metavar="ID")
def unshare(share_id: str) -> None:
    """Revoke a share link, and cut off whoever is using it."""
    if not (share_id.isascii() and share_id.isalnum()):
        raise RoostError("That is not a share link's id. `roost terminal shares` lists them.")
    Client.from_environment().request("DELETE", f"/api/v1/terminal-shares/{share_id}")


def _path(name: str) -> str:
    return f"/api/v1/terminals/{checked_name(name)}"


def _state(info: TerminalInfo) -> str:
    return "running" if info.exit_status is None else f"exited {info.exit_status}"


def _rights(link: ShareView) -> str:
    return "writable" if link.writable else "read-only"


def _until(link: ShareView) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(link.expires_at))
