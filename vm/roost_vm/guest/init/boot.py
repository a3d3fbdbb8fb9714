"""Init's life: prepare the system, and serve the host until it asks for a shutdown."""

import gc
import logging
import socket
from pathlib import Path

import uvloop

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.ending import ask_to_end
from roost_vm.guest.init import disk, freezing, system, template, transports
from roost_vm.guest.init.docker.daemon import Daemon
from roost_vm.guest.init.space import SealedSpace
from roost_vm.image import layout


def run(listener: socket.socket | None) -> None:
    """Without a vsock `listener`, the link is on the serial port."""
    logging.basicConfig(format="%(name)s: %(message)s")
    system.prepare()
    children = Children()
    uvloop.run(_serve(children, SealedSpace(children), listener))


async def _serve(children: Children, space: SealedSpace, listener: socket.socket | None) -> None:
    children.reap_orphans()
    docker = Daemon(space)
    guest = await build_guest(space, Path(layout.RUNTIME), capture=True, is_starting=docker.is_restoring)
    freezing.install(guest)

    def begin() -> None:
        space.start()
        docker.start(guest.provisioned)

    template.install(guest, space, begin) if disk.is_placeholder() else begin()
    gc.freeze()  # The collector then leaves start-up's objects alone.
    gc.enable()
    guest.tasks.spawn(transports.serve_vsock(guest, listener) if listener else transports.serve_serial(guest))
    try:
        await guest.stopping.wait()
        await docker.stop()
        await ask_to_end()
    finally:
        await guest.close()
