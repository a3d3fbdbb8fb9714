"""Requests, and the table of handlers that answers them."""

from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

import msgspec

from roost_vm.errors import NotFoundError
from roost_vm.link.stream import Stream, decode


class Request(msgspec.Struct, tag_field="service"):
    """Opens a stream. Subclasses name their service with `tag=`.

    Unknown fields are ignored, so a newer host can add optional ones and still talk to a guest woken from an old
    snapshot. A request holds at most 32 kB: send anything larger on the stream.
    """


class Answerer(Protocol):
    async def answer(self, request: bytes, stream: Stream) -> None:
        """Serve a stream that the other end opened. The link closes it afterwards, passing on any error."""


class _Address(msgspec.Struct):
    service: str


R = TypeVar("R", bound=Request)
P = TypeVar("P")
Rest = ParamSpec("Rest")


class PeerServices(Generic[P]):
    """Handlers shared by many links. Each is told its peer, which comes from the link and never from the request."""

    def __init__(self) -> None:
        self._handlers: dict[object, tuple[type[Request], Callable[[P, Any, Stream], Awaitable[None]]]] = {}

    @property
    def kinds(self) -> list[type[Request]]:
        return [kind for kind, _ in self._handlers.values()]

    def stream(self, kind: type[R], handler: Callable[[P, R, Stream], Awaitable[None]]) -> None:
        """Let `handler` use the stream as it likes. It is cancelled if the link ends."""
        self._handlers[kind.__struct_config__.tag] = (kind, handler)

    def call(self, kind: type[R], handler: Callable[[P, R], Awaitable[object]]) -> None:
        """Send what `handler` returns as the one reply."""

        async def reply(peer: P, request: R, stream: Stream) -> None:
            await stream.send(await handler(peer, request))

        self.stream(kind, reply)

    async def answer(self, peer: P, request: bytes, stream: Stream) -> None:
        service = decode(request, _Address).service
        if service not in self._handlers:
            raise NotFoundError(
                f"The other end has no service {service[:64]!r}. If roost was upgraded, restart the machine."
            )
        kind, handler = self._handlers[service]
        await handler(peer, decode(request, kind), stream)

    def for_peer(self, peer: P) -> Answerer:
        return _Bound(self, peer)


class _Bound(Generic[P]):
    def __init__(self, services: PeerServices[P], peer: P) -> None:
        self._services = services
        self._peer = peer

    async def answer(self, request: bytes, stream: Stream) -> None:
        await self._services.answer(self._peer, request, stream)


class Services:
    """Handlers for an end that has only one peer."""

    def __init__(self) -> None:
        self._table: PeerServices[None] = PeerServices()

    def stream(self, kind: type[R], handler: Callable[[R, Stream], Awaitable[None]]) -> None:
        self._table.stream(kind, _without_peer(handler))

    def call(self, kind: type[R], handler: Callable[[R], Awaitable[object]]) -> None:
        self._table.call(kind, _without_peer(handler))

    async def answer(self, request: bytes, stream: Stream) -> None:
        await self._table.answer(None, request, stream)


def _without_peer(handler: Callable[Rest, P]) -> Callable[Concatenate[None, Rest], P]:
    return lambda _, /, *args, **kwargs: handler(*args, **kwargs)
