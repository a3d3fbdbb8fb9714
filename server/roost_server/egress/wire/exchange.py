"""One request and its response, the same on both HTTP versions."""

import abc
from collections.abc import Awaitable, Callable, Iterable

from roost_server.egress.wire.channel import Channel
from roost_vm.errors import RoostError

MAX_HEADER_BYTES = 64 * 1024
IDLE_SECONDS = 300

Headers = list[tuple[str, str]]
"""In order, with names in lower case."""


class Exchange(abc.ABC):
    """A handler is cancelled when its client goes away. If it returns before `finish`, the client sees a failure."""

    def __init__(self, method: str, target: str, headers: Headers, has_body: bool) -> None:
        self.method = method
        self.target = target
        self.headers = headers
        self.has_body = has_body
        self.status = 0
        """Of the response, once that has begun."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def header(self, name: str) -> str:
        return ", ".join(value for each, value in self.headers if each == name)

    @abc.abstractmethod
    async def read(self) -> bytes:
        """The next part of the request's body, or nothing at its end."""

    @abc.abstractmethod
    async def respond(self, status: int, headers: Headers, reason: str = "") -> None: ...

    @abc.abstractmethod
    async def write(self, data: bytes) -> None:
        """Send part of the response's body at once, waiting while the client is behind."""

    @abc.abstractmethod
    async def finish(self) -> None: ...

    async def switch_protocols(self, headers: Headers) -> Channel:
        """Agree to the request's `Upgrade`, and take over the connection."""
        raise RoostError("Only HTTP/1.1 connections can be upgraded.")

    async def reply(self, status: int, headers: Headers, body: bytes, reason: str = "") -> None:
        await self.respond(status, [*headers, ("content-length", str(len(body)))], reason)
        if self.method != "HEAD":
            await self.write(body)
        await self.finish()


Handler = Callable[[Exchange], Awaitable[None]]


def decode_headers(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode(errors="surrogateescape")) for name, value in headers]


def encode_headers(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode(errors="surrogateescape")) for name, value in headers]
