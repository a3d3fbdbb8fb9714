"""How the host reaches init: a vsock port under Firecracker, a virtio serial port under QEMU."""

import asyncio
import contextlib
import glob
import os
import select
import socket

from roost_vm.guest.guest import Guest
from roost_vm.link.pipe import SHORTCUT_BYTES, Shortcut

READ_BYTES = 256 * 1024
MAX_BUFFERED_BYTES = 64 * 1024
PORT_POLL_SECONDS = 0.01


class DescriptorPipe:
    """A `Pipe` over a descriptor, which it takes over. The event loop's own transports accept neither kind.

    It waits for changes rather than for states, because a serial port with no host is for ever "ready".
    """

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._unsent = bytearray()
        self._readable = asyncio.Event()
        self._drained = asyncio.Event()
        self._end_reported = False
        self._shortcut: Shortcut | None = None
        self._changes = select.epoll()
        self._changes.register(descriptor, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._changes.fileno(), self._changed)

    @property
    def buffered(self) -> int:
        return len(self._unsent)

    async def read(self, shortcut: Shortcut | None = None) -> bytes:
        """After the end, waits for more: a serial port's host can come back."""
        while not self._changes.closed:
            with contextlib.suppress(BlockingIOError):
                if data := os.read(self._descriptor, READ_BYTES):
                    self._end_reported = False
                    return data
                if not self._end_reported:
                    self._end_reported = True
                    self._discard()
                    break
            self._readable.clear()
            self._shortcut = shortcut
            try:
                await self._readable.wait()
            finally:
                self._shortcut = None
        return b""

    def write(self, data: bytes) -> None:
        if not self._changes.closed:
            waiting = bool(self._unsent)
            self._unsent += data
            if not waiting:
                self._flush()

    async def drain(self) -> None:
        while len(self._unsent) > MAX_BUFFERED_BYTES:
            self._drained.clear()
            await self._drained.wait()

    def close(self) -> None:
        if not self._changes.closed:
            self._loop.remove_reader(self._changes.fileno())
            self._changes.close()
            os.close(self._descriptor)
            self._discard()
            self._readable.set()

    def _changed(self) -> None:
        for _, events in self._changes.poll(0):
            if events & ~select.EPOLLOUT:
                self._take_shortcut()
                self._readable.set()  # No further change is reported for what is left, so `read` looks all the same.
        self._flush()

    def _take_shortcut(self) -> None:
        with contextlib.suppress(OSError):
            if self._shortcut and (data := os.read(self._descriptor, SHORTCUT_BYTES)):
                self._end_reported = False
                self._shortcut(data)

    def _flush(self) -> None:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The reader finds out too.
            self._unsent.clear()
        if len(self._unsent) <= MAX_BUFFERED_BYTES:
            self._drained.set()

    def _discard(self) -> None:
        self._unsent.clear()
        self._drained.set()


async def serve_serial(guest: Guest) -> None:
    while not (ports := glob.glob("/dev/vport*p1")):  # The kernel adds it in the background.
        await asyncio.sleep(PORT_POLL_SECONDS)
    with contextlib.closing(DescriptorPipe(os.open(ports[0], os.O_RDWR))) as pipe:
        await guest.serve_serial(pipe)


async def serve_vsock(guest: Guest, listener: socket.socket) -> None:
    def accept() -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            connection, (peer, _) = listener.accept()
            with connection:
                if peer == socket.VMADDR_CID_HOST:
                    guest.tasks.spawn(guest.serve(DescriptorPipe(connection.detach())))

    loop = asyncio.get_running_loop()
    with listener:
        loop.add_reader(listener.fileno(), accept)
        try:
            await asyncio.Event().wait()
        finally:
            loop.remove_reader(listener.fileno())
