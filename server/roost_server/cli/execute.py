"""`roost exec`: run a command in a machine as if it ran here."""

import asyncio
import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import click
import msgspec

from roost_server.cli.client import Client, Problem
from roost_server.cli.options import machine_option
from roost_server.machines.commands.protocol import MAX_CHUNK_BYTES, PATH, Exited, Run, Took, Window
from roost_vm.errors import RoostError, UnavailableError, error_for
from roost_vm.link.messages.core import Channel
from roost_vm.tasks import Tasks

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@machine_option
@click.option("--cwd", metavar="FOLDER", help="The default is the home folder.")
@click.option("--env", "-e", "variables", metavar="NAME=VALUE", multiple=True)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def execute(machine: str | None, cwd: str | None, variables: tuple[str, ...], command: tuple[str, ...]) -> None:
    """Run a command in your machine. Input, output, signals and the exit status pass through."""
    if bad := next((each for each in variables if "=" not in each[1:]), None):
        raise RoostError(f"--env takes NAME=VALUE, not {bad!r}.")
    try:
        request = msgspec.json.encode(Run(list(command), cwd, dict(each.split("=", 1) for each in variables)))
    except UnicodeError:
        raise RoostError("The command has bytes that are not UTF-8. Send them on standard input instead.") from None
    sys.exit(asyncio.run(_run(Client.from_environment(), machine, request)))


async def _run(client: Client, machine: str | None, request: bytes) -> int:
    from websockets.exceptions import ConnectionClosed

    with contextlib.suppress(ConnectionClosed):
        async with client.socket(PATH, machine=machine) as socket, Tasks() as tasks:
            with contextlib.suppress(ConnectionClosed):  # A refusal may be waiting to be read.
                await socket.send(request, text=True)
            return await _Session(socket, tasks).run()
    raise UnavailableError("The connection to the server was lost, and the command was hung up.")


class _Session:
    def __init__(self, socket: "ClientConnection", tasks: Tasks) -> None:
        self._socket = socket
        self._tasks = tasks
        self._window = Window()
        self._received: asyncio.Queue[bytes | Exited | Exception] = asyncio.Queue()

    async def run(self) -> int:
        for number in FORWARDED_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._forward, number)
        self._tasks.spawn(self._listen())
        self._tasks.spawn(self._send_input())
        while isinstance(item := await self._received.get(), bytes):
            try:
                await asyncio.to_thread(_write, item[0], item[1:])  # A channel's number is its descriptor's.
            except BrokenPipeError:
                return 128 + signal.SIGPIPE
            except OSError as error:
                raise RoostError(f"The command's output cannot be written: {error.strerror}.") from None
            await self._send(Took(len(item) - 1))
        if isinstance(item, Exception):
            raise item
        return item.status

    def _forward(self, number: int) -> None:
        """The command gets the signal. A second one ends this program, and so hangs the command up."""
        self._tasks.spawn(self._send(Channel.SIGNAL.record(bytes([number]))))
        asyncio.get_running_loop().remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)

    async def _send(self, message: bytes | Took) -> None:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):  # `_listen` reports it.
            await self._socket.send(message if isinstance(message, bytes) else msgspec.json.encode(message).decode())

    async def _listen(self) -> None:
        try:
            while True:
                frame = await self._socket.recv()
                message = (
                    frame if isinstance(frame, bytes) else msgspec.json.decode(frame, type=Took | Exited | Problem)
                )
                if isinstance(message, Problem):
                    raise error_for(message.code, message.message)
                self._window.acknowledge(message) if isinstance(message, Took) else self._received.put_nowait(message)
        except Exception as error:
            self._received.put_nowait(error)

    async def _send_input(self) -> None:
        while data := await _abandonable(_read):
            await self._window.reserve(len(data))
            await self._send(Channel.STDIN.record(data))
        await self._send(Channel.STDIN.record())


def _read() -> bytes:
    try:
        select.select([0], [], [])  # It may have been left non-blocking.
        return os.read(0, MAX_CHUNK_BYTES)
    except OSError:
        return b""


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(descriptor, data) :]


async def _abandonable(read: Callable[[], bytes]) -> bytes:
    """Like `asyncio.to_thread`, but the program can end while `read` still waits."""
    loop = asyncio.get_running_loop()
    result: asyncio.Queue[bytes] = asyncio.Queue()

    def work() -> None:
        data = read()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(result.put_nowait, data)

    threading.Thread(target=work, daemon=True).start()
    return await result.get()
