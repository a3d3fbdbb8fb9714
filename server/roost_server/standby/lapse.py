"""When a holder of the lock must have stopped, and when another may take it."""

import time

from roost_server.store.gateway_lock import LockRow

RENEW_SECONDS = 0.5
HOLD_SECONDS = 5
"""A gateway may act for this long, counted from before it asked for a renewal that it then got."""
LAPSE_SECONDS = HOLD_SECONDS + 0.5
"""Others wait this long, counted from after they saw that renewal. The difference is for the kernel to end it."""
LOOK_SECONDS = 0.25


def now() -> float:
    """This clock goes on while the host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Watch:
    """What one who wants the lock has seen of it."""

    def __init__(self) -> None:
        self.has_seen_life = False
        self._pulse: tuple[int, int] | None = None
        self._since = 0.0

    def is_free(self, row: LockRow, moment: float) -> bool:
        """`moment` is after the row was read."""
        if (pulse := (row.term, row.beat)) != self._pulse:
            self.has_seen_life = self._pulse is not None
            self._pulse, self._since = pulse, moment
        return row.holder is None or moment - self._since >= LAPSE_SECONDS
