"""`roost connect`: offer this computer as another machine of its user."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path
from urllib.parse import quote

import click

from roost_server.cli.client import Client
from roost_server.machines.shapes import Invitation, MachineView
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link.messages.dial import TOKEN_PREFIX
from roost_vm.tasks import first_of

RETRY_SECONDS = 3


@click.command()
@click.option("--name", help="What the app calls it. The default is its host name.")
@click.option("--home", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Where terminals start.")
def connect(name: str | None, home: Path | None) -> None:
    """Offer this computer's terminals, files and ports, with your rights, through the server.

    ROOST_TOKEN is the machine's token from `roost machine add`. With your own login instead, the machine is added
    for you. It dials out, so it needs no open port, and it redials until you stop it.
    """
    if sys.platform != "linux":
        raise RoostError("`roost connect` runs on Linux only.")
    client = Client.from_environment()
    token = client.token if client.token.startswith(TOKEN_PREFIX) else _register(client, name or socket.gethostname())
    asyncio.run(_serve(client.url, token, (home or Path.home()).resolve()))


def _report(news: str) -> None:
    with contextlib.suppress(OSError):  # Its terminal may have gone, and its own terminals must not.
        click.echo(news, err=True)


def _register(client: Client, name: str) -> str:
    """Add the machine, or take the place of the one with this name, and return its token."""
    told = False
    while True:
        try:
            known = client.request("GET", "/api/v1/machines", reply=list[MachineView])
            for view in known:
                if view.name == name and view.driver == "dial-out":
                    return client.request("POST", f"/api/v1/machines/{quote(view.id)}/token", reply=Invitation).token
            return client.request("POST", "/api/v1/machines", {"name": name}, reply=Invitation).token
        except UnavailableError as error:
            if not told:
                _report(f"{error} Trying again.")
            told = True
            time.sleep(RETRY_SECONDS)


async def _serve(url: str, token: str, home: Path) -> None:
    from roost_vm.guest.dial import serve_this_computer

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    environment = {name: value for name, value in os.environ.items() if name != "ROOST_TOKEN"}
    await first_of(serve_this_computer(url, token, home, environment, _report), stopping.wait())
