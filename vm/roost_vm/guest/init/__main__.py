"""What the kernel starts. It does the two things that must come before the imports, and always ends in a power-off."""

import gc
import os
import socket
import sys

from roost_vm import linux
from roost_vm.image import layout


def listen() -> socket.socket | None:
    """Listening this early lets the host wait in the queue, where it would otherwise have to keep trying."""
    # The kernel hands init the arguments that it does not know itself as variables.
    if os.environ.get("roost_link") == "serial":  # noqa: SIM112
        return None
    listener = socket.socket(socket.AF_VSOCK, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    listener.bind((socket.VMADDR_CID_ANY, layout.VSOCK_PORT))
    listener.listen()
    return listener


def main() -> None:
    if os.getpid() != 1:
        raise SystemExit("This is the first process of a VM. Elsewhere, run `python -m roost_vm.guest`.")
    gc.disable()  # Start-up makes many objects and no garbage.
    try:
        listener = listen()
        from roost_vm.guest.init import boot

        boot.run(listener)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        print(layout.INIT_FAILED, repr(error), flush=True)
    finally:
        os.sync()
        linux.reboot()  # Both VMMs then exit. On x86, Firecracker would outlive a real power-off.


if __name__ == "__main__":
    main()
