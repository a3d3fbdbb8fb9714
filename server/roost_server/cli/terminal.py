"""`roost terminal`: list, rename, close, read and share terminals."""

import re
import time
from collections.abc import Sequence

import click
import msgspec

from roost_server.cli.client import Client
from roost_server.terminals.shapes import MAX_SHARE_SECONDS, NewName, NewShare, NewTerminal, ShareLink, ShareView
from roost_vm.errors import RoostError
from roost_vm.link.messages.terminals import ScreenText, TerminalInfo, checked_name

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

on_machine = click.option("--machine", metavar="ID", help="Another of your machines.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def terminal() -> None:
    """Manage the terminals on your machine. `roost attach` opens one."""


@terminal.command("list")
@on_machine
@as_json
def list_terminals(machine: str | None, as_json: bool) -> None:
    """List the terminals, without waking the machine."""
    found = Client.from_environment().request("GET", "/api/v1/terminals", reply=list[TerminalInfo], machine=machine)
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif found:
        rows = [(each.name, _state(each), f"{each.cols}x{each.rows}", str(each.viewers), each.title) for each in found]
        _print_table(("Name", "State", "Size", "Viewers", "Title"), rows)
    else:
        click.echo("No terminals. `roost attach` starts one.")


@terminal.command()
@click.argument("name", required=False)
@on_machine
def new(name: str | None, machine: str | None) -> None:
    """Start a terminal without attaching, and print its name."""
    client = Client.from_environment()
    click.echo(client.request("POST", "/api/v1/terminals", NewTerminal(name), reply=TerminalInfo, machine=machine).name)


@terminal.command()
@click.argument("name")
@click.argument("new_name")
@on_machine
def rename(name: str, new_name: str, machine: str | None) -> None:
    """Rename a terminal."""
    Client.from_environment().request("PATCH", _path(name), NewName(new_name), machine=machine)


@terminal.command()
@click.argument("name")
@on_machine
def close(name: str, machine: str | None) -> None:
    """Hang up on a terminal's programs, and forget it."""
    Client.from_environment().request("DELETE", _path(name), machine=machine)


@terminal.command()
@click.argument("name", default="main")
@click.option("--history", type=click.IntRange(min=0), default=0, metavar="LINES", help="Lines of history to add.")
@on_machine
def read(name: str, history: int, machine: str | None) -> None:
    """Print a terminal's screen as plain text."""
    client = Client.from_environment()
    screen = client.request("GET", f"{_path(name)}/screen", reply=ScreenText, history=history, machine=machine)
    click.echo("\n".join(map(_printable, screen.text.split("\n"))))


@terminal.command()
@click.argument("name", default="main")
@click.option("--writable", is_flag=True, help="Let them type, and so do anything that you can in the machine.")
@click.option("--expires", default="1h", show_default=True, metavar="TIME", help="Such as 90s, 15m, 8h or 7d.")
@on_machine
def share(name: str, writable: bool, expires: str, machine: str | None) -> None:
    """Print a link that shows a terminal, with its history, to anyone who has it."""
    wish = NewShare(writable, _seconds(expires))
    link = Client.from_environment().request("POST", f"{_path(name)}/shares", wish, reply=ShareLink, machine=machine)
    click.echo(link.url)
    click.echo(f"It is {_rights(link)} until {_until(link)}. `roost terminal unshare {link.id}` ends it.", err=True)


@terminal.command()
@as_json
def shares(as_json: bool) -> None:
    """List your share links."""
    found = Client.from_environment().request("GET", "/api/v1/terminal-shares", reply=list[ShareView])
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif found:
        rows = [(each.id, each.terminal, _rights(each), _until(each)) for each in found]
        _print_table(("Id", "Terminal", "Access", "Expires"), rows)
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


def _seconds(text: str) -> int:
    given = re.fullmatch(r"([0-9]{1,9})([smhd])", text)
    seconds = int(given[1]) * UNIT_SECONDS[given[2]] if given else 0
    if not 0 < seconds <= MAX_SHARE_SECONDS:
        raise RoostError(f"--expires takes a time like 15m, 8h or 7d, up to {MAX_SHARE_SECONDS // 86400}d.")
    return seconds


def _state(info: TerminalInfo) -> str:
    return "running" if info.exit_status is None else f"exited {info.exit_status}"


def _rights(link: ShareView) -> str:
    return "writable" if link.writable else "read-only"


def _until(link: ShareView) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(link.expires_at))


def _printable(text: str) -> str:
    """What a machine says must not steer the terminal that shows it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
