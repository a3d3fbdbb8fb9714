"""One HTTP/1.1 exchange with a server in a machine, over a stream of its link."""

import asyncio
from collections.abc import AsyncIterator
from typing import Protocol

import h11

from roost_server.previews.headers import Headers
from roost_vm.errors import RoostError

MAX_HEAD_BYTES = 256 * 1024  # As much as Chromium takes.
READ_BYTES = 64 * 1024


class BadAnswerError(RoostError):
    code = "bad_answer"
    status = 502


class Channel(Protocol):
    """What an exchange needs of a stream."""

    async def read(self, size: int, /) -> bytes: ...

    async def write(self, data: bytes, /) -> None: ...

    def reset(self, error: RoostError | None, /) -> None: ...


class Exchange:
    def __init__(self, stream: Channel) -> None:
        self.stream = stream
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD_BYTES)

    @property
    def after_upgrade(self) -> bytes:
        """What arrived behind a 101 answer."""
        return self._http.trailing_data[0]

    async def ask(self, method: str, target: str, headers: Headers) -> None:
        encoded = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in headers]
        try:
            request = h11.Request(method=method, target=target.encode(errors="surrogateescape"), headers=encoded)
        except h11.LocalProtocolError as error:
            raise RoostError(f"The request cannot be passed on: {error}") from None
        await self._send(request)

    async def send_body(self, chunk: bytes) -> None:
        await self._send(h11.Data(chunk))

    async def end_body(self) -> None:
        await self._send(h11.EndOfMessage())

    async def answer(self) -> tuple[int, Headers]:
        """The final status and headers."""
        while isinstance(event := await self._next(), h11.InformationalResponse) and event.status_code != 101:
            pass
        if not isinstance(event, h11.Response | h11.InformationalResponse):
            raise BadAnswerError("The server in the machine closed the connection without an answer.")
        headers = [(name.decode(), value.decode(errors="replace")) for name, value in event.headers.raw_items()]
        return event.status_code, [(name, value) for name, value in headers if value.replace("\t", "").isprintable()]

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(), h11.Data):
            yield event.data

    async def _send(self, event: h11.Event) -> None:
        await self.stream.write(self._http.send(event) or b"")

    async def _next(self) -> object:
        await asyncio.sleep(0)  # A window full of tiny chunks must not hold up the loop that all users share.
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self.stream.read(READ_BYTES))
        except h11.RemoteProtocolError:
            raise BadAnswerError(
                "The program on this port did not answer in plain HTTP. For other protocols, use `ssh -L`."
            ) from None
        return event
