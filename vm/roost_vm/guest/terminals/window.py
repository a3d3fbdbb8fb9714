"""How many bytes may be on their way to a viewer: enough to fill the path, and too few to queue on it."""

from collections import deque
from typing import NamedTuple

MIN_BYTES = 8 * 1024
FIRST_BYTES = 16 * 1024
MAX_BYTES = 480 * 1024
"""xterm.js asks for no more than 500 kB outstanding."""
QUEUE_SECONDS = 0.04
"""How long output may wait on the path, beyond half a round trip. A Ctrl-C takes this much longer to show."""
STALE_SECONDS = 5.0
"""What was learnt of the path this long ago may no longer hold: a phone changes networks."""


class _Flight(NamedTuple):
    end: int
    sent_at: float
    acked_before: int
    alone: bool


class OutputWindow:
    def __init__(self) -> None:
        self.size = FIRST_BYTES
        self._sent = 0
        self._acked = 0
        self._flights: deque[_Flight] = deque()
        self._round_trip = float("inf")
        self._measured_at = 0.0
        self._filled_at = 0.0
        self._draining = False

    @property
    def in_flight(self) -> int:
        return self._sent - self._acked

    @property
    def room(self) -> int:
        return 0 if self._draining and self.in_flight else max(0, self.size - self.in_flight)

    @property
    def frame_room(self) -> int:
        """Several frames to a window keep acknowledgements coming, and each one's time on the wire short."""
        return min(self.room, self.size // 4)

    def sent(self, count: int, now: float) -> None:
        if not self.in_flight and now - self._filled_at > STALE_SECONDS:
            self.size = min(self.size, FIRST_BYTES)
        self._flights.append(_Flight(self._sent + count, now, self._acked, alone=not self.in_flight))
        self._sent += count
        self._draining = False
        if self.in_flight * 2 >= self.size:
            self._filled_at = now

    def acked(self, total: int, now: float) -> None:
        self._acked = max(self._acked, min(total, self._sent))
        flight = None
        while self._flights and self._flights[0].end <= self._acked:
            flight = self._flights.popleft()
            took = now - flight.sent_at
            # Only a flight that queued behind no other may show that the path has grown longer.
            if took <= self._round_trip or (flight.alone and now - self._measured_at > STALE_SECONDS):
                self._round_trip, self._measured_at = took, now
        if flight:
            self._follow(self._acked - flight.acked_before, now - flight.sent_at)
            # A longer path looks just like a queue, until one flight has had it to itself.
            self._draining = self.size == MIN_BYTES and now - self._measured_at > STALE_SECONDS

    def _follow(self, delivered: int, took: float) -> None:
        """`delivered` bytes arrived while one flight made its round trip."""
        allowed = self._round_trip * 1.5 + QUEUE_SECONDS
        if took <= allowed:
            empty_path = took - self._round_trip <= (allowed - self._round_trip) / 4
            size = max(self.size, delivered * (2 if empty_path else min(2, allowed / took)))
        elif delivered * 2 >= self.size:
            size = delivered * allowed / took
        else:
            return  # A trickle that is acknowledged late says nothing of the path's rate.
        self.size = int(max(MIN_BYTES, min(MAX_BYTES, size)))
