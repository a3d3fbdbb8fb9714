"""Connecting to the Unix sockets that a VMM makes in its workplace."""

import asyncio
import contextlib
import os
import socket
import stat
from collections.abc import AsyncIterator
from pathlib import Path

FIRST_PAUSE_SECONDS = 0.001
LONGEST_PAUSE_SECONDS = 0.25


async def attempts() -> AsyncIterator[None]:
    """Yields for ever, with pauses that stay a small part of the time waited so far."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        yield
        await asyncio.sleep(pause)
        pause = min(pause * 1.05, LONGEST_PAUSE_SECONDS)


async def connect_to(path: Path) -> socket.socket:
    """Return a connected, non-blocking socket, trying until the VMM listens."""
    async for _ in attempts():
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            return _connect(path)
    raise AssertionError


def _connect(path: Path) -> socket.socket:
    # Going through a descriptor lifts the limit of 107 bytes on the path, and follows no link that the VMM has laid.
    handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        if not stat.S_ISSOCK(os.fstat(handle).st_mode):
            raise OSError(f"{path} is not a socket")
        connection.connect(f"/proc/self/fd/{handle}")
    except BaseException:
        connection.close()
        raise
    finally:
        os.close(handle)
    return connection
