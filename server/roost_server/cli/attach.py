"""`roost attach`: one of the machine's terminals in this one, through any number of dropped connections."""

import asyncio
import contextlib
import signal
import sys
import time
from typing import TYPE_CHECKING

import click
import msgspec

from roost_server.cli.attach_tty import DetachKey, LocalConsole
from roost_server.cli.client import Client
from roost_server.cli.options import machine_option
from roost_server.terminals.channel import Item
from roost_server.terminals.console import ConsoleViewer
from roost_vm.errors import UnavailableError
from roost_vm.link.messages import terminals as wire
from roost_vm.tasks import first_of, within

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.05, 3.0
NOTICE_SECONDS = 1.0
"""A drop that is mended sooner than this is not mentioned."""
PING_SECONDS = 3.0
UNANSWERED_PINGS = 3
FLUSH_SECONDS = 1.0
"""How long a detach waits for the keys before it to arrive."""
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class ChannelToServer:
    def __init__(self, socket: "ClientConnection") -> None:
        self._socket = socket
        self._decoder = msgspec.json.Decoder(wire.ToViewer)
        self._unanswered = 0

    async def send(self, item: Item) -> None:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):  # `receive` ends too, after any error that the server sent.
            await self._socket.send(item if isinstance(item, bytes) else msgspec.json.encode(item).decode())

    async def receive(self) -> Item | None:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):
            while True:
                frame = await self._socket.recv()
                self._unanswered = 0
                with contextlib.suppress(msgspec.DecodeError):  # A newer server may have more to say.
                    item: Item = frame if isinstance(frame, bytes) else self._decoder.decode(frame)
                    return item
        return None

    async def ping(self) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            await self.send(wire.Ping())

    async def silence(self) -> None:
        """Return once the path seems dead. TCP could take many minutes to say so."""
        while self._unanswered < UNANSWERED_PINGS:
            self._unanswered += 1
            await asyncio.sleep(PING_SECONDS)


async def stay_attached(client: Client, viewer: ConsoleViewer) -> None:
    """Return when the shell ends. A server that cannot be reached is an error only the first time."""
    pause = FIRST_RETRY_SECONDS
    while True:
        heard_at = viewer.heard_at
        try:
            async with client.socket("/api/v1/terminal") as socket:
                channel = ChannelToServer(socket)
                try:
                    await channel.send(viewer.attach_message())
                    await first_of(viewer.converse(channel), channel.ping(), channel.silence())
                finally:
                    socket.transport.abort()  # A polite close would wait on a dead path.
        except UnavailableError:
            if not viewer.was_attached:
                raise
        if viewer.exit_status is not None:
            return
        pause = FIRST_RETRY_SECONDS if viewer.heard_at > heard_at else min(pause * 1.5, LAST_RETRY_SECONDS)
        if (away := time.time() - viewer.heard_at) >= NOTICE_SECONDS and viewer.heard_at == heard_at:
            await viewer.notice(f"No connection for {away:.0f} s. Trying again…")
        await asyncio.sleep(pause)


async def run(client: Client, name: str, machine: str | None, key: DetachKey | None) -> int:
    console = LocalConsole(key)
    viewer = ConsoleViewer(console, name, machine)
    signals: asyncio.Queue[int] = asyncio.Queue()
    status = 0

    async def detach() -> None:
        await console.detached.wait()
        with contextlib.suppress(TimeoutError):
            await within(viewer.input_down_to(0), FLUSH_SECONDS)

    async def signalled() -> None:
        nonlocal status
        status = 128 + await signals.get()

    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    with console.raw():
        try:
            await first_of(stay_attached(client, viewer), viewer.take_input(), detach(), signalled())
        finally:
            console.write_now(viewer.display.leave())
    if viewer.was_closed:
        click.echo(f"The terminal {viewer.name} was closed.", err=True)
    if viewer.exit_status is not None:
        return viewer.exit_status
    if console.detached.is_set() and viewer.was_attached:
        click.echo(f"Detached. `roost attach {viewer.name}` goes back.", err=True)
    return status


@click.command()
@click.argument("terminal", default="main")
@machine_option
@click.option("--detach-key", default="ctrl-]", show_default=True, metavar="KEY", help="A control key, or `none`.")
def attach(terminal: str, machine: str | None, detach_key: str) -> None:
    """Open a terminal on your machine, starting it on first use.

    It keeps running when you detach or the connection drops. If its shell ends, so does this, with the same status.
    """
    key = None if detach_key == "none" else DetachKey(detach_key)
    sys.exit(asyncio.run(run(Client.from_environment(), wire.checked_name(terminal), machine, key)))
