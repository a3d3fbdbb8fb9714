"""Passes one of Chromium's connections on, byte for byte, and stops at each request that must be held.

Forms, scripts, beacons, workers and new windows all come through here, so none of them needs a rule of its own.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import h11

from roost_server.browser.engine.holds import HeldRequests, Request
from roost_server.egress.wire.channel import BrokenError, Channel, pump
from roost_vm.tasks import first_of

MAX_HEAD_BYTES = 512 * 1024
READ_AHEAD_BYTES = 64 * 1024
WEBSOCKET = "WebSocket"

_STAY = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"
"""A tab keeps its page, with what was typed in it."""
_REFUSED = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_CONTROL_FRAMES = (0x88, 0x89, 0x8A)


class RequestRelay:
    """It speaks HTTP/1.1, in which Chromium sends no request before the last one is answered."""

    def __init__(self, inside: Channel, received: bytes, host: str, origin: str, holds: HeldRequests) -> None:
        self._inside = inside
        self._host = host
        self._origin = origin
        self._holds = holds
        self._parser = _parser()
        self._unsent = b""
        self._is_whole = False
        self._held: Request | None = None
        if received:
            self._take(received)

    async def run(self, connect: Callable[[], AbstractAsyncContextManager[Channel]]) -> None:
        """A held request gets a new connection, since a site would not keep an idle one for that long."""
        while True:
            async with connect() as outside:
                await first_of(self._forward(outside), pump(outside, self._inside, lambda _: None))
            if not (self._held and await self._is_allowed(self._held)):
                return

    async def _is_allowed(self, request: Request) -> bool:
        allowed = False

        async def judge() -> None:
            nonlocal allowed
            if not (allowed := self._holds.passes(request) or await self._holds.hold(request)):
                await self._inside.write(_STAY if request.is_navigation else _REFUSED)

        # A page that gives its request up closes the connection.
        await first_of(judge(), self._inside.read() if self._is_whole else asyncio.Event().wait())
        return allowed

    async def _forward(self, outside: Channel) -> None:
        request, self._held = self._held, None
        while True:
            if request is None:
                request = await self._read_request()
                if not self._holds.passes(request):
                    self._held = request
                    return
            while True:
                data, self._unsent = self._unsent, b""
                await outside.write(data)
                if self._is_whole:
                    break
                await self._read_body()
            if request.method == WEBSOCKET:
                await self._forward_messages(outside, replace(request, body=b""))
                return
            request, self._parser, self._is_whole = None, _parser(), False

    async def _forward_messages(self, outside: Channel, request: Request) -> None:
        """A socket stays open from step to step, and after a take-over, so each message is judged."""
        while data := await self._inside.read():
            is_control = data[0] in _CONTROL_FRAMES and len(data) > 1 and len(data) == 6 + (data[1] & 0x7F)
            if not (is_control or self._holds.passes(request) or await self._holds.hold(request)):
                return
            await outside.write(data)

    async def _read_request(self) -> Request:
        while (head := self._parser.next_event()) is h11.NEED_DATA:
            self._take(await self._inside.read())
        assert isinstance(head, h11.Request)
        body = self._parse_body()
        while not self._is_whole and len(self._unsent) < READ_AHEAD_BYTES:
            body += await self._read_body()
        headers = dict(head.headers)
        method = WEBSOCKET if b"upgrade" in headers else head.method.decode()
        is_preflight = method == "OPTIONS" and b"access-control-request-method" in headers
        return Request(
            method,
            self._host,
            self._origin + head.target.decode().partition("?")[0],
            changes=method not in ("GET", "HEAD") and not is_preflight,
            has_login=b"cookie" in headers or b"authorization" in headers,
            is_navigation=b"upgrade-insecure-requests" in headers,
            is_cross_site=headers.get(b"sec-fetch-site") == b"cross-site",
            body=body,
        )

    async def _read_body(self) -> bytes:
        self._take(await self._inside.read())
        return self._parse_body()

    def _parse_body(self) -> bytes:
        body = b""
        while isinstance(event := self._parser.next_event(), h11.Data):
            body += event.data
        self._is_whole = isinstance(event, h11.EndOfMessage)
        if self._is_whole and self._parser.trailing_data[0]:
            raise BrokenError("The browser sent more than one request at once.")
        return body

    def _take(self, data: bytes) -> None:
        if not data:
            raise BrokenError("The browser closed the connection.")
        self._unsent += data
        self._parser.receive_data(data)


def _parser() -> h11.Connection:
    return h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
