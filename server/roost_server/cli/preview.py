"""`roost preview`: open a port of the machine in a browser, and share it."""

import sys
import time

import click

from roost_server.cli.client import Client
from roost_server.cli.options import json_option, machine_option, seconds_of
from roost_server.cli.printing import print_json, print_table
from roost_server.previews.shapes import MAX_SHARE_SECONDS, NewPreviewShare, OpenPreview, PreviewLink, PreviewShareView
from roost_vm.errors import NotFoundError, RoostError

SHARES = "/api/v1/preview-shares"


class PortFirst(click.Group):
    """`roost preview PORT` is short for `roost preview open PORT`."""

    ignore_unknown_options = True  # They are left for `open`.

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_short = not args[0].isalpha()  # A mistyped command is still reported as one.
        return super().resolve_command(ctx, ["open", *args] if is_short else args)


@click.group(cls=PortFirst)
def preview() -> None:
    """Open and share the web servers in your machine. `roost preview PORT` prints your own link."""


@preview.command("open")
@click.argument("port")
@machine_option
def open_port(port: str, machine: str | None) -> None:
    """Print a link that lets one browser of yours into PORT."""
    wish = OpenPreview(_port(port))
    click.echo(
        Client.from_environment().request("POST", "/api/v1/previews", wish, reply=PreviewLink, machine=machine).url
    )
    if sys.stdout.isatty():
        click.echo("It works once, within a minute. `roost preview share` makes a link for others.", err=True)


@preview.command()
@click.argument("port")
@click.option("--public", is_flag=True, help="For anyone who has the link, and for webhooks.")
@click.option("--for", "lifetime", default="7d", show_default=True, metavar="TIME", help="Such as 15m, 8h or 30d.")
@machine_option
def share(port: str, public: bool, lifetime: str, machine: str | None) -> None:
    """Print a link to PORT for the signed-in users of this server."""
    wish = NewPreviewShare(_port(port), public, seconds_of(lifetime, "--for", MAX_SHARE_SECONDS))
    link = Client.from_environment().request("POST", SHARES, wish, reply=PreviewShareView, machine=machine)
    click.echo(link.url)
    click.echo(f"It is for {_audience(link)} until {_until(link)}. `roost preview revoke {link.id}` ends it.", err=True)
    if link.warning:
        click.echo(link.warning, err=True)


@preview.command("list")
@click.option("--machine", metavar="NAME", help="Only this machine's. The default is all.")
@json_option
def list_links(machine: str | None, as_json: bool) -> None:
    """List your share links."""
    found = Client.from_environment().request("GET", SHARES, reply=list[PreviewShareView], machine=machine)
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.id, each.machine_name, each.port, _audience(each), _until(each), each.url) for each in found]
        print_table(("ID", "MACHINE", "PORT", "FOR", "EXPIRES", "LINK"), rows)
    else:
        click.echo("No share links. `roost preview share PORT` makes one.")


@preview.command()
@click.argument("share_id", metavar="ID")
@click.option("--machine", metavar="NAME", help="Only if the link is this machine's.")
def revoke(share_id: str, machine: str | None) -> None:
    """Revoke a share link, given its ID or the link itself, and cut off whoever is using it."""
    client = Client.from_environment()
    found = client.request("GET", SHARES, reply=list[PreviewShareView], machine=machine)
    link = next((each for each in found if share_id in (each.id, each.url)), None)
    if link is None:
        raise NotFoundError("You have no such link. `roost preview list` shows yours.")
    client.request("DELETE", f"{SHARES}/{link.id}")
    click.echo(f"Revoked the link to port {link.port}.")


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and 1 <= int(text) <= 65535):
        raise RoostError(f"{text!r} is not a port. Give a number from 1 to 65535.")
    return int(text)


def _audience(link: PreviewShareView) -> str:
    return "anyone" if link.public else "signed-in users"


def _until(link: PreviewShareView) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(link.expires_at))
