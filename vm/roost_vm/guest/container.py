"""The guest as PID 1 of a container, where it is root and starts programs as the user.

Usage: python -m roost_vm.guest.container LISTENER_FD LOCK_FD
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import stat
import sys
from pathlib import Path

import uvloop

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.ending import ask_to_end
from roost_vm.guest.space import PlainSpace
from roost_vm.image import layout
from roost_vm.image.architecture import architecture_named


class ContainerSpace(PlainSpace):
    def __init__(self, children: Children) -> None:
        path = f"{layout.HOME}/.local/bin:{os.environ['PATH']}"
        own = {"USER": layout.USER_NAME, "LOGNAME": layout.USER_NAME, "PATH": path}
        super().__init__(children, layout.HOME, dict(os.environ) | own)
        self.python = architecture_named().python(layout.SYSTEM)
        with contextlib.suppress(OSError):  # It is there, unless the user has removed it.
            os.makedirs(self.home)
            os.chown(self.home, layout.USER_ID, layout.USER_ID)

    def _prepare_child(self, tty: bool) -> None:
        super()._prepare_child(tty)
        for number in range(3):
            if stat.S_ISFIFO(os.fstat(number).st_mode) or os.isatty(number):  # or it could not open /dev/stdout
                os.fchown(number, layout.USER_ID, -1)
        os.initgroups(layout.USER_NAME, layout.USER_ID)
        os.setresgid(layout.USER_ID, layout.USER_ID, layout.USER_ID)
        os.setresuid(layout.USER_ID, layout.USER_ID, layout.USER_ID)


async def serve(listener: socket.socket) -> None:
    children = Children()
    children.reap_orphans()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 gets only the signals that it handles.
    guest = await build_guest(ContainerSpace(children), Path(layout.RUNTIME), capture=True)
    # The socket's name is a path of the host's, which must not be looked up here.
    server = await asyncio.start_unix_server(guest.accept, sock=listener, cleanup_socket=False)
    try:
        await guest.stopping.wait()
        await ask_to_end()
    finally:
        server.close()
        await guest.close()


def main(listener: int, lock: int) -> None:
    for descriptor in (listener, lock):
        os.set_inheritable(descriptor, False)
    logging.basicConfig(format="%(name)s: %(message)s")
    uvloop.run(serve(socket.socket(fileno=listener)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
