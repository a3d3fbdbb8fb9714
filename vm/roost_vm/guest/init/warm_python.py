"""The warm Python's own process. It loads the harness and the SDK once, and forks a child for each of init's orders.

It has init's rights and hears only from init, on its standard input. A child gives up those rights, and every
descriptor, before it runs anything. Python itself reseeds `random` in a child.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import runpy
import signal
import socket
import ssl
import sys
import time
import traceback
from collections.abc import Sequence
from typing import NoReturn

import msgspec

from roost_vm import linux
from roost_vm.guest.init import entry, forks, system
from roost_vm.guest.init.warm import MAX_ORDER_BYTES, MODULES, Order

REHEARSAL = "roost_harness.rehearsal"
SEED_BYTES = 48
ARGUMENTS_FIELD = 45
"""Where /proc/PID/stat has the addresses of the command line, counted from the field after the name."""


def main() -> None:
    linux.forbid_dumps()  # Or the user's root could trace a child that has entered, and not yet changed its uid.
    gc.disable()
    importlib.import_module(REHEARSAL).rehearse()
    for name in MODULES:
        script = f"{name}.__main__" if hasattr(importlib.import_module(name), "__path__") else name
        importlib.import_module(script)
        del sys.modules[script]  # It will be run as __main__, and runpy warns of one that is imported already.
    gc.freeze()  # A child's collector would otherwise write to every page, and so copy it.
    line = socket.socket(fileno=0)
    line.send(b"!")
    while True:
        order, descriptors, _, _ = socket.recv_fds(line, MAX_ORDER_BYTES, 4)
        if not order:
            return
        line.send(b"%d" % _start(msgspec.json.decode(order, type=Order), descriptors[0], descriptors[1:]))
        for descriptor in descriptors:
            os.close(descriptor)


def _start(order: Order, first: int, descriptors: Sequence[int]) -> int:
    """Return the pid of a process that is now init's child, or 0. Init then meets the same error itself."""
    reading, writing = os.pipe()

    def steps() -> None:
        linux.enter(first, linux.NEW_PIDS)
        if pid := os.fork():
            os.write(writing, b"%d" % pid)
        else:
            _set_title(*sys.orig_argv[: sys.orig_argv.index("-m") + 1], order.module, *order.arguments)
            entry.enter(first, descriptors, order.cwd)
            os.closerange(3, system.MAX_OPEN_FILES)
            _run(order)

    with open(reading, "rb", buffering=0) as told, contextlib.suppress(OSError):
        forked = forks.fork(steps, lambda: os.close(writing))
        os.waitpid(forked.pid, 0)
        return 0 if forked.error else int(told.read(32) or 0)
    return 0


def _set_title(*argv: str) -> None:
    """So that `ps` shows what runs. A command line can be changed only in place."""
    with open("/proc/self/stat", "rb") as stat:
        start, end = map(int, stat.read().rpartition(b")")[2].split()[ARGUMENTS_FIELD:][:2])
    title = os.fsencode("\0".join(argv))[: end - start - 1].ljust(end - start, b"\0")
    ctypes.memmove(start, title, len(title))


def _run(order: Order) -> NoReturn:
    """Does what `python -m` would, short of taking the interpreter apart at the end."""
    status = 1
    try:
        linux.prctl(linux.SET_DUMPABLE, 1)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        ssl.RAND_add(os.urandom(SEED_BYTES), SEED_BYTES)  # OpenSSL knows a fork by its pid, which may be the same here.
        os.environ.clear()
        os.environ.update(order.environment)
        time.tzset()
        # The old ones remember what kind of file they were opened on.
        sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
        sys.stdout = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
        sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        sys.argv[1:] = order.arguments
        gc.enable()
        runpy.run_module(order.module, run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as end:
        if isinstance(end.code, int | None):
            status = end.code or 0
        else:
            print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    main()
