"""A terminal viewer for tests, written from docs/reference/terminal-protocol.md and not from roost's own."""

import asyncio
import contextlib
import secrets
import struct
from unittest.mock import Mock

import aiohttp
import pytest

from roost_vm.guest.terminals.terminal import new_emulator
from roost_vm.link.messages.terminals import HISTORY_LINES
from roost_vm.tasks import Tasks
from tests.support.clients.api import Api
from tests.support.common.waiting import eventually

OUTPUT, SCREEN, HISTORY = 1, 2, 3


class Viewer:
    """Keeps its state across `connect` calls, as a page does."""

    def __init__(self, api, tasks, path, fields):
        self.api, self._tasks, self._path = api, tasks, path
        self.fields = {"viewer": secrets.token_hex(8), "cols": 80, "rows": 24} | fields
        self.messages = []
        self.drawn = bytearray()
        """What a fresh terminal must be sent to show what this viewer shows."""
        self.size = self.incarnation = self.offset = self.socket = None
        self.seq = self.received = 0
        self.acknowledges = True
        self.has_history = False
        self._history = None

    async def connect(self, url=None, **fields):
        """Open a socket and send `attach`, without waiting for an answer."""
        self.socket = await self.api.session.ws_connect((url or self.api.url) + self._path, max_msg_size=0)
        self.messages, self.received, self.closed = [], 0, asyncio.Event()
        resume = {"incarnation": self.incarnation, "offset": self.offset}
        self._tasks.spawn(self._listen(self.socket, self.closed))
        await self.send("auth", token=self.api.token)
        await self.send("attach", **self.fields | resume | fields)

    async def send(self, kind, **fields):
        await self.socket.send_json({"type": kind} | fields)

    async def type(self, text, seq=None, incarnation=None):
        """With `seq`, send those bytes again."""
        data = text.encode() if isinstance(text, str) else text
        if seq is None:
            seq, self.seq = self.seq, self.seq + len(data)
        await self.socket.send_bytes(struct.pack(">BQQ", 1, incarnation or self.incarnation, seq) + data)

    def all(self, kind, **fields):
        return [each for each in self.messages if each["type"] == kind and fields.items() <= each.items()]

    async def gets(self, kind, count=1, **fields):
        """Wait until this socket has had `count` such messages, and return the last."""

        def arrived():
            found = self.all(kind, **fields)
            assert len(found) >= count or not self.closed.is_set(), self.messages[-3:]
            return found[count - 1 :]

        return (await eventually(arrived))[-1]

    @property
    def lines(self):
        """History and screen, with wrapped lines joined."""
        emulator = new_emulator(*self.size or (80, 24), Mock())
        emulator.feed(bytes(self.drawn))
        return emulator.text(HISTORY_LINES).splitlines()

    async def shows(self, text):
        try:
            await eventually(lambda: any(text in line for line in self.lines))
        except AssertionError:
            raise AssertionError(f"never showed {text!r}: {self.lines[-30:]} {self.messages[-3:]}") from None

    async def run(self, command):
        """Type a command, and wait until it has ended."""
        mark = secrets.token_hex(3)
        await self.type(f"{command}; echo done-''{mark}\r")
        await self.shows(f"done-{mark}")

    async def history(self):
        """Fetch the history, asking again after each screen."""
        asked = None

        async def fetched():
            nonlocal asked
            if asked != (asked := len(self.all("screen"))):
                await self.send("history")
            return self.has_history

        await eventually(fetched)

    async def close_code(self):
        await eventually(lambda: self.closed.is_set())
        return self.socket.close_code

    async def _listen(self, socket, closed):
        try:
            with contextlib.suppress(ConnectionError):
                async for frame in socket:
                    if socket is not self.socket:
                        break
                    if frame.type is aiohttp.WSMsgType.TEXT:
                        self._obey(frame.json())
                    elif frame.type is aiohttp.WSMsgType.BINARY:
                        self._draw(frame.data[0], frame.data[1:])
                        if self.acknowledges:
                            with contextlib.suppress(ConnectionError):
                                await socket.send_json({"type": "ack", "bytes": self.received})
        finally:
            closed.set()
            await socket.close()

    def _obey(self, message):
        self.messages.append(message)
        if message["type"] == "attached":
            if message["incarnation"] != self.incarnation:
                self.incarnation, self.seq = message["incarnation"], message["seq"]
            self._history = None
        elif message["type"] == "screen":
            self._screen, self._left, self._history = message, message["bytes"], None
            self.size, self.drawn, self.offset = (message["cols"], message["rows"]), bytearray(), None
            self.incarnation, self.has_history = message["incarnation"], False
        elif message["type"] == "history":
            self._history, self._history_bytes, self._copy_from = bytearray(), message["bytes"], len(self.drawn)

    def _draw(self, kind, payload):
        self.received += len(payload)
        if kind == HISTORY:
            self._history += payload
            if len(self._history) == self._history_bytes:
                self.drawn, self.has_history = self._history + self.drawn[self._copy_from :], True
            return
        self.drawn += payload
        if kind == OUTPUT:
            self.offset += len(payload)
        else:
            self._left -= len(payload)
            if not self._left and self._screen["reason"] != "saved":
                self.offset = self._screen["offset"]


@pytest.fixture
async def attach(_servers):
    """`viewer = await attach(ada, terminal="build")` waits for a live screen, unless `wait=False`.

    `url` dials a relay, and `share` is a share link to use in place of the user's token.
    """
    async with Tasks() as tasks:

        async def start(user, *, url=None, share=None, wait=True, **fields):
            api = Api(user.session, user.url, share.partition("#share=")[2]) if share else user
            viewer = Viewer(api, tasks, "/api/v1/shared-terminal" if share else "/api/v1/terminal", fields)
            await viewer.connect(url)
            if wait:
                await viewer.gets("attached")
                await eventually(lambda: viewer.offset is not None)
            return viewer

        yield start
