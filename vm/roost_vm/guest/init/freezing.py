"""Lets the host copy the user's disk while the machine runs."""

import asyncio
import fcntl
import os
import threading
from collections.abc import Callable

from roost_vm.errors import RoostError
from roost_vm.guest.guest import Guest
from roost_vm.guest.init import disk
from roost_vm.guest.init.writes import WriteCounter
from roost_vm.link import Stream
from roost_vm.link.messages.disk import CountWrites, Freeze, Writes

FREEZE, THAW = 0xC0045877, 0xC0045878
LONGEST_SECONDS = 30


def install(guest: Guest) -> None:
    counter, one_at_a_time = WriteCounter(), threading.Lock()

    async def count(_: object = None) -> Writes:
        try:
            return await asyncio.to_thread(counter.count)
        except OSError as error:
            raise RoostError(f"The disk's writes cannot be counted: {error}") from None

    async def freeze(_: Freeze, stream: Stream) -> None:
        loop, frozen, done = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

        def hold() -> bool:
            with one_at_a_time:
                return _hold(lambda: loop.call_soon_threadsafe(frozen.set), done)

        holding = loop.run_in_executor(None, hold)
        holding.add_done_callback(lambda _: frozen.set())
        try:
            await frozen.wait()
            await stream.send(await count())
            await stream.receive(None)
        finally:
            done.set()
        await stream.send(await holding)

    guest.services.call(CountWrites, count)
    guest.services.stream(Freeze, freeze)


def _hold(tell: Callable[[], object], done: threading.Event) -> bool:
    """Whether the disk was frozen until `done`. A thread thaws it even if init's loop has come to wait for the disk."""
    root = os.open(disk.MOUNT_POINT, os.O_RDONLY)
    try:
        fcntl.ioctl(root, FREEZE)
        try:
            tell()
            return done.wait(LONGEST_SECONDS)
        finally:
            fcntl.ioctl(root, THAW)
    except OSError:
        return False
    finally:
        os.close(root)
