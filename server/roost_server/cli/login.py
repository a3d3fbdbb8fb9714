"""`roost login` and `roost logout`: this computer as one of a user's devices."""

import contextlib
import platform

import click
import msgspec

from roost_server.cli.client import Client, SavedLogin, login_path
from roost_server.store.disk import write_private


@click.command()
@click.argument("link", required=False)
@click.option("--code", help="The pairing code, if LINK is only the server's address.")
def login(link: str | None, code: str | None) -> None:
    """Pair this computer, with a pairing link or a server's address and a code."""
    url, _, linked_code = (link or click.prompt("Pairing link or server address")).partition("#pair=")
    client = Client(url)
    pairing = {"code": code or linked_code or click.prompt("Pairing code"), "device_name": f"CLI on {platform.node()}"}
    paired = client.request("POST", "/api/v1/pair", pairing | {"replaces": _saved_token(client.url)})
    login_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(login_path(), msgspec.json.encode(SavedLogin(client.url, paired["token"])))
    click.echo(f"Logged in to {client.url} as {paired['user']['name']}.")


def _saved_token(url: str) -> str:
    """The token that this computer holds for that server, if any."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(login_path().read_bytes(), type=SavedLogin)
        return saved.token if saved.url == url else ""
    return ""


@click.command()
def logout() -> None:
    """Revoke this computer's token and forget it."""
    client = Client.from_environment()
    current = next(device for device in client.request("GET", "/api/v1/devices") if device["current"])
    client.request("DELETE", f"/api/v1/devices/{current['id']}")
    if login_path().exists() and client.token in login_path().read_text():
        login_path().unlink()
    click.echo(f"Logged out of {client.url}.")
