"""`roost ssh-proxy`: carries an SSH connection between standard input and output and the gateway."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path

import click
import msgspec
from websockets.exceptions import ConnectionClosed

from roost_server.cli.client import Client, Problem, login_path, saved_login
from roost_server.cli.options import machine_option
from roost_vm.descriptors import read_some, write_all
from roost_vm.errors import RoostError, UnavailableError, error_for
from roost_vm.tasks import Tasks


@click.command("ssh-proxy")
@click.argument("url")
@machine_option
@click.option("--login", type=click.Path(path_type=Path), help="The file that `roost login` saved.")
def ssh_proxy(url: str, machine: str | None, login: Path | None) -> None:
    """The ProxyCommand that `roost ssh-config` writes. ssh runs it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is meant for ssh or sftp, and this ends when they do.
    asyncio.run(_carry(_client(url.rstrip("/"), login or login_path()), machine))


def _client(url: str, login: Path) -> Client:
    """A token goes only to the server that it is for."""
    if (saved := saved_login(login)) and saved.url == url:
        return Client(url, saved.token)
    with contextlib.suppress(RoostError):
        if (client := Client.from_environment()).url == url:
            return client
    raise RoostError(f"You are not logged in to {url}. Run `roost login`.")


async def _carry(client: Client, machine: str | None) -> None:
    for descriptor in (0, 1):
        os.set_blocking(descriptor, False)
    async with client.socket("/api/v1/ssh/socket", machine=machine) as socket, Tasks() as tasks:

        async def send() -> None:
            with contextlib.suppress(ConnectionClosed):
                while data := await read_some(0):
                    await socket.send(data)
                await socket.close()

        tasks.spawn(send())
        try:
            async for message in socket:
                if isinstance(message, str):
                    problem = msgspec.json.decode(message, type=Problem)
                    raise error_for(problem.code, problem.message)
                await write_all(1, message)
        except BrokenPipeError:
            pass  # ssh has left.
        except ConnectionClosed:
            raise UnavailableError(f"The connection to {client.url} was lost.") from None
