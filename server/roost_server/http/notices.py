"""Notices: things a user should hear of even with the app closed."""

from collections.abc import Awaitable, Callable

import msgspec

from roost_server.http.feed import Feed
from roost_vm.tasks import Tasks

MAX_IN_FLIGHT_PER_USER = 16


class Notice(msgspec.Struct, frozen=True):
    title: str
    body: str
    place: str
    """Where in the app a tap leads, such as `/chat/ID`. With `?machine=ID`, the app first chooses that machine."""
    tag: str | None = None
    """A notice replaces an earlier one with the same tag."""
    also_shown_at: tuple[str, ...] = ()
    """Other places at which the user already sees it."""


class Notifier:
    def __init__(self, feed: Feed, tasks: Tasks) -> None:
        self.senders: list[Callable[[str, Notice], Awaitable[object]]] = []
        self._feed = feed
        self._tasks = tasks
        self._in_flight: dict[str, int] = {}

    def notify(self, user_id: str, notice: Notice) -> None:
        """Hand the notice to the senders in the background, unless a visible page already shows it."""
        places = {notice.place, *notice.also_shown_at}
        shown = self._feed.shows(user_id, lambda place: place in places or place.partition("?")[0] in places)
        if not shown and self._in_flight.get(user_id, 0) < MAX_IN_FLIGHT_PER_USER:
            self._in_flight[user_id] = self._in_flight.get(user_id, 0) + 1
            self._tasks.spawn(self._send(user_id, notice))

    async def _send(self, user_id: str, notice: Notice) -> None:
        try:
            for send in self.senders:
                await send(user_id, notice)
        finally:
            self._in_flight[user_id] -= 1
            if not self._in_flight[user_id]:
                del self._in_flight[user_id]
