"""The feed: one socket on which a page hears of its user's changes, and says what it shows."""

import asyncio
from collections import deque
from collections.abc import Callable

import msgspec
from aiohttp import web

from roost_server.http.routing import Call, decode_json, socket_route
from roost_vm.errors import UnavailableError
from roost_vm.link.messages.agent_chat import Update
from roost_vm.tasks import first_of

MAX_BACKLOG_BYTES = 4 * 1024 * 1024
MAX_PLACE_CHARS = 200
GATHER_SECONDS = 0.2
SET_BY_ADMINS = ("admin", "me", "egress", "usage", "secrets", "model-key", "models", "providers", "agent", "machine")
"""The parts of the API whose answers an admin's request can change for other users."""


class FeedEvent(msgspec.Struct):
    """Subclasses set their `type` with `tag=`. Nothing is replayed: after each `ready`, a page fetches anew."""


class Ready(FeedEvent, tag="ready"):
    pass


class FeedPong(FeedEvent, tag="pong"):
    pass


class Changed(FeedEvent, tag="changed"):
    paths: list[str]
    """Such as `/api/v1/tools`. What a GET of one of these, or of anything below it, gave may be stale."""


class _FromPage(msgspec.Struct):
    """`presence`, with its two fields, or `ping`."""

    type: str
    visible: bool = False
    place: str = ""


class _Page:
    def __init__(self) -> None:
        self.showing: str | None = None
        self.lagging = asyncio.Event()
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._waiting = asyncio.Event()

    def queue(self, message: bytes) -> None:
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            self.lagging.set()
            return
        self._backlog.append(message)
        self._backlog_bytes += len(message)
        self._waiting.set()

    async def send(self, socket: web.WebSocketResponse) -> None:
        while await self._waiting.wait():
            self._waiting.clear()
            while self._backlog:
                message = self._backlog.popleft()
                self._backlog_bytes -= len(message)
                await socket.send_frame(message, web.WSMsgType.TEXT)

    async def listen(self, socket: web.WebSocketResponse) -> None:
        async for frame in socket:
            if frame.type is web.WSMsgType.TEXT:
                message = decode_json(frame.data, _FromPage)
                if message.type == "presence":
                    self.showing = message.place[:MAX_PLACE_CHARS] if message.visible else None
                elif message.type == "ping":
                    self.queue(msgspec.json.encode(FeedPong()))


class Feed:
    def __init__(self) -> None:
        self._pages: dict[str, set[_Page]] = {}
        self._changed: dict[str, set[str]] = {}
        self._looking_admins: set[str] = set()

    def publish(self, user_id: str, event: FeedEvent | Update) -> None:
        """Never waits. A page that has fallen far behind is cut off, and catches up by reconnecting."""
        if pages := self._pages.get(user_id):
            message = msgspec.json.encode(event)
            for page in pages:
                page.queue(message)

    def changed(self, user_id: str, path: str) -> None:
        """Have the user's pages fetch again what they show from the part of the API that `path` is in."""
        if user_id not in self._pages:
            return
        if user_id not in self._changed:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._tell_changed, user_id)
        self._changed.setdefault(user_id, set()).add("/".join(path.split("/")[:4]))

    def changed_by_admin(self) -> None:
        for user_id in self._pages:
            for part in SET_BY_ADMINS:
                self.changed(user_id, f"/api/v1/{part}")

    def admin_looks(self, user_id: str) -> None:
        """This admin is fetching something under `/api/v1/admin`, and hears of the next change to it."""
        self._looking_admins.add(user_id)

    def changed_for_admins(self) -> None:
        """Each is told once. A page that still shows it fetches again, so a former admin hears no more."""
        while self._looking_admins:
            self.changed(self._looking_admins.pop(), "/api/v1/admin")

    def _tell_changed(self, user_id: str) -> None:
        self.publish(user_id, Changed(sorted(self._changed.pop(user_id))))

    def shows(self, user_id: str, matches: Callable[[str], bool]) -> bool:
        """Whether one of the user's pages is visible at a place that `matches`."""
        return any(page.showing is not None and matches(page.showing) for page in self._pages.get(user_id, ()))

    @socket_route("/api/v1/feed", sends=FeedEvent | Update)
    async def serve(self, call: Call, socket: web.WebSocketResponse) -> None:
        """Live changes to the user's machines, terminals, conversations and approvals."""
        page = _Page()
        pages = self._pages.setdefault(call.user.id, set())
        pages.add(page)
        page.queue(msgspec.json.encode(Ready()))
        try:
            await first_of(page.send(socket), page.listen(socket), page.lagging.wait())
        finally:
            pages.discard(page)
            if not pages:
                del self._pages[call.user.id]
        if page.lagging.is_set():
            raise UnavailableError("This page fell too far behind. Reconnect.")
