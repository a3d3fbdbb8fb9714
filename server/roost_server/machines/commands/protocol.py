"""The messages of the WebSocket that runs a command.

The client sends `Run`. Binary messages are then a `Channel` byte followed by data: input (none for its end) or a
signal from the client, and the two outputs from the server. The server's last message is `Exited`.

Each side keeps reading, so that pings and signals pass while a pipe is full. What holds a sender back is `Took`:
at most `WINDOW_BYTES` of data may be unacknowledged.
"""

import asyncio
from typing import Annotated

import msgspec

PATH = "/api/v1/exec"
WINDOW_BYTES = 2 * 1024 * 1024
MAX_CHUNK_BYTES = 256 * 1024


class Run(msgspec.Struct, tag="run"):
    argv: Annotated[list[str], msgspec.Meta(min_length=1)]
    cwd: str | None = None
    env: dict[str, str] = {}


class Took(msgspec.Struct, tag="took"):
    bytes: Annotated[int, msgspec.Meta(ge=0)]


class Exited(msgspec.Struct, tag="exited"):
    status: int


class Window:
    """The sender's side of the flow control."""

    def __init__(self) -> None:
        self._unacknowledged = 0
        self._opened = asyncio.Event()

    async def reserve(self, size: int) -> None:
        while self._unacknowledged + size > WINDOW_BYTES:
            self._opened.clear()
            await self._opened.wait()
        self._unacknowledged += size

    def acknowledge(self, took: Took) -> None:
        self._unacknowledged = max(0, self._unacknowledged - took.bytes)
        self._opened.set()
