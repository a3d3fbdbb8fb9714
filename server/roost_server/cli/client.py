"""How client commands reach a server: its address and token, requests, and WebSockets."""

import contextlib
import http.client
import os
import urllib.error
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from urllib.parse import urlencode, urlsplit

import msgspec

from roost_server.http.reach import is_loopback
from roost_vm.errors import RoostError, UnavailableError, error_for

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7700"
REQUEST_SECONDS = 600
"""A request may have to wait for a machine to boot."""
CONNECT_SECONDS = 15


class SavedLogin(msgspec.Struct):
    url: str
    token: str
    version: int = 1


class Problem(msgspec.Struct, tag="error"):
    """The last message on a WebSocket that the server refuses or gives up."""

    code: str
    message: str


def login_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "roost" / "login.json"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the token to another address."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Client:
    def __init__(self, url: str, token: str = "") -> None:
        self.url = url.strip().rstrip("/")
        self.token = token.strip()
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise RoostError(f"{url!r} is not a server's address. Give one like https://roost.example.com.")
        if not (self.token.isascii() and self.token.isprintable()):
            raise RoostError("The token has characters that no token has. Copy it again from `roost token NAME`.")
        self._direct = is_loopback(parts.hostname or "")

    @classmethod
    def from_environment(cls) -> Self:
        """`ROOST_URL` and `ROOST_TOKEN`, or else what `roost login` saved. A saved token goes to no other server."""
        url, token = os.environ.get("ROOST_URL", "").strip().rstrip("/"), os.environ.get("ROOST_TOKEN")
        if not (url and token) and (saved := saved_login(login_path())) and url in ("", saved.url):
            url, token = saved.url, token or saved.token
        if not token:
            raise RoostError("You are not logged in. Run `roost login`, or set ROOST_URL and ROOST_TOKEN.")
        return cls(url or DEFAULT_URL, token)

    @overload
    def request(self, method: str, path: str, body: object = None, *, reply: None = None, **query: object) -> Any: ...
    @overload
    def request(self, method: str, path: str, body: object = None, *, reply: type[T], **query: object) -> T: ...
    def request(self, method: str, path: str, body: object = None, *, reply: Any = None, **query: object) -> Any:
        """Send JSON, and return the answer as the type `reply`. Query parameters that are None are left out."""
        data = None if body is None else msgspec.json.encode(body)
        with self.open(method, path, data, {"Content-Type": "application/json"}, **query) as response:
            try:
                answer = response.read()
            except (OSError, http.client.HTTPException) as error:
                raise self._unreachable(error) from None
        try:
            return msgspec.json.decode(answer, type=reply or Any) if answer else None
        except msgspec.DecodeError as error:
            raise RoostError(f"{self.url} did not answer as a roost server does: {error}.") from None

    def open(
        self,
        method: str,
        path: str,
        data: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        /,
        **query: object,
    ) -> http.client.HTTPResponse:
        """Send a request whose body or answer is streamed. An error status is raised as its `RoostError`."""
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = urllib.request.Request(
            self._address(path, query), data, authorization | dict(headers or {}), method=method
        )
        opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if self._direct else None))
        try:
            response: http.client.HTTPResponse = opener.open(request, timeout=REQUEST_SECONDS)
        except urllib.error.HTTPError as error:
            with error:
                raise self._refusal(error.code, error.read()) from None
        except (OSError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None
        return response

    @contextlib.asynccontextmanager
    async def socket(self, path: str, **query: object) -> AsyncIterator["ClientConnection"]:
        """An open WebSocket on which the token has been sent. A refusal arrives on it as a `Problem`."""
        from websockets.asyncio.client import connect
        from websockets.exceptions import InvalidStatus, WebSocketException

        address = "ws" + self._address(path, query).removeprefix("http")
        try:
            socket = await connect(
                address,
                open_timeout=CONNECT_SECONDS,
                compression=None,
                max_size=None,
                proxy=None if self._direct else True,
            )
            await socket.send(msgspec.json.encode({"type": "auth", "token": self.token}), text=True)
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body)) from None
        except (OSError, EOFError, WebSocketException) as error:
            raise self._unreachable(error) from None
        async with socket:
            yield socket

    def _address(self, path: str, query: Mapping[str, object]) -> str:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"{self.url}{path}?{given}" if given else f"{self.url}{path}"

    def _refusal(self, status: int, body: bytes) -> RoostError:
        try:
            problem = msgspec.json.decode(body)["error"]
            return error_for(problem["code"], problem["message"])
        except (msgspec.DecodeError, KeyError, TypeError):
            kind = UnavailableError if status >= 500 else RoostError
            return kind(f"{self.url} answered with status {status}, and not as a roost server does. Check the address.")

    def _unreachable(self, error: Exception) -> UnavailableError:
        cause = getattr(error, "reason", error)
        text = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        return UnavailableError(f"Cannot reach {self.url} ({text}). Check the address, and that `roost up` is running.")


def saved_login(path: Path) -> SavedLogin | None:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=SavedLogin)
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise RoostError(f"Cannot read {path} ({error}). Run `roost login` again.") from None
