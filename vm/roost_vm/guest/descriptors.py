"""Waiting on raw file descriptors: pipes, PTYs and serial ports."""

import asyncio
import os

READ_BYTES = 64 * 1024


async def read_some(descriptor: int, limit: int = READ_BYTES) -> bytes:
    """Read from a non-blocking descriptor, waiting until it has something or has ended."""
    loop = asyncio.get_running_loop()
    while True:
        try:
            return os.read(descriptor, limit)
        except BlockingIOError:
            ready = asyncio.Event()
            loop.add_reader(descriptor, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(descriptor)


async def write_all(descriptor: int, data: bytes) -> None:
    """Write to a non-blocking descriptor, waiting while it is full."""
    loop = asyncio.get_running_loop()
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            ready = asyncio.Event()
            loop.add_writer(descriptor, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_writer(descriptor)
