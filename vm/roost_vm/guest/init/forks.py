"""Forking a child that takes a few steps and then becomes another program, or says why it could not."""

import os
import select
import signal
from collections.abc import Callable
from typing import NamedTuple

PATIENCE_SECONDS = 10
"""The user can stop or freeze a child on its way. Init waits no longer than this for it."""


class Forked(NamedTuple):
    pid: int
    error: OSError | None


def fork(steps: Callable[[], None], after_fork: Callable[[], None] = lambda: None, *, wait: bool = False) -> Forked:
    """Run `steps` in a child, and return once that has execed or ended. `after_fork` runs at once, in the parent.

    With `wait` there is no time limit, which suits only a child that the user cannot reach.
    """
    reading, writing = os.pipe()
    blocked = signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    pid = -1
    try:
        pid = os.fork()
        if pid == 0:
            _be_child(steps, writing)
    finally:
        after_fork()
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        os.close(writing)
        if pid < 0:
            os.close(reading)
    with open(reading, "rb", buffering=0) as report:
        ready = select.poll()
        ready.register(report, select.POLLIN)
        message = report.read(4096) if ready.poll(None if wait else PATIENCE_SECONDS * 1000) else b""
    if not message:
        return Forked(pid, None)
    number, text, path = (*os.fsdecode(message).split("\0", 2), "", "")[:3]
    return Forked(pid, OSError(int(number), text, path or None))


def _be_child(steps: Callable[[], None], report: int) -> None:
    status = 127
    try:
        steps()
        status = 0
    except OSError as error:
        os.write(report, os.fsencode(f"{error.errno or 0}\0{error.strerror}\0{error.filename or ''}"))
    except Exception as error:
        os.write(report, os.fsencode(f"0\0{error}\0"))
    finally:
        os._exit(status)


def restore_signals() -> None:
    """The last step before an exec, which would keep blocked signals blocked and ignored ones ignored."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
