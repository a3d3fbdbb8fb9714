"""Boot: prepare the system, serve the host until it asks for a shutdown, and power off."""

import gc
import logging
import os
from pathlib import Path

import uvloop

from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.init import system, transports
from roost_vm.guest.init.space import SealedSpace
from roost_vm.image import layout


async def serve(children: Children, space: SealedSpace) -> None:
    children.reap_orphans()
    space.start()
    guest = await build_guest(space, Path(layout.RUNTIME), capture=True)
    gc.freeze()  # The collector then leaves start-up's objects alone, and a fork has fewer pages to copy.
    gc.enable()
    # The kernel hands init the arguments that it does not know itself as variables.
    on_serial = os.environ.get("roost_link") == "serial"  # noqa: SIM112
    guest.tasks.spawn(transports.serve_serial(guest) if on_serial else transports.serve_vsock(guest))
    try:
        await guest.stopping.wait()
    finally:
        await guest.close()


def main() -> None:
    if os.getpid() != 1:
        raise SystemExit("This is the first process of a VM. Elsewhere, run `python -m roost_vm.guest`.")
    gc.disable()
    logging.basicConfig(format="%(name)s: %(message)s")
    try:
        system.prepare()
        children = Children()
        uvloop.run(serve(children, SealedSpace(children)))
    except BaseException as error:
        logging.getLogger("init").exception("Init cannot go on")
        print(layout.INIT_FAILED, repr(error), flush=True)
    finally:
        system.power_off()


if __name__ == "__main__":
    main()
