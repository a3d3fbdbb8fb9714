"""Decides what to do about a machine whose use of something only watching can limit."""

import enum

SLACK_BYTES = 64 << 20
"""What a machine that is over its limit may still add, so that its user can open a terminal and clean up."""
MAX_PAUSES = 3


class LimitAction(enum.Enum):
    WITHIN = enum.auto()
    OVER = enum.auto()
    """Over the limit but not growing. What runs may be the clean-up."""
    PAUSE = enum.auto()
    TURN_OFF = enum.auto()


class LimitGauge:
    def __init__(self) -> None:
        self._mark: int | None = None
        self._pauses = 0

    def read(self, used: int, limit: int) -> LimitAction:
        if used <= limit:
            self._mark, self._pauses = min(limit, used + SLACK_BYTES), 0
            return LimitAction.WITHIN
        grew = self._mark is not None and used > self._mark
        self._mark = used + SLACK_BYTES if grew or self._mark is None else min(self._mark, used + SLACK_BYTES)
        if not grew:
            return LimitAction.OVER
        self._pauses += 1
        return LimitAction.PAUSE if self._pauses <= MAX_PAUSES else LimitAction.TURN_OFF
