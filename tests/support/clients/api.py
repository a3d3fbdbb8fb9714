"""A user's view of a server's API."""

import contextlib
import json as jsonlib
from functools import partialmethod

import aiohttp


class ApiError(AssertionError):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body}")
        self.status = status
        self.message = body["error"]["message"] if isinstance(body, dict) and "error" in body else str(body)


class Api:
    """`get`, `post` and so on return the decoded answer, or raise `ApiError`. `raw` gives aiohttp's response."""

    def __init__(self, session, url, token=None, user_id=None, name=None):
        self.session, self.url, self.token, self.id, self.name = session, url, token, user_id, name

    def raw(self, method, path, headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return self.session.request(method, self.url + path, headers=authorization | (headers or {}), **options)

    async def request(self, method, path, json=None, **options):
        async with self.raw(method, path, json=json, **options) as response:
            body = await response.read()
        answer = jsonlib.loads(body) if response.content_type == "application/json" else body or None
        if response.status >= 400:
            raise ApiError(response.status, answer)
        return answer

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")

    async def refused(self, method, path, json=None, **options):
        """Return the `ApiError` that the request must end in."""
        try:
            answer = await self.request(method, path, json, **options)
        except ApiError as error:
            return error
        raise AssertionError(f"{method} {path} was not refused: {answer}")

    @contextlib.asynccontextmanager
    async def socket(self, path, **options):
        """An aiohttp WebSocket on which the token has been sent."""
        async with self.session.ws_connect(self.url + path, max_msg_size=0, **options) as socket:
            if self.token:
                await socket.send_json({"type": "auth", "token": self.token})
            yield socket

    @contextlib.asynccontextmanager
    async def feed(self):
        """The user's feed, once it is ready."""
        async with self.socket("/api/v1/feed") as socket:
            assert await socket.receive_json() == {"type": "ready"}
            yield socket


async def next_message(socket, kind, where=lambda message: True):
    """Read on until a JSON message of that `type` for which `where` holds."""
    async for frame in socket:
        if frame.type is aiohttp.WSMsgType.TEXT and (message := frame.json())["type"] == kind and where(message):
            return message
    raise AssertionError(f"the socket closed with {socket.close_code} before a {kind} message")


def new_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())
