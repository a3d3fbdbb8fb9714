"""The step before bubblewrap when the server is root: become an unprivileged user.

That user may be unable to enter the folders above the things to be bound (a checkout under /root, the state
folder), so they are first gathered under one open folder, in a mount namespace that nobody else sees.

Run as a script, with the standard library only: outside.py UID SOURCE... -- PROGRAM ARGUMENT...
"""

import ctypes
import os
import sys

STAGE = "/mnt" if os.path.isdir("/mnt") else "/tmp"
CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000


def staged(index: int) -> str:
    """Where bubblewrap finds the source with this index."""
    return f"{STAGE}/{index}"


def _check(result: int, action: str) -> None:
    if result != 0:
        sys.exit(f"roost could not {action}: {os.strerror(ctypes.get_errno())}")


def _stage(sources: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(source: str, target: str, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
        _check(libc.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), options), f"mount {target}")

    _check(libc.unshare(CLONE_NEWNS), "create a mount namespace")
    mount("none", "/", None, MS_REC | MS_SLAVE)
    opened = [os.open(source, os.O_PATH) for source in sources]  # Before the stage covers any of them.
    mount("tmpfs", STAGE, b"tmpfs", 0, b"mode=755")
    for index, descriptor in enumerate(opened):
        source = f"/proc/self/fd/{descriptor}"
        if os.path.isdir(source):
            os.mkdir(staged(index))
        else:
            os.mknod(staged(index))
        mount(source, staged(index), None, MS_BIND | MS_REC)


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    uid, sources, program = int(arguments[0]), arguments[1:split], arguments[split + 1 :]
    _stage(sources)
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    os.execv(program[0], program)


if __name__ == "__main__":
    main(sys.argv[1:])
