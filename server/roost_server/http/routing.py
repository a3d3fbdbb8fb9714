"""How a package declares its routes, and what a handler is given."""

import asyncio
import contextlib
import enum
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import msgspec
from aiohttp import web

from roost_server.http.site import Site
from roost_server.http.validation import explain
from roost_vm.errors import RoostError, TooLargeError, UnauthorizedError

MAX_BODY_BYTES = 1024 * 1024
BODY_SILENCE_SECONDS = 60
MAX_SOCKET_MESSAGE_BYTES = 1024 * 1024
LOCKED_OUT = "This device was revoked, or its user suspended."

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class Access(enum.Enum):
    USER = "user"
    ADMIN = "admin"
    PUBLIC = "public"
    """No device token is asked for. The handler checks a code, a ticket or a token of its own."""


@dataclass(frozen=True)
class Rule:
    method: str
    path: str
    access: Access
    socket: bool = False
    max_body_bytes: int = MAX_BODY_BYTES
    sends: Any = None
    receives: Any = None


def route(
    method: str, path: str, *, access: Access = Access.USER, max_body_bytes: int = MAX_BODY_BYTES
) -> Callable[[F], F]:
    """Mark a method as a route. It takes a `Call`, the path's parameters by name and, to get JSON, a typed `body`.

    It returns something to send as JSON, None for 204, or an aiohttp response. A `RoostError` becomes an error
    response. The annotations and the docstring become the OpenAPI description.
    """
    return _mark(Rule(method, path, access, max_body_bytes=max_body_bytes))


def socket_route(
    path: str, *, access: Access = Access.USER, sends: Any = None, receives: Any = None
) -> Callable[[F], F]:
    """Mark a method as a WebSocket. It takes a `Call`, the open socket, and the path's parameters by name.

    Unless it is public, the client's first message has been read and was `{"type": "auth", "token": ...}`, and the
    handler is cancelled when that device is locked out. A `RoostError` is sent as an `error` message, and the socket
    is closed with 4000 plus its status.

    `sends` and `receives` are unions of its JSON messages, for the OpenAPI description. A struct with no tag stands for
    its subclasses.
    """
    return _mark(Rule("GET", path, access, socket=True, sends=sends, receives=receives))


def _mark(rule: Rule) -> Callable[[F], F]:
    def mark(handler: F) -> F:
        handler.rule = rule  # type: ignore[attr-defined]
        return handler

    return mark


@dataclass(frozen=True)
class Route:
    rule: Rule
    handler: Callable[..., Awaitable[Any]]

    @cached_property
    def types(self) -> dict[str, Any]:
        return typing.get_type_hints(self.handler, include_extras=True)


class User(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def admin(self) -> bool: ...


class Device(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def user_id(self) -> str: ...


class Login(Protocol):
    """Whose a token is."""

    @property
    def user(self) -> User: ...

    @property
    def device(self) -> Device: ...


@dataclass
class Call:
    request: web.Request
    site: Site
    login: Login | None = None
    nameless: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """A socket's place among those of its address that have shown no token. Closing this gives it up."""

    @property
    def user(self) -> User:
        return self.logged_in().user

    @property
    def device(self) -> Device:
        return self.logged_in().device

    def logged_in(self) -> Login:
        if self.login is None:
            raise UnauthorizedError("This needs a device token. Send it as `Authorization: Bearer TOKEN`.")
        return self.login

    @property
    def bearer(self) -> str:
        scheme, _, token = self.request.headers.get("Authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""

    @property
    def address(self) -> str:
        return self.site.client_address(self.request.remote or "", self.request.headers.getall("X-Forwarded-For", ()))

    @property
    def base_url(self) -> str:
        """The gateway's address for links: the public one, or else the one this client used."""
        if self.site.public_url:
            return str(self.site.public_url)
        forwarded = self.site.trusts(self.request.remote or "") and self.request.headers.get("X-Forwarded-Proto")
        return f"{'https' if self.request.secure or forwarded == 'https' else 'http'}://{self.request.host}"

    def query(self, name: str) -> str | None:
        return self.request.query.get(name)

    def number(self, name: str) -> int | None:
        """A query parameter that must be a whole number, zero or more, if it is there."""
        text = self.query(name)
        if text is not None and not (text.isascii() and text.isdigit() and len(text) < 19):
            raise RoostError(f"The parameter {name} must be a whole number.")
        return None if text is None else int(text)

    async def read(self, limit: int = MAX_BODY_BYTES) -> bytes:
        """The whole body, refused as soon as it is known to be over `limit` bytes."""
        body = bytearray()
        while max(len(body), self.request.content_length or 0) <= limit:
            try:
                async with asyncio.timeout(BODY_SILENCE_SECONDS):
                    chunk = await self.request.content.readany()
            except TimeoutError:
                raise RoostError(f"The request's body stopped for {BODY_SILENCE_SECONDS} s. Send it again.") from None
            if not chunk:
                return bytes(body)
            body += chunk
        raise TooLargeError(f"The request is over this route's limit of {limit // 1024} KiB.")


def decode_json(data: bytes | str, kind: Any) -> Any:
    """Read what a client sent as the type `kind`, or raise an error that names the field."""
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf") if isinstance(data, bytes) else data, type=kind)
    except msgspec.ValidationError as error:
        raise RoostError(explain(error)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RoostError(f"The request is not JSON in UTF-8: {error}.") from None


async def send_json(socket: web.WebSocketResponse, message: object) -> None:
    await socket.send_frame(msgspec.json.encode(message), web.WSMsgType.TEXT)
