"""A TCP relay on loopback that plays a bad network: it delays, throttles, stalls, cuts and refuses."""

import asyncio
import contextlib
from urllib.parse import urlsplit

import pytest

from roost_vm.tasks import Tasks

PACKET_BYTES = 1460
QUEUED_READS = 64


class Relay:
    """`async with Relay(server.url, round_trip_seconds=0.2) as relay`, then dial `relay.url`.

    Every attribute set in `__init__` without an underscore may be changed or read while it runs.
    """

    def __init__(self, url, *, round_trip_seconds=0.0, bytes_per_second=None, idle_seconds=None):
        self._target = urlsplit(url)
        self.round_trip_seconds = round_trip_seconds
        self.bytes_per_second = bytes_per_second
        self.idle_seconds = idle_seconds
        """Like a proxy, cut a connection that has been silent both ways for this long."""
        self.refusals_left = 0
        """Reset this many dials before letting one through."""
        self.dials = 0
        self.bytes_down = 0
        self._paths = set()
        self._tasks = Tasks()

    async def __aenter__(self):
        self._server = await asyncio.start_server(lambda *ends: self._tasks.spawn(self._carry(*ends)), "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{self._target.scheme}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._tasks.close()

    def cut(self):
        """Reset every open connection. What was on its way is lost."""
        for path in self._paths:
            path.over.set()

    def black_hole(self, *, up=True, down=True):
        """From now on the open connections lose all they carry, and neither end is told. New ones work."""
        for path in self._paths:
            path.lost = {"up": up, "down": down}

    async def _carry(self, reader, writer):
        self.dials += 1
        with contextlib.ExitStack() as stack:
            stack.callback(writer.transport.abort)
            if self.refusals_left:
                self.refusals_left -= 1
                return
            try:
                far_reader, far_writer = await asyncio.open_connection(self._target.hostname, self._target.port)
            except OSError:
                return
            stack.callback(far_writer.transport.abort)
            path = _Path()
            self._paths.add(path)
            stack.callback(self._paths.discard, path)
            async with Tasks() as tasks:
                for way, source, sink in (("up", reader, far_writer), ("down", far_reader, writer)):
                    queue = asyncio.Queue(QUEUED_READS)
                    tasks.spawn(self._take(path, source, queue))
                    tasks.spawn(self._give(path, way, queue, sink))
                if self.idle_seconds:
                    tasks.spawn(self._watch_silence(path))
                await path.over.wait()

    async def _take(self, path, source, queue):
        """Stamp each read with the time at which it would have crossed the wire."""
        clock = asyncio.get_running_loop().time
        wire_free_at = 0.0
        with contextlib.suppress(OSError):
            while data := await source.read(PACKET_BYTES if self.bytes_per_second else 256 * 1024):
                path.heard_at = clock()
                wire_free_at = max(wire_free_at, clock()) + len(data) / (self.bytes_per_second or float("inf"))
                await queue.put((wire_free_at + self.round_trip_seconds / 2, data))
        await queue.put((clock() + self.round_trip_seconds / 2, b""))

    async def _give(self, path, way, queue, sink):
        clock = asyncio.get_running_loop().time
        with contextlib.suppress(OSError, RuntimeError):
            while True:
                due, data = await queue.get()
                if due > clock():
                    await asyncio.sleep(due - clock())
                if path.lost[way]:
                    continue
                if not data:
                    sink.close()
                    await sink.wait_closed()
                    break
                self.bytes_down += len(data) * (way == "down")
                sink.write(data)
                await sink.drain()
        if not path.lost["down" if way == "up" else "up"]:
            path.over.set()

    async def _watch_silence(self, path):
        clock = asyncio.get_running_loop().time
        while (left := path.heard_at + self.idle_seconds - clock()) > 0:
            await asyncio.sleep(left)
        path.over.set()


class _Path:
    def __init__(self):
        self.over = asyncio.Event()
        self.lost = {"up": False, "down": False}
        self.heard_at = asyncio.get_running_loop().time()


@pytest.fixture
async def start_relay():
    """`relay = await start_relay(server.url, bytes_per_second=125_000)`; it is closed after the test."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda url, **options: stack.enter_async_context(Relay(url, **options))
