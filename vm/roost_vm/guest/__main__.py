"""The guest's services as an ordinary process that answers on a Unix socket."""

import argparse
import asyncio
import logging
import os
import signal
from pathlib import Path

import uvloop

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.capture.runtime_files import write_file
from roost_vm.guest.children import Children
from roost_vm.guest.ending import ask_to_end
from roost_vm.guest.space import PlainSpace

NO_SUDO = """#!/bin/sh
cat >&2 <<'END'
This machine is a sandbox, which has no sudo or apt. An upgrade gives it both, and keeps your home folder.
In the app, open Settings, then Machine, and tap Upgrade. Or run `roost machine upgrade --yes` on your computer.
END
exit 1
"""


async def serve(socket: Path, home: str, runtime_dir: Path, capture: bool, sandbox: bool) -> None:
    children = Children()
    guest = await build_guest(PlainSpace(children, home, dict(os.environ)), runtime_dir, capture=capture)
    if sandbox:
        write_file(runtime_dir / "bin/sudo", NO_SUDO, 0o755)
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
    parser.add_argument("--sandbox", action="store_true", help="add a `sudo` that says how to get a real one")
    options = parser.parse_args()
    logging.basicConfig(format="%(name)s: %(message)s")
    runtime_dir = options.runtime or options.socket.parent
    uvloop.run(serve(options.socket, options.home, runtime_dir, options.capture, options.sandbox))


if __name__ == "__main__":
    main()
