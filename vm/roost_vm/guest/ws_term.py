"""A guest with terminals and nothing else, whose "shell" relays to a ws-term agent through the host.

`serve SOCKET` runs the guest, and `relay` is what each terminal runs.
"""

import asyncio
import contextlib
import os
import shlex
import signal
import sys
import tty
from pathlib import Path

from roost_vm.descriptors import read_some, write_all
from roost_vm.errors import RoostError
from roost_vm.guest import host_socket, terminals
from roost_vm.guest.children import Children
from roost_vm.guest.guest import Guest
from roost_vm.guest.space import PlainSpace
from roost_vm.link import Stream
from roost_vm.link.local import open_host
from roost_vm.link.messages.dial import Keys, OpenAgentLine, Size
from roost_vm.tasks import first_of

RUNTIME_DIR = Path("/run/roost")


async def serve(socket: str) -> None:
    guest = Guest(PlainSpace(Children(), os.environ["HOME"], dict(os.environ)), RUNTIME_DIR)
    shell = RUNTIME_DIR / "relay"
    shell.write_text(f"#!/bin/sh\nexec {shlex.join(guest.space.python)} -m roost_vm.guest.ws_term relay\n")
    shell.chmod(0o755)
    guest.space.shell = str(shell)
    await host_socket.install(guest)
    terminals.install(guest)
    async with await asyncio.start_unix_server(guest.accept, socket):
        await guest.stopping.wait()


async def relay() -> None:
    tty.setraw(0, when=0)  # At once, keeping what was typed already.
    os.set_blocking(0, False)
    try:
        async with open_host(OpenAgentLine()) as line:
            await first_of(_show(line), _type(line), _follow_size(line))
    except RoostError as error:
        sys.exit(f"{error}\r")


async def _show(line: Stream) -> None:
    async for data in line:
        await write_all(1, data)


async def _type(line: Stream) -> None:
    with contextlib.suppress(OSError):
        while data := await read_some(0):
            await line.send(Keys(data))


async def _follow_size(line: Stream) -> None:
    resized = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, resized.set)
    while True:
        size = os.get_terminal_size(0)
        await line.send(Size(size.lines, size.columns))
        await resized.wait()
        resized.clear()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[2]) if sys.argv[1] == "serve" else relay())
