"""Waiting on raw file descriptors: pipes, PTYs, serial ports and pidfds."""

import asyncio
import os

READ_BYTES = 64 * 1024


async def ready(descriptor: int, *, to_write: bool = False) -> None:
    """Wait until it can be read, or written. The loop allows one such wait for each descriptor and direction."""
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, woken.set)
    try:
        await woken.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)


async def read_some(descriptor: int) -> bytes:
    """Read from a non-blocking descriptor, waiting until it has something or has ended."""
    while True:
        try:
            return os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            await ready(descriptor)


async def write_all(descriptor: int, data: bytes) -> None:
    """Write to a non-blocking descriptor, waiting while it is full."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await ready(descriptor, to_write=True)
