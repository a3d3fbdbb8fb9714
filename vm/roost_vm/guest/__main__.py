"""The guest's services as an ordinary process that answers on a Unix socket."""

import argparse
import asyncio
import logging
import os
import signal
from pathlib import Path

import uvloop

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.ending import ask_to_end
from roost_vm.guest.space import PlainSpace


async def serve(socket: Path, home: str, runtime_dir: Path, capture: bool) -> None:
    children = Children()
    guest = await build_guest(PlainSpace(children, home, dict(os.environ)), runtime_dir, capture=capture)
    if os.getpid() == 1:
        children.reap_orphans()
        # PID 1 gets only the signals that it handles, so with none the user cannot end it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    else:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, guest.stopping.set)
    socket.unlink(missing_ok=True)
    server = await asyncio.start_unix_server(guest.accept, socket)
    try:
        await guest.stopping.wait()
        await ask_to_end()
    finally:
        server.close()
        await guest.close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m roost_vm.guest", description=__doc__)
    parser.add_argument("--socket", type=Path, required=True)
    parser.add_argument("--home", default=os.path.expanduser("~"))
    parser.add_argument("--runtime", type=Path, help="for sockets and launchers (default: beside the socket)")
    parser.add_argument("--capture", action="store_true", help="lead every name and port to the host")
    options = parser.parse_args()
    logging.basicConfig(format="%(name)s: %(message)s")
    uvloop.run(serve(options.socket, options.home, options.runtime or options.socket.parent, options.capture))


if __name__ == "__main__":
    main()
