"""One-time tickets, for the requests that cannot carry a header: downloads, previews and the like."""

import secrets
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from roost_vm.errors import LimitError, UnauthorizedError

T = TypeVar("T")

TICKET_SECONDS = 60
MAX_TICKETS_PER_USER = 256


class _Ticket(NamedTuple):
    user_id: str
    payload: object
    expires_at: float


class Tickets:
    """Held in memory: a restart voids them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._tickets: dict[str, _Ticket] = {}

    def issue(self, user_id: str, payload: object, seconds: float = TICKET_SECONDS) -> str:
        now = self._clock()
        self._tickets = {key: ticket for key, ticket in self._tickets.items() if ticket.expires_at > now}
        if sum(ticket.user_id == user_id for ticket in self._tickets.values()) >= MAX_TICKETS_PER_USER:
            raise LimitError(f"The limit of {MAX_TICKETS_PER_USER} unused tickets is reached. Wait a minute.")
        key = secrets.token_urlsafe(24)
        self._tickets[key] = _Ticket(user_id, payload, now + seconds)
        return key

    def redeem(self, key: str, kind: type[T]) -> T:
        """Return the payload, once, if it is a `kind`: a ticket for one purpose is no good for another."""
        ticket = self._tickets.pop(key, None)
        if ticket is None or ticket.expires_at <= self._clock() or not isinstance(ticket.payload, kind):
            raise UnauthorizedError("This link was used already or has expired. Open it again from the app.")
        return ticket.payload

    def void(self, user_id: str) -> None:
        self._tickets = {key: ticket for key, ticket in self._tickets.items() if ticket.user_id != user_id}
