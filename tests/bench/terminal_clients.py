"""One small client for each of roost, ttyd and terminado, and how to start the other two."""

import asyncio
import contextlib
import json
import secrets
import struct
import subprocess
import sys
import time

import aiohttp
import pyghostty

from tests.support.common.programs import conda_program
from tests.support.common.server import free_port
from tests.support.common.waiting import eventually

PROMPT = b"READY>"
SHELL = "exec env PS1='REA''DY> ' HISTFILE= bash --norc\r"
TERMINADO = """
import asyncio, sys, terminado, tornado.web

async def main():
    manager = terminado.UniqueTermManager(shell_command=["bash", "--norc"])
    tornado.web.Application([("/ws", terminado.TermSocket, {"term_manager": manager})]).listen(sys.argv[1], "127.0.0.1")
    await asyncio.Event().wait()

asyncio.run(main())
"""


class Client:
    """Parses all that it receives, as a terminal must, with the quickest emulator at hand."""

    def __init__(self, socket):
        self.socket = socket
        self.screen = pyghostty.Terminal(80, 24)
        self.received = 0

    async def until(self, marker):
        tail = b""
        while marker not in tail:
            frame = await self.socket.receive()
            assert frame.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY), frame
            if output := await self.output_in(frame.data):
                self.received += len(output)
                if self.screen:
                    self.screen.feed(output)
                tail = tail[-len(marker) :] + output

    async def seconds_until(self, keys, marker, cap=60):
        """None if it takes longer than `cap`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(cap):
                start = time.perf_counter()
                await self.type(keys)
                await self.until(marker)
                return time.perf_counter() - start

    async def watch(self, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(b"\0never")


class Ttyd(Client):
    path, protocols = "/ws", ("tty",)

    async def open(self):
        await self.socket.send_json({"AuthToken": "", "columns": 80, "rows": 24})

    async def type(self, keys):
        await self.socket.send_bytes(b"0" + keys.encode())

    async def output_in(self, frame):
        return frame[1:] if frame[:1] == b"0" else b""


class Terminado(Client):
    path, protocols = "/ws", ()

    async def open(self):
        await self.socket.send_json(["set_size", 24, 80])

    async def type(self, keys):
        await self.socket.send_json(["stdin", keys])

    async def output_in(self, frame):
        kind, data = json.loads(frame)
        return data.encode() if kind == "stdout" else b""


class Roost(Client):
    path, protocols = "/api/v1/terminal", ()

    async def open(self, token, terminal=None):
        self.seq = self.drawn = self.acked = 0
        self.name = terminal or secrets.token_hex(4)
        await self.socket.send_json({"type": "auth", "token": token})
        await self.socket.send_json(
            {"type": "attach", "terminal": self.name, "viewer": secrets.token_hex(4), "cols": 80, "rows": 24}
        )
        while (message := await self.socket.receive_json())["type"] != "attached":
            pass
        self.incarnation = message["incarnation"]

    async def type(self, keys):
        await self.socket.send_bytes(struct.pack(">BQQ", 1, self.incarnation, self.seq) + keys.encode())
        self.seq += len(keys.encode())

    async def output_in(self, frame):
        if isinstance(frame, str):
            return b"\x1bc" if json.loads(frame)["type"] == "screen" else b""
        if self.drawn == self.acked:
            self.timer = asyncio.get_running_loop().call_later(0.04, self.acknowledge_late)
        self.drawn += len(frame) - 1
        if self.drawn - self.acked >= 1024:
            await self.acknowledge()
        return frame[1:]

    def acknowledge_late(self):
        self.acking = asyncio.ensure_future(self.acknowledge())

    async def acknowledge(self):
        self.timer.cancel()
        self.acked = self.drawn
        with contextlib.suppress(ConnectionError):
            await self.socket.send_json({"type": "ack", "bytes": self.drawn})


@contextlib.asynccontextmanager
async def connected(kind, url, **options):
    """A client at the prompt of the same shell, whichever the server."""
    async with aiohttp.ClientSession() as session:
        client = kind(await session.ws_connect(url + kind.path, protocols=kind.protocols, max_msg_size=0))
        await client.open(**options)
        await client.type(SHELL)
        await client.until(PROMPT)
        yield client


@contextlib.asynccontextmanager
async def rival(kind):
    """Run ttyd or terminado on loopback, and yield its address."""
    port = str(free_port())
    if kind is Ttyd:
        argv = [conda_program("ttyd", "ttyd"), "-W", "-P", "600", "-i", "127.0.0.1", "-p", port, "bash", "--norc"]
    else:
        argv = [sys.executable, "-c", TERMINADO, port]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(*argv, **quiet)

    async def listening():
        with contextlib.suppress(OSError):
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
            return True

    try:
        await eventually(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        await process.wait()
