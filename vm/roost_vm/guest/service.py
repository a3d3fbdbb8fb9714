"""The guest's services as an ordinary service on a rented VM, which the server dials by WebSocket.

`prepare`, run as root, leads the VM's names to the captured address. `serve PORT` then runs as the user. It asks for
no token: the provider's proxy lets only the server reach the port.
"""

import contextlib
import ctypes
import logging
import os
import sys
from pathlib import Path

import uvloop
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import WebSocketException

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.ending import ask_to_end
from roost_vm.guest.space import PlainSpace
from roost_vm.link.message_pipe import MessagePipe
from roost_vm.redirection import CAPTURE_ADDRESS, prepare_network
from roost_vm.tasks import first_of

RUNTIME_DIR = Path("/run/roost")
PR_SET_CHILD_SUBREAPER = 36
IDLE_FIELDS = (3, 4, 7)
"""In the first line of /proc/stat: idle, waiting for I/O, and stolen."""


def prepare(home: Path = Path("/home/user")) -> None:
    prepare_network()
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    resolver = Path("/etc/resolv.conf")
    resolver.unlink(missing_ok=True)  # It may be a link, or not writable.
    resolver.write_text(f"nameserver {CAPTURE_ADDRESS}\n")
    for folder in (RUNTIME_DIR, Path("/memory")):
        folder.mkdir(exist_ok=True)
        os.chown(folder, home.stat().st_uid, home.stat().st_gid)


class WholeVm(PlainSpace):
    """Everything on the VM is the user's."""

    def cpu_seconds(self) -> float:
        ticks = [int(field) for field in Path("/proc/stat").read_text().partition("\n")[0].split()[1:9]]
        return sum(each for index, each in enumerate(ticks) if index not in IDLE_FIELDS) / os.sysconf("SC_CLK_TCK")

    async def sync(self, before_snapshot: bool) -> None:
        await self.spawn(["sync", "--file-system", self.home]).wait()


async def serve_host(port: int) -> None:
    children = Children()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # so that daemons are asked to end too
    children.reap_orphans()
    guest = await build_guest(WholeVm(children, str(Path.home()), dict(os.environ)), RUNTIME_DIR, capture=True)

    async def answer(connection: ServerConnection) -> None:
        pipe = MessagePipe()
        with contextlib.suppress(WebSocketException):
            await first_of(pipe.carry(connection, connection.send), guest.serve(pipe))

    # No Origin is allowed, which keeps out pages in a browser that runs on the VM.
    async with serve(answer, "0.0.0.0", port, origins=[None], compression=None, close_timeout=1):
        await guest.stopping.wait()
        await ask_to_end()
        await guest.close()


if __name__ == "__main__":
    logging.basicConfig(format="%(name)s: %(message)s")
    prepare() if sys.argv[1] == "prepare" else uvloop.run(serve_host(int(sys.argv[2])))
