"""Running a program that must not outlive this process, even if this one is killed."""

import os
from pathlib import Path


def tied(*argv: str | Path) -> list[str | Path]:
    """The command, such that the kernel kills it when the thread that starts it ends. Start it on the event loop."""
    # The shell covers a parent that died before the signal was asked for.
    check = f'[ "$PPID" = {os.getpid()} ] && exec "$@"'
    return ["setpriv", "--pdeathsig", "KILL", "sh", "-c", check, "sh", *argv]
